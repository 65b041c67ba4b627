# A cluster of one machine for `kind create cluster --config`. docs/kubernetes.md has the steps.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
name: space
nodes:
  - role: control-plane
    extraPortMappings:
      - {listenAddress: 127.0.0.1, hostPort: 8443, containerPort: 30443}
