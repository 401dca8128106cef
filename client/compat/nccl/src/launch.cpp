#include "client/compat/nccl/src/launch.hpp"

#include <set>
#include <vector>

#include "client/compat/nccl/src/elements.hpp"
#include "client/compat/nccl/src/errors.hpp"

namespace farheap::nccl {
namespace {

cuda::Stream stream_of(const Operation& operation) {
  return reinterpret_cast<cuda::Stream>(operation.stream);
}

/// Returns the bytes of the source if it must be copied first, and otherwise 0. NCCL accepts an all-to-all in
/// place, and farheap does not.
std::size_t bytes_to_copy(farheap_team* team, const farheap_collective& call) {
  const bool is_in_place = call.pattern == FARHEAP_ALL_TO_ALL && call.to == call.from;
  return is_in_place ? call.count * call.element_bytes * farheap_team_size(team) : 0;
}

double read_factor(const Operation& operation) {
  const cuda::Driver& driver = cuda::driver();
  int is_capturing = 0;
  cuda::check(driver.is_capturing(stream_of(operation), &is_capturing), "query the stream");
  if (is_capturing != 0)
    throw Failure(kMisuse, "a graph cannot capture a factor in GPU memory; use ncclScalarHostImmediate");
  std::uint64_t scalar = 0;
  cuda::check(
      driver.copy(&scalar, operation.factor_on_gpu, operation.call.element_bytes, stream_of(operation)),
      "read the factor");
  cuda::check(driver.synchronize_stream(stream_of(operation)), "read the factor");
  return factor_of(&scalar, operation.call.type);
}

void launch_collective(farheap_team* team, const Operation& operation) {
  farheap_collective call = operation.call;
  if (operation.factor_on_gpu != nullptr) call.factor = read_factor(operation);
  const std::size_t bytes = bytes_to_copy(team, call);
  if (bytes == 0) return must(farheap_stream_run(team, &call, operation.stream));

  const cuda::Driver& driver = cuda::driver();
  void* copy = nullptr;
  cuda::check(driver.allocate_on_stream(&copy, bytes, stream_of(operation)), "allocate a copy of the source");
  const auto release = [&](void* memory) { driver.free_on_stream(memory, stream_of(operation)); };
  const std::unique_ptr<void, decltype(release)> allocation(copy, release);
  cuda::check(driver.copy(copy, call.from, bytes, stream_of(operation)), "copy the source");
  call.from = copy;
  must(farheap_stream_run(team, &call, operation.stream));
}

void await_event(cuda::Stream stream, cuda::Event event, unsigned flags = 0) {
  cuda::check(cuda::driver().wait_event(stream, event, flags), "make a stream wait for another");
}

void record(cuda::Stream stream, cuda::Event event, unsigned flags = 0) {
  cuda::check(cuda::driver().record_event_with_flags(event, stream, flags), "record an event");
}

}  // namespace

void run_on_host(farheap_team* team, std::span<const Operation> operations) {
  std::vector<farheap_collective> messages;
  for (const Operation& operation : operations) {
    farheap_collective call = operation.call;
    if (operation.is_message()) {
      messages.push_back(call);
      continue;
    }
    if (operation.factor_on_gpu != nullptr) call.factor = factor_of(operation.factor_on_gpu, call.type);
    const auto* source = static_cast<const std::byte*>(call.from);
    const std::vector<std::byte> copy(source, source + bytes_to_copy(team, call));
    if (!copy.empty()) call.from = copy.data();
    must(farheap_run(team, &call));
  }
  if (!messages.empty()) must(farheap_run_group(team, messages.data(), messages.size()));
}

StreamLauncher::OwnedEvent StreamLauncher::make_event() {
  cuda::Event made = nullptr;
  cuda::check(cuda::driver().create_event(&made, cuda::kEventWithoutTiming), "create an event");
  return OwnedEvent(made);
}

StreamLauncher::OwnedEvent StreamLauncher::record_event(cuda::Stream stream) {
  OwnedEvent event = make_event();
  record(stream, event.get());
  return event;
}

template <class Queue>
void StreamLauncher::in_order(cuda::Stream stream, Queue queue) {
  int is_capturing = 0;
  unsigned long long capture = 0;
  cuda::check(cuda::driver().capture_info(stream, &is_capturing, &capture, nullptr, nullptr, nullptr),
              "use the stream, which must be of the communicator's GPU");
  const std::scoped_lock lock(mutex_);
  if (is_capturing != 0 && !last_end_) last_end_ = make_event();
  if (!last_end_) return queue();

  const unsigned flags = is_capturing != 0 ? cuda::kExternalEvent : 0;
  if (is_capturing != 0 && last_captured_ && capture == capture_) {
    await_event(stream, last_captured_.get());
  } else {
    await_event(stream, last_end_.get(), flags);
  }
  queue();
  record(stream, last_end_.get(), flags);
  if (is_capturing == 0) return;
  last_captured_ = record_event(stream);
  capture_ = capture;
}

/// One of the messages' streams runs them all, so that no message can wait behind another.
void StreamLauncher::launch(farheap_team* team, std::span<const Operation> operations) {
  std::vector<farheap_collective> messages;
  std::set<cuda::Stream> others;
  for (const Operation& operation : operations) {
    if (operation.is_message()) {
      messages.push_back(operation.call);
      others.insert(stream_of(operation));
    } else {
      in_order(stream_of(operation), [&] { launch_collective(team, operation); });
    }
  }
  if (messages.empty()) return;
  const cuda::Stream chosen = others.extract(others.begin()).value();
  for (const cuda::Stream other : others) await_event(chosen, record_event(other).get());
  in_order(chosen, [&] { must(farheap_stream_run_group(team, messages.data(), messages.size(), chosen)); });
  for (const cuda::Stream other : others) await_event(other, record_event(chosen).get());
}

}  // namespace farheap::nccl
