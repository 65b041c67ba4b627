# The chart's values for the cluster of cluster.yaml.
service: {type: NodePort, nodePort: 30443}
pool: {size: 32Gi}
# Kind's machine claims all of the host's memory.
resources:
  limits: {memory: 8Gi}
terminationGracePeriodSeconds: 300
