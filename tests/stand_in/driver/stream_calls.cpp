// The entry points for streams and events, and for the work that streams do. No stream is ever captured.
#include <algorithm>

#include "tests/stand_in/driver/accesses.hpp"
#include "tests/stand_in/driver/address_space.hpp"
#include "tests/stand_in/driver/devices.hpp"
#include "tests/stand_in/driver/kernels.hpp"
#include "tests/stand_in/driver/stream.hpp"

namespace farheap::stand_in {

/// What the handles of these kinds point to.
struct Event {
  int gpu;
  std::vector<Stream::Mark> marks;
};
struct Function {
  int gpu;
  std::string name;
};
struct Module {
  int gpu;
  std::deque<Function> functions;
};

namespace {

/// As in CUDA, a copy is complete at once for its side in pageable memory.
void queue_copy(Stream& stream, void* to, const void* from, std::size_t bytes) {
  const int gpu = stream.gpu();
  check_copyable(gpu, to, bytes);
  check_copyable(gpu, from, bytes);
  std::shared_ptr<std::vector<std::byte>> staged;
  if (AddressSpace::get().is_pageable(from)) {
    const auto* first = static_cast<const std::byte*>(from);
    staged = std::make_shared<std::vector<std::byte>>(first, first + bytes);
  }
  stream.submit([=] { move_bytes(Engine::copy, gpu, to, staged ? staged->data() : from, bytes); });
  if (AddressSpace::get().is_pageable(to)) stream.end().wait();
}

template <class Word>
Result queue_write(cuda::Stream handle, void* address, Word value) {
  return answer([&](Devices& devices) {
    require(sizeof value == 4 || devices.node().has_64_bit_operations, kNotSupported);
    const std::optional<Range> range = AddressSpace::get().find(address);
    require(range && range->kind != Range::Kind::managed && range->kind != Range::Kind::pooled &&
            reinterpret_cast<std::uintptr_t>(address) % sizeof value == 0);
    Stream& stream = Stream::of(handle);
    stream.submit([=, gpu = stream.gpu()] { store_bytes(gpu, address, &value, sizeof value); });
  });
}

std::byte* start_of(const cuda::Rows::Side& side) {
  const bool is_on_host = side.memory_type == cuda::kHostMemory;
  auto* start = static_cast<std::byte*>(is_on_host ? const_cast<void*>(side.host) : side.device);
  return start + side.y * side.pitch + side.x;
}

Result query(int gpu, const std::vector<Stream::Mark>& marks) {
  return answer([&](Devices& devices) {
    const bool is_done = std::ranges::all_of(marks, &Stream::Mark::is_reached);
    devices.check_health(gpu);
    require(is_done, cuda::kNotReady);
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these are the driver's names
extern "C" {

Result cuStreamCreateWithPriority(Stream** stream, unsigned /*flags*/, int /*priority*/) {
  return answer([&](Devices& devices) { *stream = &Stream::create(devices.current_gpu()); });
}

Result cuStreamDestroy_v2(cuda::Stream stream) {
  return answer([&](Devices&) { Stream::of(stream).destroy(); });
}

Result cuStreamGetId(cuda::Stream stream, unsigned long long* id) {
  return answer([&](Devices&) { *id = Stream::of(stream).id(); });
}

Result cuStreamQuery(cuda::Stream handle) {
  return answer([&](Devices&) {
    Stream& stream = Stream::of(handle);
    const Result result = query(stream.gpu(), {stream.end()});
    require(result == cuda::kSuccess, result);
  });
}

Result cuStreamSynchronize(cuda::Stream handle) {
  return answer([&](Devices& devices) {
    Stream& stream = Stream::of(handle);
    stream.end().wait();
    devices.check_health(stream.gpu());
  });
}

Result cuStreamIsCapturing(cuda::Stream stream, int* status) {
  *status = 0;
  return answer([&](Devices&) { Stream::of(stream); });
}

Result cuStreamGetCaptureInfo_v2(cuda::Stream stream, int* status, unsigned long long* /*id*/,
                                 void* /*graph*/, void* /*nodes*/, void* /*count*/) {
  return cuStreamIsCapturing(stream, status);
}

Result cuThreadExchangeStreamCaptureMode(int* mode) {
  thread_local int own = 0;
  std::swap(own, *mode);
  return cuda::kSuccess;
}

Result cuMemcpyAsync(void* to, const void* from, std::size_t bytes, cuda::Stream stream) {
  return answer([&](Devices&) { queue_copy(Stream::of(stream), to, from, bytes); });
}

Result cuMemcpy2DAsync_v2(const cuda::Rows* rows, cuda::Stream handle) {
  return answer([&](Devices&) {
    require(rows->height > 0 && rows->width <= rows->to.pitch && rows->width <= rows->from.pitch);
    Stream& stream = Stream::of(handle);
    for (const cuda::Rows::Side& side : {rows->to, rows->from})
      check_copyable(stream.gpu(), start_of(side), (rows->height - 1) * side.pitch + rows->width);
    for (std::size_t row = 0; row < rows->height; ++row) {
      queue_copy(stream, start_of(rows->to) + row * rows->to.pitch,
                 start_of(rows->from) + row * rows->from.pitch, rows->width);
    }
  });
}

/// The copies of a batch may run in any order, so these run backwards.
Result cuMemcpyBatchAsync(void** to, const void** from, std::size_t* bytes, std::size_t count,
                          const cuda::CopyAttributes* /*attributes*/, std::size_t* /*first_copies*/,
                          std::size_t /*attribute_count*/, std::size_t* /*failed*/, cuda::Stream stream) {
  return answer([&](Devices&) {
    for (std::size_t i = count; i-- > 0;) queue_copy(Stream::of(stream), to[i], from[i], bytes[i]);
  });
}

Result cuMemsetD8Async(void* to, unsigned char value, std::size_t bytes, cuda::Stream handle) {
  return answer([&](Devices&) {
    Stream& stream = Stream::of(handle);
    check_copyable(stream.gpu(), to, bytes);
    stream.submit([=, gpu = stream.gpu()] { fill_bytes(gpu, to, value, bytes); });
  });
}

Result cuStreamWriteValue32_v2(cuda::Stream stream, void* address, std::uint32_t value, unsigned /*flags*/) {
  return queue_write(stream, address, value);
}

Result cuStreamWriteValue64_v2(cuda::Stream stream, void* address, std::uint64_t value, unsigned /*flags*/) {
  return queue_write(stream, address, value);
}

Result cuEventCreate(Event** event, unsigned /*flags*/) {
  return answer([&](Devices& devices) { *event = new Event{devices.current_gpu(), {}}; });
}

Result cuEventDestroy_v2(Event* event) {
  return answer([&](Devices&) { delete event; });
}

Result cuEventRecord(Event* event, cuda::Stream handle) {
  return answer([&](Devices&) {
    Stream& stream = Stream::of(handle);
    require(stream.gpu() == event->gpu, kInvalidHandle);
    event->marks = {stream.end()};
  });
}

Result cuEventRecordWithFlags(Event* event, cuda::Stream stream, unsigned /*flags*/) {
  return cuEventRecord(event, stream);
}

Result cuCtxRecordEvent(Context* context, Event* event) {
  return answer([&](Devices&) {
    require(context->gpu == event->gpu, kInvalidHandle);
    event->marks = Stream::ends_of_context(context->gpu);
  });
}

Result cuStreamWaitEvent(cuda::Stream stream, Event* event, unsigned /*flags*/) {
  return answer([&](Devices&) {
    Stream::of(stream).submit([marks = event->marks] { std::ranges::for_each(marks, &Stream::Mark::wait); });
  });
}

Result cuEventQuery(Event* event) { return query(event->gpu, event->marks); }

Result cuEventSynchronize(Event* event) {
  std::ranges::for_each(event->marks, &Stream::Mark::wait);
  return cuEventQuery(event);
}

Result cuModuleLoadData(Module** module, const void* /*image*/) {
  return answer([&](Devices& devices) {
    const int gpu = devices.current_gpu();
    require(devices.node().loads_kernels, kUnsupportedPtx);
    *module = new Module{gpu, {}};
  });
}

Result cuModuleUnload(Module* module) {
  return answer([&](Devices&) { delete module; });
}

Result cuModuleGetFunction(Function** function, Module* module, const char* name) {
  return answer([&](Devices&) { *function = &module->functions.emplace_back(Function{module->gpu, name}); });
}

Result cuModuleGetGlobal_v2(void** /*address*/, std::size_t* /*bytes*/, Module* /*module*/,
                            const char* /*name*/) {
  return kNotFound;
}

Result cuLibraryGetModule(Module** /*module*/, void* /*library*/) { return kNotSupported; }

Result cuFuncGetAttribute(int* value, int /*attribute*/, Function* /*function*/) {
  *value = 0;
  return cuda::kSuccess;
}

Result cuLaunchKernelEx(const cuda::Launch* launch, Function* function, void** parameters, void** /*extra*/) {
  return answer([&](Devices&) {
    Stream& stream = Stream::of(launch->stream);
    require(stream.gpu() == function->gpu, kInvalidHandle);
    stream.submit(prepare_kernel(function->name, parameters[0], function->gpu));
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace farheap::stand_in
