# Values for EFA on EKS, where NVIDIA's container runtime is the default on GPU nodes. AWS's device plugin gives
# each EFA device to one pod only. If the daemon requested a device, NCCL could not have it, so the daemon runs
# privileged instead.
runtimeClassName: ""
hostNetwork: true
rdma:
  enabled: true
settings:
  transport: libfabric
