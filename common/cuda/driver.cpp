#include "common/cuda/driver.hpp"

#include <dlfcn.h>

#include "common/failure.hpp"

namespace farheap::cuda {
namespace {

class Loader {
 public:
  Loader() : library_(dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)) {
    if (library_ == nullptr) {
      problem_ = "the NVIDIA driver (libcuda.so.1) is not installed";
      return;
    }
    need(api_.init, "cuInit");
    need(api_.version, "cuDriverGetVersion");
    need(api_.error_string, "cuGetErrorString");
    need(api_.device_count, "cuDeviceGetCount");
    need(api_.device_uuid, "cuDeviceGetUuid_v2");
    need(api_.device_name, "cuDeviceGetName");
    need(api_.retain_primary_context, "cuDevicePrimaryCtxRetain");
    need(api_.release_primary_context, "cuDevicePrimaryCtxRelease_v2");
    need(api_.push_context, "cuCtxPushCurrent_v2");
    need(api_.pop_context, "cuCtxPopCurrent_v2");
    need(api_.current_device, "cuCtxGetDevice");
    need(api_.synchronize_context, "cuCtxSynchronize");
    need(api_.memory_info, "cuMemGetInfo_v2");
    need(api_.allocate, "cuMemAlloc_v2");
    need(api_.free, "cuMemFree_v2");
    need(api_.allocate_on_stream, "cuMemAllocAsync");
    need(api_.free_on_stream, "cuMemFreeAsync");
    need(api_.granularity, "cuMemGetAllocationGranularity");
    need(api_.create, "cuMemCreate");
    need(api_.release, "cuMemRelease");
    need(api_.export_handle, "cuMemExportToShareableHandle");
    need(api_.import_handle, "cuMemImportFromShareableHandle");
    need(api_.reserve_addresses, "cuMemAddressReserve");
    need(api_.free_addresses, "cuMemAddressFree");
    need(api_.map, "cuMemMap");
    need(api_.unmap, "cuMemUnmap");
    need(api_.set_access, "cuMemSetAccess");
    need(api_.pin, "cuMemHostRegister_v2");
    need(api_.unpin, "cuMemHostUnregister");
    need(api_.pinned_device_address, "cuMemHostGetDevicePointer_v2");
    need(api_.pointer_attributes, "cuPointerGetAttributes");
    need(api_.create_stream, "cuStreamCreateWithPriority");
    need(api_.destroy_stream, "cuStreamDestroy_v2");
    need(api_.stream_id, "cuStreamGetId");
    need(api_.query_stream, "cuStreamQuery");
    need(api_.synchronize_stream, "cuStreamSynchronize");
    need(api_.copy, "cuMemcpyAsync");
    need(api_.copy_rows, "cuMemcpy2DAsync_v2");
    need(api_.fill, "cuMemsetD8Async");
    need(api_.write32, "cuStreamWriteValue32_v2");
    need(api_.write64, "cuStreamWriteValue64_v2");
    need(api_.device_attribute, "cuDeviceGetAttribute");
    need(api_.can_access_peer, "cuDeviceCanAccessPeer");
    need(api_.peer_attribute, "cuDeviceGetP2PAttribute");
    need(api_.retain_handle, "cuMemRetainAllocationHandle");
    need(api_.bus_id, "cuDeviceGetPCIBusId");
    need(api_.export_range, "cuMemGetHandleForAddressRange");
    need(api_.flush_rdma_writes, "cuFlushGPUDirectRDMAWrites");
    need(api_.address_range, "cuMemGetAddressRange_v2");
    need(api_.ipc_handle, "cuIpcGetMemHandle");
    need(api_.open_ipc, "cuIpcOpenMemHandle_v2");
    need(api_.close_ipc, "cuIpcCloseMemHandle");
    need(api_.is_capturing, "cuStreamIsCapturing");
    need(api_.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
    need(api_.load_module, "cuModuleLoadData");
    need(api_.unload_module, "cuModuleUnload");
    need(api_.find_function, "cuModuleGetFunction");
    need(api_.find_variable, "cuModuleGetGlobal_v2");
    need(api_.library_module, "cuLibraryGetModule");
    need(api_.function_attribute, "cuFuncGetAttribute");
    need(api_.get_limit, "cuCtxGetLimit");
    need(api_.set_limit, "cuCtxSetLimit");
    need(api_.launch, "cuLaunchKernelEx");
    need(api_.create_event, "cuEventCreate");
    need(api_.destroy_event, "cuEventDestroy_v2");
    need(api_.record_event, "cuEventRecord");
    need(api_.capture_info, "cuStreamGetCaptureInfo_v2");
    need(api_.record_event_with_flags, "cuEventRecordWithFlags");
    need(api_.wait_event, "cuStreamWaitEvent");
    need(api_.query_event, "cuEventQuery");
    need(api_.synchronize_event, "cuEventSynchronize");
    find(api_.whole_device_uuid, "cuDeviceGetUuid");
    find(api_.copy_batch, "cuMemcpyBatchAsync");
    find(api_.record_context_event, "cuCtxRecordEvent");
  }

  const Driver* api() const { return problem_.empty() ? &api_ : nullptr; }
  const std::string& problem() const { return problem_; }

 private:
  template <class Function>
  bool find(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library_, name));
    return function != nullptr;
  }

  template <class Function>
  void need(Function& function, const char* name) {
    if (!find(function, name)) problem_ = cat("the NVIDIA driver lacks ", name, " and so predates CUDA 12");
  }

  void* library_;  // never closed: the driver does not support it
  Driver api_{};
  std::string problem_;
};

const Loader& loader() {
  static const auto* const instance = new Loader;  // outlives the static destructors that may leave a job
  return *instance;
}

/// 0 if CUDA does not know the pointer.
int pointer_attribute(const void* pointer, int which) {
  const Driver* api = loader().api();
  if (api == nullptr) return 0;
  int value = 0;
  void* result = &value;
  return api->pointer_attributes(1, &which, &result, pointer) == kSuccess ? value : 0;
}

}  // namespace

const Driver* find_driver() { return loader().api(); }

const Driver& driver() {
  if (const Driver* api = find_driver()) return *api;
  throw Failure(Code::unavailable, "no GPU can be used: ", loader().problem(),
                "; install a current driver, or use host memory");
}

std::string describe(Result result) {
  const char* text = nullptr;
  driver().error_string(result, &text);
  return cat(text != nullptr ? text : "unknown error", " (CUDA error ", result, ')');
}

void throw_result(Result result, std::string_view action) {
  if (result >= kFirstCaptureError && result <= kLastCaptureError) {
    throw Failure(Code::invalid_argument, "cannot ", action,
                  " while a CUDA graph is being captured; allocate, split ",
                  "and register before the capture, and use only the stream forms in it");
  }
  throw Failure(result == kOutOfMemory ? Code::exhausted : Code::unavailable, "cannot ", action, ": ",
                describe(result));
}

int memory_type(const void* pointer) { return pointer_attribute(pointer, kPointerMemoryType); }

bool is_host_accessible(const void* pointer) {
  return !is_device_memory(pointer) || pointer_attribute(pointer, kPointerIsManaged) != 0;
}

}  // namespace farheap::cuda
