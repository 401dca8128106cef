// Holds the declarations in common/cuda/driver.hpp to the toolkit's own. If this compiles, it has passed.
#include <cuda.h>

#include "common/cuda/driver.hpp"

namespace farheap::cuda {

static_assert(kSuccess == CUDA_SUCCESS && kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(kDeinitialized == CUDA_ERROR_DEINITIALIZED && kNotReady == CUDA_ERROR_NOT_READY);
static_assert(kHostMemory == CU_MEMORYTYPE_HOST && kDeviceMemory == CU_MEMORYTYPE_DEVICE);
static_assert(kPointerMemoryType == CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
static_assert(kInvalidValue == CUDA_ERROR_INVALID_VALUE && kNoDevice == CUDA_ERROR_NO_DEVICE);
static_assert(kPointerIsManaged == CU_POINTER_ATTRIBUTE_IS_MANAGED);
static_assert(kPointerAccess == CU_POINTER_ATTRIBUTE_ACCESS_FLAGS);
static_assert(kPointerDevice == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(kLeastGranularity == CU_MEM_ALLOC_GRANULARITY_MINIMUM);
static_assert(kPosixDescriptor == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
static_assert(kPortableAndMapped == (CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP));
static_assert(kNonBlockingStream == CU_STREAM_NON_BLOCKING && kEventWithoutTiming == CU_EVENT_DISABLE_TIMING);
static_assert(Location().type == CU_MEM_LOCATION_TYPE_DEVICE &&
              AllocationProperties().type == CU_MEM_ALLOCATION_TYPE_PINNED);
static_assert(Access().flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);

static_assert(kFirstCaptureError == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
              kLastCaptureError == CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
static_assert(kExternalEvent == CU_EVENT_RECORD_EXTERNAL && kExternalEvent == CU_EVENT_WAIT_EXTERNAL);
static_assert(kRelaxedCapture == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(kComputeMode == CU_DEVICE_ATTRIBUTE_COMPUTE_MODE &&
              kExclusiveProcess == CU_COMPUTEMODE_EXCLUSIVE_PROCESS);
static_assert(kMapsVirtualMemory == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED &&
              kExportsDescriptors == CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED &&
              kHas64BitOperations == CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS);
static_assert(kNativePeerAtomics == CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED);
static_assert(kLazyPeerAccess == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS &&
              sizeof(IpcHandle) == sizeof(CUipcMemHandle));
static_assert(sizeof(Uuid) == sizeof(CUuuid) && sizeof(Allocation) == sizeof(CUmemGenericAllocationHandle));
static_assert(sizeof(Access) == sizeof(CUmemAccessDesc) &&
              offsetof(Access, flags) == offsetof(CUmemAccessDesc, flags));
static_assert(sizeof(AllocationProperties) == sizeof(CUmemAllocationProp));
static_assert(offsetof(AllocationProperties, location) == offsetof(CUmemAllocationProp, location));
static_assert(offsetof(AllocationProperties, rdma_capable) ==
              offsetof(CUmemAllocationProp, allocFlags.gpuDirectRDMACapable));
static_assert(kRdmaWithMappedMemory == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED &&
              kDmaBufSupported == CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED &&
              kDmaBuf == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD);
static_assert(kRdmaFlushOptions == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS &&
              kHostCanFlush == CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST);
static_assert(kRdmaWriteOrdering == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING &&
              kToAllDevices == CU_GPU_DIRECT_RDMA_WRITES_ORDERING_ALL_DEVICES &&
              kToAllDevices == CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_ALL_DEVICES);
static_assert(kCurrentContext == CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX);
#if CUDA_VERSION >= 12080
static_assert(sizeof(CopyAttributes) == sizeof(CUmemcpyAttributes) &&
              offsetof(CopyAttributes, flags) == offsetof(CUmemcpyAttributes, flags) &&
              CopyAttributes().source_order == CU_MEMCPY_SRC_ACCESS_ORDER_STREAM &&
              CopyAttributes().flags == CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE);
#endif
static_assert(kPtxVersion == CU_FUNC_ATTRIBUTE_PTX_VERSION &&
              kOverlapsEarlierKernel == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute) &&
              offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(sizeof(Launch) == sizeof(CUlaunchConfig) &&
              offsetof(Launch, block) == offsetof(CUlaunchConfig, blockDimX) &&
              offsetof(Launch, shared_bytes) == offsetof(CUlaunchConfig, sharedMemBytes) &&
              offsetof(Launch, stream) == offsetof(CUlaunchConfig, hStream) &&
              offsetof(Launch, attribute_count) == offsetof(CUlaunchConfig, numAttrs));
#if CUDA_VERSION >= 12030
static_assert(kMpsEnabled == CU_DEVICE_ATTRIBUTE_MPS_ENABLED);
#endif
static_assert(sizeof(Rows) == sizeof(CUDA_MEMCPY2D) &&
              offsetof(Rows, width) == offsetof(CUDA_MEMCPY2D, WidthInBytes));
static_assert(offsetof(Rows::Side, host) == offsetof(CUDA_MEMCPY2D, srcHost));
static_assert(offsetof(Rows, to) + offsetof(Rows::Side, device) == offsetof(CUDA_MEMCPY2D, dstDevice));
static_assert(offsetof(Rows, to) + offsetof(Rows::Side, pitch) == offsetof(CUDA_MEMCPY2D, dstPitch));

}  // namespace farheap::cuda
