#include "client/src/job/job_state.hpp"

#include <algorithm>
#include <memory>

#include "client/src/bootstrap/affinity_hints.hpp"
#include "client/src/memory/releases.hpp"
#include "common/environment.hpp"
#include "proto/blame.hpp"
#include "proto/fault_text.hpp"

namespace farheap::client {

JobState::JobState(Identity identity)
    : identity_(std::move(identity)),
      node_of_(identity_.size),
      connection_(identity_.socket, identity_.hooks) {
  join();
}

void JobState::join() {
  wire::Request request;
  wire::Join& join = *request.mutable_join();
  join.set_name(identity_.name);
  if (!identity_.attempt_ns) join.set_number(joins_so_far(identity_.name));
  join.set_secret(identity_.secret);
  join.set_rank(rank());
  join.set_size(size());
  join.set_timeout_ns(identity_.attempt_ns.value_or(identity_.join_timeout_ns));
  join.set_max_heap(identity_.max_heap);
  *join.mutable_affinity_hints() = find_affinity_hints(identity_.nics);
  connection_.send(request);

  // The registry enforces the join's timeout, because it knows which ranks are missing. This longer timeout
  // applies only if the registry's answer is lost.
  const std::uint64_t timeout_ns =
      std::min(join.timeout_ns(), std::uint64_t{1} << 60U) + 3 * connection_.heartbeat_limit().count();
  std::vector<int> local_ranks;
  while (!heaps_) {
    std::optional<Received> received;
    try {
      received = connection_.receive(timeout_ns, identity_.hooks);
    } catch (const Failure& failure) {
      throw Failure(failure.code(), "rank ", rank(), " cannot join job ", quote(identity_.name), ": ",
                    failure.what());
    }
    if (!received) {
      throw Failure(Code::timed_out, "rank ", rank(), " cannot join job ", quote(identity_.name),
                    ": a daemon was lost as it formed; ", "check them with `farheap status`, and join again");
    }
    auto& [reply, attachment] = *received;
    if (reply.has_node()) {
      const auto& ranks = reply.node().ranks();
      for (const std::uint32_t member : ranks)
        node_of_.at(member) = static_cast<std::uint32_t>(node_names_.size());
      if (std::count(ranks.begin(), ranks.end(), rank()) > 0) local_ranks.assign(ranks.begin(), ranks.end());
      node_names_.push_back(printable(reply.node().name()));
    } else if (reply.has_ring()) {
      ring_ = Mapping::shared(attachment, sizeof(impl::Ring));
    } else if (reply.has_joined()) {
      placement_ = reply.placement();
      doorbell_ = std::move(attachment);
      token_ = reply.joined().token();
      if (!identity_.attempt_ns) count_join(identity_.name);
      heaps_.emplace(identity_, local_ranks, reply.joined(), reinterpret_cast<impl::Ring*>(ring_.data()));
    }
  }
  connection_.report_to(context().status);
}

void JobState::log_join() const {
  log(cat("joined ", quote(identity_.name), " on node ", node_name(rank()), "; it has ", size(), " ranks on ",
          node_names_.size(), " nodes, numbered by ", identity_.source),
      placement_);
  warn_about_ucx_devices();
}

void JobState::finish_gpu_work() {
  GpuContext* bound = heaps_->gpu();
  if (bound == nullptr) return;
  heaps_->delivery()->stop();
  bound->gpu().finish();
  bound->drop_mps_guard();
  check();
}

void JobState::leave() {
  wire::Request request;
  request.mutable_leave();
  connection_.send(request);
  receive("was leaving");
  left_ = true;
  connection_.end_allocations();
  drop_handler();
}

void JobState::close() {
  drop_handler();
  // Kernels must end before their memory is unmapped. Those that wait will end once they see a failure.
  connection_.fail("this rank has closed the job");
  if (const GpuContext* bound = heaps_->gpu(); bound != nullptr && !left_) {
    heaps_->delivery()->stop();
    bound->gpu().wait_idle();
  }
  connection_.close();
}

void JobState::abandon(const std::string& reason) { abandon(reason, blame_on(rank())); }

void JobState::abandon(const std::string& reason, const wire::Blame& blame) {
  if (is_inherited() || left_ || impl::has_failed(context())) return;
  const std::string sent = connection_.send_abandon(reason, blame);
  connection_.fail(cat("rank ", rank(), " (node ", node_name(rank()), ") gave up: ", printable(sent)), blame);
}

void JobState::abandon_after_leave(const std::string& reason) {
  if (is_inherited() || !left_) return abandon(reason);
  connection_.send_abandon(reason, blame_on(rank()));
}

void JobState::fail_as_expired(const std::string& activity, wire::Blame blame) {
  blame.set_waiter(rank());
  abandon(cat("it reached the job's timeout of ", format_duration(Duration(identity_.timeout_ns)),
              " while it ", activity, "; every rank must make every collective call"),
          blame);
}

int JobState::failed_rank() {
  const wire::Blame blame = is_inherited() ? wire::Blame() : connection_.blame();
  return blame.has_rank() && blame.rank() < node_of_.size() ? static_cast<int>(blame.rank()) : -1;
}

void JobState::on_failure(farheap_failure_handler handler, void* user_data) {
  check_joined();
  if (handler == nullptr) return drop_handler();
  std::uint64_t* holds_streams = &context().ring->holds_streams;
  impl::store_relaxed(holds_streams, 1);
  connection_.on_failure([=, this](const std::string& reason) {
    handler(with_details(reason).c_str(), user_data);
    impl::store_relaxed(holds_streams, 0);
  });
}

void JobState::drop_handler() {
  connection_.on_failure(nullptr);
  impl::store_relaxed(&context().ring->holds_streams, 0);
}

Received JobState::receive(const std::string& activity, std::uint64_t allocation, Clock::time_point since,
                           const wire::Blame& on_expiry) {
  const auto waited = static_cast<std::uint64_t>(Duration(Clock::now() - since).count());
  std::optional<Received> received;
  try {
    received = connection_.receive(identity_.timeout_ns - std::min(identity_.timeout_ns, waited),
                                   identity_.hooks, allocation);
  } catch (const Failure& failure) {
    if (failure.code() != Code::job_failed && failure.code() != Code::interrupted) throw;
    if (failure.code() == Code::job_failed && connection_.reason(std::chrono::seconds(1)).empty())
      connection_.fail(failure.what());
    throw_failure(activity);
  }
  if (received) return std::move(*received);
  fail_as_expired(activity, on_expiry);
  throw_failure("");
}

void JobState::throw_unusable() {
  if (is_inherited()) {
    throw Failure(Code::invalid_argument,
                  "a forked child cannot use its parent's job; let it join one of its own");
  }
  if (left_) throw Failure(Code::invalid_argument, "rank ", rank(), " has left this job; join another");
  throw_failure("");
}

void JobState::throw_failure(const std::string& activity) {
  wire::Blame interruption = blame_on(rank());
  interruption.set_waiter(rank());
  // If the job has not failed yet, only an interrupt can have ended the wait.
  abandon(activity.empty() ? "it was interrupted" : "it was interrupted while it " + activity, interruption);
  const auto fault = impl::Fault::unpack(impl::load_acquire(context().status));  // pairs with `impl::fail`
  // The daemon finds this rank's own faults in the status word. Waiting until it has reported the fault back
  // lets every other rank learn the cause, and not only that this rank has gone.
  eventfd_write(doorbell_.get(), 1);
  std::string reason = connection_.reason(std::chrono::seconds(1));
  wire::Blame blame = connection_.blame();
  if (reason.empty()) {
    reason = describe(fault, cat("rank ", rank(), " (node ", node_name(rank()), ')'));
    blame = blame_for(fault, rank());
  }
  const bool names_own_wait = blame.has_waiter() && static_cast<int>(blame.waiter()) == rank();
  if (names_own_wait && blame.lacks_timeout())
    reason += cat(" (the timeout is ", format_duration(Duration(identity_.timeout_ns)), ')');
  if (!names_own_wait && !activity.empty())
    reason += cat(blame.is_death() ? " while" : "; meanwhile", " rank ", rank(), ' ', activity);
  throw Failure(Code::job_failed, with_details(reason));
}

/// Appends what kernels have recorded about the failure, for which the status word has no room.
std::string JobState::with_details(std::string reason) {
  // The acquire pairs with the release in `impl::check_bounds`.
  if (const LiveAllocations* live = heaps_->live_for_kernels();
      live != nullptr && impl::load_acquire(&live->list().bad_access.bytes) != 0) {
    const auto [is_claimed, address, bytes, target] = live->list().bad_access;
    reason += cat(": the access to rank ", target, " (", bytes, " bytes at ", hex(address), ") ",
                  live->describe_bad_access(address, bytes, static_cast<int>(target)));
  }
  if (describe_details_) reason += describe_details_();
  return reason;
}

void JobState::bind_gpu() {
  if (heaps_->gpu() != nullptr) return;
  auto device = std::make_unique<cuda::Gpu>(cuda::Gpu::current());
  const cuda::RelaxedCaptureScope relaxed_capture;
  wire::Request request;
  request.mutable_bind_gpu()->set_uuid(device->uuid());
  request.mutable_bind_gpu()->set_visible_gpus(cuda::Gpu::count());
  connection_.send(request);
  const Received ring = receive("was binding its GPU");
  try {
    heaps_->bind_gpu(std::move(device), ring.attachment,
                     [this](const std::string& reason) { abandon(reason); });
  } catch (const Failure& failure) {
    abandon(failure.what());
    throw_failure("");
  }
  log(cat("bound ", request.bind_gpu().uuid()), ring.reply.placement());
  if (const std::string& problem = heaps_->gpu()->kernel_problem(); !problem.empty() && local_rank() == 0)
    log("cannot make calls on streams, because " + problem, FARHEAP_LOG_WARNING);
}

GpuContext& JobState::gpu() {
  check();
  if (heaps_->gpu() == nullptr) {
    const std::scoped_lock lock(control_mutex_);
    bind_gpu();
  }
  return *heaps_->gpu();
}

GpuContext& JobState::gpu_for_kernels() {
  GpuContext& bound = gpu();
  heaps_->delivery()->expect_kernels();
  return bound;
}

bool JobState::is_gpu_idle() const {
  const GpuContext* bound = heaps_->gpu();
  return bound == nullptr || Releases::is_idle(bound->gpu());
}

void JobState::log(const std::string& line, farheap_log_level level) const {
  identity_.hooks.log(level, cat("rank ", rank(), ' ', line));
}

void JobState::log(const std::string& line, const wire::Placement& placement) const {
  log(placement.summary().empty() ? line : cat(line, "; ", printable(placement.summary())));
  if (!placement.warning().empty()) log(cat("has a warning: ", printable(placement.warning())));
  if (!placement.shared_gpu().empty()) log(printable(placement.shared_gpu()), FARHEAP_LOG_WARNING);
}

/// Users of UCX expect this variable to choose the NIC. It may be meant for an MPI library in the same
/// program, so the process warns only once.
void JobState::warn_about_ucx_devices() const {
  static std::atomic_flag has_warned;
  if (rank() != 0 || !identity_.nics.empty() || !variable("UCX_NET_DEVICES") || has_warned.test_and_set())
    return;
  log("has UCX_NET_DEVICES set, which has no effect on farheap; choose its NICs with FARHEAP_NIC",
      FARHEAP_LOG_WARNING);
}

}  // namespace farheap::client
