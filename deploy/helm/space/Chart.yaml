apiVersion: v2
name: space
description: Firecracker sandboxes for AI agents, with one privileged pod to a machine
type: application
# The chart's own version. The product's is the tag of the value `image`.
version: 1.0.0
kubeVersion: ">=1.30.0-0"
