// The CUDA driver, loaded at run time. Its ABI is declared here, so that the library and the daemon build
// without the toolkit; tests/common/cuda_abi_test.cu checks the declarations against cuda.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace farheap::cuda {

using Result = int;
using Ordinal = int;
using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Allocation = unsigned long long;
using Uuid = std::array<char, 16>;

inline constexpr Result kSuccess = 0;
inline constexpr Result kInvalidValue = 1;
inline constexpr Result kOutOfMemory = 2;
inline constexpr Result kDeinitialized = 4;
inline constexpr Result kNoDevice = 100;
inline constexpr Result kNotReady = 600;

/// The errors from here to `kLastCaptureError` say that a stream is being captured.
inline constexpr Result kFirstCaptureError = 900;
inline constexpr Result kLastCaptureError = 908;

/// After one of these errors, all of a context's work fails. cuda.h says that the process must be started
/// anew.
inline constexpr std::array kStickyErrors{214, 220, 226, 700, 702, 710, 714, 715,
                                          716, 717, 718, 719, 721, 810, 911};
/// These errors say that an image has no code that the driver can run on the GPU.
inline constexpr std::array kUnfitImageErrors{200, 209, 218, 221, 222, 223};

inline constexpr int kRelaxedCapture = 2;
inline constexpr int kMultiprocessors = 16;
inline constexpr int kComputeMode = 20;
inline constexpr int kExclusiveProcess = 3;
inline constexpr int kMapsVirtualMemory = 102;
inline constexpr int kExportsDescriptors = 103;
inline constexpr int kRdmaWithMappedMemory = 110;
inline constexpr int kRdmaFlushOptions = 117;
inline constexpr int kRdmaWriteOrdering = 118;
inline constexpr int kHas64BitOperations = 122;
inline constexpr int kDmaBufSupported = 124;
inline constexpr int kMpsEnabled = 133;  // since CUDA 12.3
inline constexpr int kHostCanFlush = 1;
inline constexpr int kCurrentContext = 0;
inline constexpr int kToAllDevices = 200;
inline constexpr int kDmaBuf = 1;
inline constexpr int kNativePeerAtomics = 3;
inline constexpr unsigned kLazyPeerAccess = 1;
inline constexpr int kHostMemory = 1;
inline constexpr int kDeviceMemory = 2;
inline constexpr int kPointerMemoryType = 2;
inline constexpr int kPointerIsManaged = 8;
inline constexpr int kPointerDevice = 9;
inline constexpr int kPointerAccess = 16;
inline constexpr int kLeastGranularity = 0;
inline constexpr int kPosixDescriptor = 1;
inline constexpr unsigned kPortableAndMapped = 3;
inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr unsigned kEventWithoutTiming = 2;
inline constexpr unsigned kExternalEvent = 1;
inline constexpr int kStackLimit = 0;
inline constexpr int kLocalBytes = 3;
inline constexpr int kPtxVersion = 5;
inline constexpr int kOverlapsEarlierKernel = 6;

struct IpcHandle {
  std::array<char, 64> bytes;
};

struct Location {
  int type = 1;  // a device
  Ordinal device = 0;
};

struct AllocationProperties {
  int type = 1;  // pinned
  int handle_types = kPosixDescriptor;
  Location location;
  void* windows_only = nullptr;
  std::uint8_t compression = 0;
  std::uint8_t rdma_capable = 0;
  std::array<std::uint8_t, 6> unused{};
};

struct Access {
  Location location;
  int flags = 3;  // read and write
};

struct Rows {
  struct Side {
    std::size_t x = 0;
    std::size_t y = 0;
    /// Returns `kHostMemory` for pinned memory, `kDeviceMemory`, or 0 if CUDA does not know the pointer.
    int memory_type = 0;
    const void* host = nullptr;
    void* device = nullptr;
    void* array = nullptr;
    std::size_t pitch = 0;
  };
  Side from;
  Side to;
  std::size_t width = 0;
  std::size_t height = 0;
};

struct CopyAttributes {
  int source_order = 1;  // that of the stream
  std::array<int, 4> unused_hints{};
  unsigned flags = 1;  // It prefers to overlap with kernels.
};

struct LaunchAttribute {
  int kind;
  alignas(8) std::array<int, 16> value;
};

struct Launch {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  Stream stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

/// The driver's entry points. Device addresses are pointers here, since with unified addressing the two have
/// one representation.
struct Driver {
  Result (*init)(unsigned);
  Result (*version)(int*);
  Result (*error_string)(Result, const char**);
  Result (*device_count)(int*);
  Result (*device_uuid)(Uuid*, Ordinal);
  Result (*whole_device_uuid)(Uuid*, Ordinal);  // for a MIG instance, that of its GPU; may be null
  Result (*device_name)(char*, int, Ordinal);
  Result (*bus_id)(char*, int, Ordinal);
  Result (*device_attribute)(int*, int, Ordinal);
  Result (*can_access_peer)(int*, Ordinal, Ordinal);
  Result (*peer_attribute)(int*, int, Ordinal, Ordinal);
  Result (*retain_primary_context)(Context*, Ordinal);
  Result (*release_primary_context)(Ordinal);
  Result (*push_context)(Context);
  Result (*pop_context)(Context*);
  Result (*current_device)(Ordinal*);
  Result (*synchronize_context)();
  Result (*memory_info)(std::size_t*, std::size_t*);
  Result (*allocate)(void**, std::size_t);
  Result (*free)(void*);
  Result (*allocate_on_stream)(void**, std::size_t, Stream);
  Result (*free_on_stream)(void*, Stream);
  Result (*granularity)(std::size_t*, const AllocationProperties*, int);
  Result (*create)(Allocation*, std::size_t, const AllocationProperties*, unsigned long long);
  Result (*release)(Allocation);
  Result (*export_handle)(void*, Allocation, int, unsigned long long);
  Result (*import_handle)(Allocation*, std::intptr_t, int);
  Result (*retain_handle)(Allocation*, const void*);
  Result (*export_range)(int*, void*, std::size_t, int, unsigned long long);
  Result (*flush_rdma_writes)(int, int);
  Result (*address_range)(void**, std::size_t*, const void*);
  Result (*ipc_handle)(IpcHandle*, void*);
  Result (*open_ipc)(void**, IpcHandle, unsigned);
  Result (*close_ipc)(void*);
  Result (*reserve_addresses)(void**, std::size_t, std::size_t, void*, unsigned long long);
  Result (*free_addresses)(void*, std::size_t);
  Result (*map)(void*, std::size_t, std::size_t, Allocation, unsigned long long);
  Result (*unmap)(void*, std::size_t);
  Result (*set_access)(void*, std::size_t, const Access*, std::size_t);
  Result (*pin)(void*, std::size_t, unsigned);
  Result (*unpin)(void*);
  Result (*pinned_device_address)(void**, void*, unsigned);
  Result (*pointer_attributes)(unsigned, const int*, void**, const void*);
  Result (*create_stream)(Stream*, unsigned, int);
  Result (*destroy_stream)(Stream);
  Result (*stream_id)(Stream, unsigned long long*);
  Result (*query_stream)(Stream);
  Result (*synchronize_stream)(Stream);
  Result (*copy)(void*, const void*, std::size_t, Stream);
  Result (*copy_rows)(const Rows*, Stream);
  // null before CUDA 12.8
  Result (*copy_batch)(void**, const void**, std::size_t*, std::size_t, const CopyAttributes*, std::size_t*,
                       std::size_t, std::size_t*, Stream);
  Result (*fill)(void*, unsigned char, std::size_t, Stream);
  Result (*write32)(Stream, void*, std::uint32_t, unsigned);
  Result (*write64)(Stream, void*, std::uint64_t, unsigned);
  Result (*is_capturing)(Stream, int*);
  Result (*capture_info)(Stream, int*, unsigned long long*, void*, void*, void*);
  Result (*exchange_capture_mode)(int*);
  Result (*load_module)(Module*, const void*);
  Result (*unload_module)(Module);
  Result (*find_function)(Function*, Module, const char*);
  Result (*find_variable)(void**, std::size_t*, Module, const char*);
  Result (*library_module)(Module*, void*);
  Result (*function_attribute)(int*, int, Function);
  Result (*get_limit)(std::size_t*, int);
  Result (*set_limit)(int, std::size_t);
  Result (*launch)(const Launch*, Function, void**, void**);
  Result (*create_event)(Event*, unsigned);
  Result (*destroy_event)(Event);
  Result (*record_event)(Event, Stream);
  Result (*record_event_with_flags)(Event, Stream, unsigned);
  Result (*wait_event)(Stream, Event, unsigned);
  Result (*query_event)(Event);
  Result (*synchronize_event)(Event);
  Result (*record_context_event)(Context, Event);  // null before CUDA 12.5
};

/// Returns null if there is no usable driver. It does not initialise CUDA, so the process can still fork.
const Driver* find_driver();
/// Does the same, but throws if there is no usable driver.
const Driver& driver();

/// Returns the driver's text for the error, and its number.
std::string describe(Result result);
/// Throws "cannot `action`: ..." with the driver's text for the error.
[[noreturn]] void throw_result(Result result, std::string_view action);

/// Throws in that way unless the call has succeeded.
inline void check(Result result, std::string_view action) {
  if (result != kSuccess) throw_result(result, action);
}

/// `kHostMemory` if it is pinned, `kDeviceMemory`, or 0 if CUDA does not know it.
int memory_type(const void* pointer);
/// Returns whether the driver should copy the memory. That includes managed memory, whose pages then stay
/// where they are.
inline bool is_device_memory(const void* pointer) { return memory_type(pointer) == kDeviceMemory; }
/// Returns whether host code can read and write the memory, which is true of managed memory too.
bool is_host_accessible(const void* pointer);

}  // namespace farheap::cuda
