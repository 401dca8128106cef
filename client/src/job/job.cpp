#include "client/src/job/job.hpp"

#include <algorithm>
#include <numeric>

#include "client/src/bootstrap/affinity_hints.hpp"
#include "common/environment.hpp"
#include "proto/blame.hpp"
#include "proto/fault_text.hpp"

namespace farheap::client {

static_assert(kMaxRanks <= 1U << impl::Meeting::kRounds);

Job::Job(Identity identity)
    : identity_(std::move(identity)), node_of_(identity_.size), link_(identity_.socket, identity_.hooks) {
  const wire::Placement placement = join();
  std::vector<int> everyone(size());
  std::iota(everyone.begin(), everyone.end(), 0);
  world_ = make_team(std::move(everyone));
  heaps_->set_world(&world_->table());
  log(cat("joined ", quote(identity_.name), " on node ", node_of(rank()), "; it has ", size(), " ranks on ",
          node_names_.size(), " nodes, numbered by ", identity_.source),
      placement);
  note_ucx_devices();
  link_.on_heartbeat([this] { report_releases_if_idle(); });
}

Job::~Job() {
  drop_handler();
  // Kernels must end before their memory goes, and any that wait will end once they see a failure.
  link_.fail("this rank has closed the job");
  if (const GpuContext* side = heaps_->gpu(); side != nullptr && !left_) side->gpu().wait_idle();
}

wire::Placement Job::join() {
  wire::Request request;
  wire::Join& join = *request.mutable_join();
  join.set_name(identity_.name);
  if (!identity_.regroup_ns) join.set_number(joins_so_far(identity_.name));
  join.set_secret(identity_.secret);
  join.set_rank(rank());
  join.set_size(size());
  join.set_timeout_ns(identity_.regroup_ns.value_or(identity_.join_timeout_ns));
  *join.mutable_affinity_hints() = find_affinity_hints(identity_.nics);
  link_.send(request);

  // The registry keeps the time, as it knows who is missing. This is for when its answer is lost.
  const std::uint64_t patience =
      std::min(join.timeout_ns(), std::uint64_t{1} << 60U) + 3 * link_.heartbeat_limit().count();
  std::vector<int> near;
  wire::Placement placement;
  while (!heaps_) {
    std::optional<Received> received;
    try {
      received = link_.receive(patience, identity_.hooks);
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
      if (std::count(ranks.begin(), ranks.end(), rank()) > 0) near.assign(ranks.begin(), ranks.end());
      node_names_.push_back(printable(reply.node().name()));
    } else if (reply.has_ring()) {
      ring_ = Mapping::shared(attachment, sizeof(impl::Ring));
    } else if (reply.has_joined()) {
      placement = reply.placement();
      doorbell_ = std::move(attachment);
      pass_ = reply.joined().token();
      if (!identity_.regroup_ns) count_join(identity_.name);
      heaps_ = std::make_unique<Heaps>(identity_, near, reply.joined(),
                                       reinterpret_cast<impl::Ring*>(ring_.data()));
    }
  }
  link_.report_to(context().status);
  return placement;
}

void Job::leave() {
  if (left_ && !is_inherited()) return;
  check();
  const std::scoped_lock lock(control_mutex_);
  if (GpuContext* side = heaps_->gpu()) {
    side->gpu().finish();
    side->drop_mps_guard();
    check();
  }

  for (const std::scoped_lock teams(teams_mutex_); const auto& [workspace, team] : teams_) team->depart();
  quiet();
  wire::Request request;
  request.mutable_leave();
  link_.send(request);
  receive("was leaving");
  left_ = true;
  link_.end_allocations();
  drop_handler();
  notifier_.stop();
  log("left");
}

void Job::abandon(const std::string& reason) { give_up(reason, blame_on(rank())); }

void Job::give_up(const std::string& reason, const wire::Blame& blame) {
  if (is_inherited() || left_ || impl::has_failed(context())) return;
  const std::string told = link_.send_abandon(reason, blame);
  link_.fail(cat("rank ", rank(), " (node ", node_of(rank()), ") gave up: ", printable(told)), blame);
}

void Job::abandon_after_leave(const std::string& reason) {
  if (is_inherited() || !left_) return abandon(reason);
  link_.send_abandon(reason, blame_on(rank()));
}

void Job::fail_as_expired(const std::string& activity, wire::Blame blame) {
  blame.set_waiter(rank());
  give_up(cat("it reached the job's timeout of ", format_duration(Duration(identity_.timeout_ns)),
              " while it ", activity, "; every rank must make every collective call"),
          blame);
}

int Job::failed_rank() {
  const wire::Blame blame = is_inherited() ? wire::Blame() : link_.blame();
  return blame.has_rank() && blame.rank() < node_of_.size() ? static_cast<int>(blame.rank()) : -1;
}

void Job::on_failure(farheap_failure_handler handler, void* user_data) {
  check_joined();
  if (handler == nullptr) return drop_handler();
  std::uint64_t* holds_streams = &context().ring->holds_streams;
  impl::store_relaxed(holds_streams, 1);
  link_.on_failure([=, this](const std::string& reason) {
    handler(with_details(reason).c_str(), user_data);
    impl::store_relaxed(holds_streams, 0);
  });
}

void Job::drop_handler() {
  link_.on_failure(nullptr);
  impl::store_relaxed(&context().ring->holds_streams, 0);
}

/// The next reply to a request. Running out of time fails the job, since the reply could still come.
Received Job::receive(const std::string& activity, std::uint64_t allocation, Clock::time_point since,
                      const wire::Blame& on_expiry) {
  const auto waited = static_cast<std::uint64_t>(Duration(Clock::now() - since).count());
  std::optional<Received> received;
  try {
    received = link_.receive(identity_.timeout_ns - std::min(identity_.timeout_ns, waited), identity_.hooks,
                             allocation);
  } catch (const Failure& failure) {
    if (failure.code() != Code::job_failed && failure.code() != Code::interrupted) throw;
    if (failure.code() == Code::job_failed && link_.reason(std::chrono::seconds(1)).empty())
      link_.fail(failure.what());
    throw_failure(activity);
  }
  if (received) return std::move(*received);
  fail_as_expired(activity, on_expiry);
  throw_failure("");
}

void Job::throw_unusable() {
  if (is_inherited()) {
    throw Failure(Code::invalid_argument,
                  "a forked child cannot use its parent's job; let it join one of its own");
  }
  if (left_) throw Failure(Code::invalid_argument, "rank ", rank(), " has left this job; join another");
  throw_failure("");
}

void Job::throw_unmet(impl::WaitResult result, std::uint64_t timeout_ns, const std::string& goal) {
  if (impl::has_failed(context())) throw_failure("waited " + goal);
  if (result == impl::WaitResult::failed)
    throw Failure(Code::interrupted, "rank ", rank(), " was interrupted while it waited ", goal);
  throw Failure(Code::timed_out, "rank ", rank(), " waited ", format_duration(Duration(timeout_ns)), ' ',
                goal);
}

void Job::throw_failure(const std::string& activity) {
  wire::Blame interruption = blame_on(rank());
  interruption.set_waiter(rank());
  // Nothing else ends a wait while the job is well.
  give_up(activity.empty() ? "it was interrupted" : "it was interrupted while it " + activity, interruption);
  const auto fault = impl::Fault::unpack(impl::load_acquire(context().status));  // pairs with `impl::fail`
  // The daemon finds a fault of this rank's own in the status word. Waiting for its echo lets every other
  // rank learn the cause, and not merely that this one went away.
  eventfd_write(doorbell_.get(), 1);
  std::string reason = link_.reason(std::chrono::seconds(1));
  wire::Blame blame = link_.blame();
  if (reason.empty()) {
    reason = describe(fault, cat("rank ", rank(), " (node ", node_of(rank()), ')'));
    blame = blame_for(fault, rank());
  }
  const bool names_own_wait = blame.has_waiter() && static_cast<int>(blame.waiter()) == rank();
  if (names_own_wait && blame.lacks_timeout())
    reason += cat(" (the timeout is ", format_duration(Duration(identity_.timeout_ns)), ')');
  if (!names_own_wait && !activity.empty())
    reason += cat(blame.is_death() ? " while" : "; meanwhile", " rank ", rank(), ' ', activity);
  throw Failure(Code::job_failed, with_details(reason));
}

/// Adds what kernels have noted, for which the status word had no room.
std::string Job::with_details(std::string reason) {
  // The acquire pairs with the release in `impl::check_bounds`.
  if (const LiveAllocations* live = heaps_->live_for_kernels();
      live != nullptr && impl::load_acquire(&live->list().bad_access.bytes) != 0) {
    const auto [is_claimed, address, bytes, target] = live->list().bad_access;
    reason += cat(": the access to rank ", target, " (", bytes, " bytes at ", hex(address), ") ",
                  live->describe_bad_access(address, bytes, static_cast<int>(target)));
  }
  const std::scoped_lock lock(teams_mutex_);
  for (const auto& [workspace, team] : teams_) {
    if (const std::string calls = team->describe_disagreement(); !calls.empty()) reason += ": " + calls;
  }
  return reason;
}

const std::string& Job::node_of(int rank) const {
  check_rank(rank);
  return node_names_[node_of_[rank]];
}

bool Job::is_on_node(int rank) const {
  check_rank(rank);
  return impl::is_on_node(context(), rank);
}

void Job::log(const std::string& line, farheap_log_level level) const {
  identity_.hooks.log(level, cat("rank ", rank(), ' ', line));
}

void Job::log(const std::string& line, const wire::Placement& placement) const {
  log(placement.summary().empty() ? line : cat(line, "; ", printable(placement.summary())));
  if (!placement.warning().empty()) log(cat("has a warning: ", printable(placement.warning())));
}

/// Users of UCX expect the variable to choose our NIC. It may be meant for an MPI, so one note is enough.
void Job::note_ucx_devices() const {
  static std::atomic_flag is_noted;
  if (rank() != 0 || !identity_.nics.empty() || !variable("UCX_NET_DEVICES") || is_noted.test_and_set())
    return;
  log("has UCX_NET_DEVICES set, which has no effect on farheap; choose its NICs with FARHEAP_NIC",
      FARHEAP_LOG_WARNING);
}

}  // namespace farheap::client
