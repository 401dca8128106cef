# docs/deployment.md explains the chart. presets/ has values for InfiniBand and EFA.

image:
  # The repository to which you have pushed the image built from deploy/container/Containerfile. Required.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Daemon settings from docs/settings.md, such as {log: debug, user_pinned_memory: 64GiB}. Leave out the socket, the
# node's name, the addresses and the TLS directories, which the chart sets.
settings: {}
# Extra environment variables for each node's daemon, such as [{name: FI_LOG_LEVEL, value: warn}].
env: []

# The directory on each node that holds the daemon's socket. A job's pods mount this directory and nothing else.
socketDirectory: /run/farheap

# The RuntimeClass of NVIDIA's container runtime, which lets the daemon see every GPU without requesting any. Leave
# it empty if that runtime is the default, or if there are no GPUs.
runtimeClassName: nvidia

# If true, each daemon uses its node's NICs and ports. If false, it uses the pod network.
hostNetwork: false
# Set this if pods have IPv6 addresses.
ipv6: false
ports:
  peers: 7480
  metrics: 9480

rdma:
  # Lets the daemon open RDMA devices and pin any amount of memory. It requires hostNetwork.
  enabled: false
  # The resource name of a device plugin that shares RDMA devices between pods. If it is empty, the daemon runs
  # privileged and opens the node's devices directly.
  resource: ""

tls:
  # A Secret with ca.crt, tls.crt and tls.key. If it is empty, the chart creates one and keeps it across upgrades.
  secretName: ""

etcd:
  # HOST:PORT of each etcd member. If there are none, the chart runs farheap's embedded registry behind a Service.
  endpoints: []
  prefix: /farheap
  # A Secret with etcd's ca.crt. If etcd requires client certificates, it also needs tls.crt and tls.key.
  secretName: ""

# The pod of the embedded registry, through which the daemons find each other. It needs no GPU.
registry:
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  nodeSelector: {}
  tolerations: []

# The keeper is a pod on each node that holds the named regions while the node's daemon is replaced. It needs no
# GPU, and the regions' memory does not count against its limits.
keeper:
  resources:
    requests: {cpu: 10m, memory: 64Mi}

# The resources of each node's daemon. A memory limit also limits the host heaps of all jobs on the node. Set no CPU
# limit, because throttling the daemon stalls the jobs' traffic.
resources:
  requests: {cpu: "1", memory: 512Mi}
nodeSelector: {}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
# Evicting a daemon fails every job on its node, and the kubelet evicts no pod of this class.
priorityClassName: system-node-critical

# Lets only the chart's own pods reach the daemons, except on the metrics port. It has no effect with hostNetwork.
networkPolicy:
  enabled: true
  # Who may read the metrics, as the `from` of a NetworkPolicy. If it is empty, everyone may.
  metricsFrom: []

# How many daemons, or what percentage of them, an update replaces at a time. Jobs on those nodes pause meanwhile.
maxUnavailable: 1

# serviceMonitor and prometheusRule need the Prometheus Operator. Give them the labels that your Prometheus selects.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# Creates a ConfigMap with the dashboard, for Grafana's sidecar to load.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
