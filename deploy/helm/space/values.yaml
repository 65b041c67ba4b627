# docs/kubernetes.md explains these.

# Required: where you have pushed the image that `make oci` builds, with its tag or digest.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Each pod takes a machine. More than one need a store. Null leaves the number to an autoscaler.
replicas: 1

# The node's settings (docs/configuration.md), such as sandbox_domain. On machines without KVM, `driver: qemu`
# emulates, which is slow and is no security boundary.
settings: {}

# VMs that each pod keeps ready, by name: {size, template, resources}. The template is by default the name.
# Any other pool is deleted. Null leaves the pools to the API.
warmPools:
  seed:
    size: 2

# Shared templates to build, by name. Each is the body of a build, such as {dockerfile: "FROM python:3.13"}.
templates: {}

# Organizations to create, by name, each with any of limits (its quotas), egress and secret_arns.
organizations: {}

# The operator's egress settings (docs/network.md). Null leaves them to the API.
egress: null

# A Secret of yours with rack-secret, admin-key and, for the ServiceMonitor, metrics-key. Without one the chart makes
# its own, and reads it back at each upgrade. Argo CD and `helm template` cannot read it back, so they need this.
existingSecret: ""

# The S3 store through which sandboxes move. With no accessKey, the pods use their Pod Identity.
store:
  url: ""
  region: ""
  accessKey: ""
  secretKey: {secret: "", key: secret-key}
  ca: ""

# A PostgreSQL of your own, in place of the one in the first pod.
database:
  hosts: []
  user: postgres
  password: {secret: "", key: password}
  # PEM: the CA of the server's certificate.
  ca: ""

# The volume for the node's keys and the bundled database.
state:
  size: 20Gi
  storageClass: null
  # A directory of the machine in place of a claim. It needs a database of your own.
  hostPath: ""

# The volume for sandboxes' disks and memory.
pool:
  size: 100Gi
  storageClass: null
  # A Block volume becomes a btrfs. On a Filesystem that is not btrfs, the pool is a file, which is slower.
  volumeMode: Filesystem
  # A blank disk or a directory of the machine in place of a claim. It needs a store and two pods.
  hostPath: ""

cluster:
  domain: cluster.local
  # The ranges of the cluster's pods, Services and machines that are not private ones. Guests cannot reach them.
  networks: []

service:
  type: ClusterIP
  port: 443
  # nodePort: 30443
  annotations: {}
  loadBalancerClass: ""
  loadBalancerSourceRanges: []

ingress:
  enabled: false
  className: ""
  host: ""
  # A certificate for the host and for *.sandbox_domain.
  tlsSecret: ""
  # The pods speak TLS, and carry uploads and streams that have no end. These say so to ingress-nginx.
  annotations:
    nginx.ingress.kubernetes.io/backend-protocol: HTTPS
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"

serviceMonitor:
  enabled: false
  labels: {}

# A pod that ends has half of this to move its sandboxes, and the rest to suspend those that remain.
terminationGracePeriodSeconds: 3600

# Sandboxes get the memory limit less a tenth, or with no limit that much of what the machine gives to pods.
resources:
  requests:
    cpu: "1"
    memory: 2Gi

env: []
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
