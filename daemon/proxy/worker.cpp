#include "daemon/proxy/worker.hpp"

#include <sched.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

#include <algorithm>

#include "daemon/proxy/endpoint_doorbell.hpp"

namespace farheap::daemon {

using namespace std::chrono_literals;

namespace {

/// How long an adaptive worker, and any job, stays awake after its last work.
constexpr Duration kSpin = 1ms;
/// How often a worker that is awake polls the doorbells of parked jobs. Waking from sleep takes it longer
/// than this.
constexpr Duration kDoorbellPeriod = 10us;
constexpr Duration kShortestSleep = 10us;
/// Jobs share the worker for as long as two of them have worked within this time.
constexpr Duration kSharingMemory = 1s;

/// Moves the calling thread to `cpus`. If the daemon may use none of them, the thread stays where it is.
void run_on(const std::vector<unsigned>& cpus) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t wanted;
  CPU_ZERO(&wanted);
  for (const unsigned cpu : cpus) CPU_SET(cpu, &wanted);
  CPU_AND(&wanted, &wanted, &allowed);
  if (CPU_COUNT(&wanted) > 0) sched_setaffinity(0, sizeof wanted, &wanted);
}

void watch_doorbell(const Descriptor& set, const Descriptor& doorbell, std::uint64_t id) {
  epoll_event edges{.events = EPOLLIN | EPOLLET, .data = {.u64 = id}};
  if (epoll_ctl(set.get(), EPOLL_CTL_ADD, doorbell.get(), &edges) != 0) throw_errno("watch a doorbell");
}

}  // namespace

Worker::Worker(const Settings& settings, BufferPool& pool, WorkerId self, std::size_t rails,
               std::vector<unsigned> cpus, Listener listener)
    : progress_(settings.progress),
      poll_period_(settings.poll_period),
      longest_sleep_(settings.heartbeat_limit / 4),
      rndv_grace_(settings.heartbeat_limit),
      listener_(std::move(listener)),
      doorbells_(Descriptor::checked(epoll_create1(EPOLL_CLOEXEC), "create a set of doorbells")),
      pool_(pool),
      link_table_(self, pool, rails, settings.heartbeat_limit / 5,
                  [this](const Link& broken) { fail_users(broken); }),
      thread_([this, cpus = std::move(cpus)] { run(cpus); }) {}

Worker::~Worker() {
  mailbox_.post([this] {
    while (!parked_.empty()) drop(parked_.begin()->first);
    while (!active_.empty()) drop(active_.begin()->first);
    stopping_ = true;
  });
  thread_.join();
}

template <class Action>
void Worker::guard(JobId id, Action action) {
  try {
    action();
  } catch (const Failure& failure) {
    drop(id);
    listener_.on_failure(id, failure);
  }
}

void Worker::set_local_nic(Rail rail, LocalNic nic) {
  mailbox_.post([this, rail, nic = std::move(nic)] { link_table_.set_local_nic(rail, nic); });
}

void Worker::add_job(JobLayout layout, std::vector<RankDesc> ranks, bool is_held) {
  mailbox_.post([this, layout = std::move(layout), ranks = std::move(ranks), is_held] {
    ActiveJob& active = active_[layout.id];
    active.job = std::make_unique<ProxyJob>(layout, ranks, pool_, link_table_);
    active.job->set_held(is_held);
    active.parks_at = Clock::now() + kSpin;
  });
}

void Worker::install_rank(JobId id, Rank rank, RankResources resources) {
  change_job(id, [this, id, rank, resources = std::move(resources)](ProxyJob& job) {
    job.install_rank(rank, resources);
    const SharedRing* ring = resources.host_ring.get();  // a GPU's ring has no doorbell
    if (ring != nullptr && ring->doorbell)
      watch_doorbell(doorbells_, ring->doorbell, static_cast<std::uint64_t>(id));
  });
}

void Worker::add_doorbell(std::shared_ptr<const EndpointDoorbell> doorbell) {
  watch_doorbell(doorbells_, doorbell->event, doorbell->id);
  mailbox_.post([this, doorbell = std::move(doorbell)] { endpoint_doorbells_[doorbell->id] = doorbell; });
}

void Worker::remove_doorbell(const EndpointDoorbell& doorbell) {
  epoll_ctl(doorbells_.get(), EPOLL_CTL_DEL, doorbell.event.get(), nullptr);
  mailbox_.post([this, id = doorbell.id] { endpoint_doorbells_.erase(id); });
}

void Worker::change_job(JobId id, std::function<void(ProxyJob&)> change) {
  mailbox_.post([this, id, change = std::move(change)] {
    if (ProxyJob* job = wake(id)) guard(id, [&] { change(*job); });
  });
}

void Worker::change_awake_jobs(std::shared_ptr<const EndpointDoorbell> doorbell,
                               std::function<void(ProxyJob&)> change) {
  mailbox_.post([this, doorbell = std::move(doorbell), change = std::move(change)] {
    if (doorbell) answer(*doorbell);
    for (const auto& [id, active] : active_) change(*active.job);
  });
}

void Worker::remove_job(JobId id, Task when_quiesced) {
  mailbox_.post([this, id, when_quiesced = std::move(when_quiesced)] {
    drop(id);
    if (!when_quiesced) return;
    const auto draining = std::ranges::find(draining_, id, &DrainingJob::id);
    if (draining == draining_.end()) {
      when_quiesced();
    } else {
      draining->when_quiesced.push_back(when_quiesced);
    }
  });
}

void Worker::drop(JobId id) {
  if (wake(id) == nullptr) return;
  std::unique_ptr<ProxyJob> job = std::move(active_.extract(id).mapped().job);
  // Closing is not enough to leave the set, because the client has the doorbell open too.
  for (const int doorbell : job->doorbells()) epoll_ctl(doorbells_.get(), EPOLL_CTL_DEL, doorbell, nullptr);
  const bool has_rndv_in_flight = job->has_rndv_in_flight();
  draining_.push_back({id, std::move(job), Clock::now() + rndv_grace_, has_rndv_in_flight});
}

/// A peer's RMA on memory that has been deregistered would break the link, for other jobs too. So a job with
/// a rendezvous in flight is kept until `rma_deadline`, by which time the peer has learnt that the job is
/// over.
bool Worker::try_finish_draining(DrainingJob& draining, Clock::time_point now) const {
  const bool is_past_deadline = stopping_ || now >= draining.rma_deadline;
  if (!draining.job->drain() || (draining.job->has_rma_in_flight() && !is_past_deadline)) return false;
  for (const Task& task : std::exchange(draining.when_quiesced, {})) task();
  return is_past_deadline || !draining.has_rndv_in_flight;
}

void Worker::run(const std::vector<unsigned>& cpus) {
  pthread_setname_np(pthread_self(), "farheap-proxy");
  prctl(PR_SET_TIMERSLACK, 1000);
  run_on(cpus);
  Clock::time_point last_work = Clock::now();
  bool worked = false;
  while (!stopping_ || !draining_.empty()) {
    const Clock::time_point now = Clock::now();
    if (worked) last_work = now;  // The previous round has only just ended.
    worked = round(now);
    if (worked) continue;
    if (progress_ == Progress::polling || (progress_ == Progress::adaptive && now - last_work < kSpin)) {
      // This lets ranks run where there are fewer cores than threads, but takes as long as a round.
      if (rounds() % 4 == 0) sched_yield();
    } else {
      for (const auto& [id, active] : active_) active.job->set_asleep(true);
      worked = round(now);
      if (!worked) sleep(now - last_work);
      for (const auto& [id, active] : active_) active.job->set_asleep(false);
    }
  }
}

bool Worker::round(Clock::time_point now) {
  rounds_.store(rounds() + 1, std::memory_order_relaxed);
  bool worked = mailbox_.run();
  worked |= link_table_.progress(incoming_, now);
  for (Incoming& incoming : incoming_) {
    const auto header = load<frame::Header>(incoming.frame.data());
    if (ProxyJob* job = wake(header.job))
      guard(header.job, [&] { job->receive(header, std::move(incoming)); });
  }
  if (!parked_.empty() && now >= next_doorbell_poll_) {
    next_doorbell_poll_ = now + kDoorbellPeriod;
    worked |= answer_doorbells();
  }
  for (auto next = active_.begin(); next != active_.end();) {
    const auto entry = next++;  // Failing or parking the job removes its entry.
    guard(entry->first, [&] { worked |= run_job(entry->first, entry->second, now); });
  }
  while (!failed_jobs_.empty()) {
    const auto [id, reason] = std::move(failed_jobs_.back());
    failed_jobs_.pop_back();
    drop(id);
    listener_.on_failure(id, Failure(Code::unavailable, reason));
  }
  for (auto draining = draining_.begin(); draining != draining_.end();) {
    if (try_finish_draining(*draining, now)) {
      draining = draining_.erase(draining);
    } else {
      ++draining;
    }
  }
  return worked;
}

bool Worker::run_job(JobId id, ActiveJob& active, Clock::time_point now) {
  ProxyJob& job = *active.job;
  const bool is_idle = now >= active.parks_at && progress_ != Progress::polling;
  const bool may_park = is_idle && job.can_park();
  // A new command is either found by this `progress` or followed by a doorbell.
  if (may_park) job.set_asleep(true);
  const bool is_shared = active_.size() + parked_.size() > 1 && now < shared_until_;
  const bool worked = job.progress(is_shared ? TimeSlice::shared() : TimeSlice());
  if (worked || is_idle) active.parks_at = now + kSpin;
  if (worked) note_work(id, now);
  if (may_park && worked) job.set_asleep(false);
  if (may_park && !worked) parked_.insert(active_.extract(id));
  return worked;
}

ProxyJob* Worker::wake(JobId id) {
  if (const auto found = active_.find(id); found != active_.end()) return found->second.job.get();
  auto parked = parked_.extract(id);
  if (parked.empty()) return nullptr;
  ActiveJob& active = active_.insert(std::move(parked)).position->second;
  active.parks_at = Clock::now() + kSpin;
  active.job->set_asleep(false);
  return active.job.get();
}

bool Worker::answer_doorbells() {
  std::array<epoll_event, 64> rung;
  const int count = epoll_wait(doorbells_.get(), rung.data(), rung.size(), 0);
  for (int i = 0; i < count; ++i) {
    const std::uint64_t id = rung.at(i).data.u64;
    if (wake(JobId{id}) != nullptr) continue;
    if (const auto shared = endpoint_doorbells_.find(id); shared != endpoint_doorbells_.end())
      answer(*shared->second);
  }
  return count > 0;
}

void Worker::answer(const EndpointDoorbell& doorbell) {
  doorbell.answer([this](std::uint64_t session) { wake(JobId{session}); });
}

void Worker::note_work(JobId id, Clock::time_point now) {
  if (id != last_to_work_) shared_until_ = last_worked_ + kSharingMemory;
  last_to_work_ = id;
  last_worked_ = now;
}

void Worker::fail_users(const Link& broken) {
  const auto check = [&](JobId id, ProxyJob& job) {
    try {
      job.check_unaffected(broken);
    } catch (const Failure& failure) {
      if (job.is_quiet()) {
        job.set_held(true);
        listener_.on_link_broken(id, failure.what());
      } else {
        failed_jobs_.emplace_back(id, failure.what());
      }
    }
  };
  for (const auto& [id, active] : active_) check(id, *active.job);
  for (const auto& [id, active] : parked_) check(id, *active.job);
}

void Worker::sleep(Duration idle) {
  wakeups_ = {doorbells_.get(), mailbox_.descriptor()};
  const LinkTable::SleepPlan plan = link_table_.prepare_to_sleep(wakeups_);
  const bool polls =
      plan.polls || !draining_.empty() || stopping_ ||
      std::ranges::any_of(active_, [](const auto& entry) { return entry.second.job->needs_polling(); });
  Duration sleep_time = std::max(std::min(plan.until - Clock::now(), longest_sleep_), kShortestSleep);
  if (polls) sleep_time = std::min({sleep_time, std::max(idle / 8, kShortestSleep), poll_period_});
  if (sleep_on(wakeups_, sleep_time)) answer_doorbells();
}

}  // namespace farheap::daemon
