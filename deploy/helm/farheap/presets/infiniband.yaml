# Values for InfiniBand or RoCE. The resource belongs to the RDMA shared device plugin, and has the name used in the
# examples of NVIDIA's Network Operator. If that plugin does not run, add --set rdma.resource="".
hostNetwork: true
rdma:
  enabled: true
  resource: rdma/rdma_shared_device_a
