#include "client/compat/nccl/src/communicator.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "client/compat/nccl/src/errors.hpp"
#include "common/units.hpp"

namespace farheap::nccl {
namespace {

/// The heaps hold only scratch. With the default size, a few dozen communicators would use up the address
/// space.
constexpr std::size_t kMaxHeap = 32 * kGiB;

/// If a job has failed already, the thread that installs its handler also runs it, and must not be held.
thread_local bool is_installing_handler = false;

}  // namespace

std::optional<cuda::Ordinal> current_device() {
  const cuda::Driver* driver = cuda::find_driver();
  if (driver == nullptr || driver->init(0) == cuda::kNoDevice) return std::nullopt;
  return cuda::Gpu::current();
}

/// With its scratch in place, no later collective makes the host wait, so a graph can capture the first.
Communicator::Communicator(std::optional<cuda::Ordinal> device, const Join& join) {
  std::optional<cuda::Current> current;
  if (device) current.emplace(gpu_.emplace(*device));
  farheap_job* job = nullptr;
  must(join(&job));
  job_.reset(job);
  is_connected_ = std::vector<std::atomic<bool>>(size());
  must(farheap_team_reserve_scratch(farheap_world(job), gpu_ ? FARHEAP_GPU : FARHEAP_HOST));

  holds_streams_ = gpu_.has_value();
  is_installing_handler = true;
  const farheap_status status = farheap_on_failure(job, hold_streams, this);
  is_installing_handler = false;
  must(status);
}

std::shared_ptr<Communicator> Communicator::join(const ncclUniqueId& id, int rank, int size,
                                                 std::optional<cuda::Ordinal> device, std::size_t machines) {
  if (rank < 0 || rank >= size)
    throw Failure(Code::invalid_argument, "there is no rank ", rank, " in a communicator of ", size);
  const std::string text(id.internal, strnlen(id.internal, sizeof id.internal));
  const farheap_options options{.struct_size = sizeof options,
                                .rank = rank,
                                .size = size,
                                .unique_id = text.c_str(),
                                .machines = machines,
                                .max_heap = kMaxHeap};
  return std::make_shared<Communicator>(device,
                                        [&](farheap_job** job) { return farheap_join(&options, job); });
}

std::vector<int> Communicator::all_ranks() const {
  std::vector<int> ranks(size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

std::shared_ptr<Communicator> Communicator::form(const std::vector<int>& ranks) {
  return std::make_shared<Communicator>(device(), [&](farheap_job** job) {
    return farheap_form_job(job_.get(), ranks.data(), static_cast<int>(ranks.size()), nullptr, job);
  });
}

std::shared_ptr<Communicator> Communicator::split(int color, int key) {
  struct Choice {
    int color;
    int key;
  };
  const std::shared_lock lock(calls_);
  const Choice own{color, key};
  std::vector<Choice> choices(size());
  const farheap_collective gather{.pattern = FARHEAP_ALL_GATHER,
                                  .type = FARHEAP_INT32,
                                  .to = choices.data(),
                                  .from = &own,
                                  .count = 2,
                                  .element_bytes = sizeof(int)};
  // The world's team may be busy in a graph, which no host call waits for.
  std::vector<int> ranks = all_ranks();
  farheap_team* team = nullptr;
  must(farheap_form_team(job_.get(), ranks.data(), size(), &team));
  const farheap_status status = farheap_run(team, &gather);
  farheap_team_release(team);
  must(status);
  if (color == NCCL_SPLIT_NOCOLOR) return nullptr;

  std::erase_if(ranks, [&](int other) { return choices[other].color != color; });
  std::ranges::stable_sort(ranks, {}, [&](int other) { return choices[other].key; });
  return form(ranks);
}

std::shared_ptr<Communicator> Communicator::shrink(std::span<const int> excluded, bool aborts) {
  std::vector<int> ranks = all_ranks();
  for (const int other : excluded) {
    if (other < 0 || other >= size() || other == rank())
      throw Failure(Code::invalid_argument, "rank ", rank(), " of ", size(), " cannot exclude rank ", other);
    std::erase(ranks, other);
  }
  if (aborts) abandon();
  const std::shared_lock lock(calls_);
  return form(ranks);
}

bool Communicator::needs_connecting(std::span<const Operation> operations) const {
  return std::ranges::any_of(operations, [&](const Operation& operation) {
    return operation.is_message() && !is_connected_[operation.call.root];
  });
}

void Communicator::connect(std::span<const Operation> operations) {
  std::vector<farheap_collective> messages;
  for (const Operation& operation : operations) {
    if (operation.is_message()) messages.push_back(operation.call);
  }
  const std::shared_lock lock(calls_);
  must(farheap_stream_connect(farheap_world(job_.get()), messages.data(), messages.size()));
  for (const farheap_collective& message : messages) is_connected_[message.root] = true;
}

void Communicator::run(std::span<const Operation> operations) {
  const std::shared_lock lock(calls_);
  if (!gpu_) return run_on_host(farheap_world(job_.get()), operations);
  const cuda::Current current(*gpu_);
  launcher_.launch(farheap_world(job_.get()), operations);
}

void Communicator::leave() {
  release_streams();
  const std::scoped_lock lock(calls_);
  const farheap_status status = farheap_leave(job_.get());
  if (status != FARHEAP_JOB_FAILED) must(status);
}

void Communicator::abandon() {
  release_streams();
  farheap_abandon(job_.get(), "it aborted the communicator");
}

/// As in NCCL, a stream stops at an operation that has failed until the program aborts the communicator.
void Communicator::hold_streams(const char* reason, void* communicator) {
  log_error("a communicator has failed", reason);
  if (!is_installing_handler) static_cast<Communicator*>(communicator)->holds_streams_.wait(true);
}

void Communicator::release_streams() {
  holds_streams_ = false;
  holds_streams_.notify_all();
}

}  // namespace farheap::nccl
