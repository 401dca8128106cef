#include "daemon/proxy/worker.hpp"

#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

#include <algorithm>

namespace farheap::daemon {

using namespace std::chrono_literals;

namespace {

/// How long an adaptive worker stays awake after its last work.
constexpr Duration kSpin = 1ms;
constexpr Duration kShortestNap = 10us;

}  // namespace

Worker::Worker(const Settings& settings, BufferPool& pool, Incarnation self,
               const TransportFactory& open_transport, OnFailure on_failure)
    : progress_(settings.progress),
      poll_period_(settings.poll_period),
      on_failure_(std::move(on_failure)),
      doorbells_(Descriptor::checked(epoll_create1(EPOLL_CLOEXEC), "create a set of doorbells")),
      pool_(pool),
      switchboard_(self, open(settings, open_transport)),
      thread_([this] { run(); }) {}

Worker::~Worker() {
  mailbox_.post([this] {
    while (!jobs_.empty()) drop(jobs_.begin()->first);
    stopping_ = true;
  });
  thread_.join();
}

std::unique_ptr<Transport> Worker::open(const Settings& settings, const TransportFactory& open_transport) {
  if (!open_transport) return nullptr;
  std::unique_ptr<Transport> transport = open_transport(settings.interface, pool_);
  transport_name_ = transport->name();
  transport_address_ = transport->address();
  return transport;
}

template <class Action>
void Worker::guard(JobId id, Action action) {
  try {
    action();
  } catch (const Failure& failure) {
    drop(id);
    on_failure_(id, failure.what());
  }
}

void Worker::add_job(JobLayout layout) {
  mailbox_.post([this, layout = std::move(layout)] {
    jobs_[layout.id] = std::make_unique<ProxyJob>(layout, pool_, switchboard_);
  });
}

void Worker::add_ring(JobId id, Rank rank, Producer producer, std::shared_ptr<SharedRing> ring) {
  change_job(id, [this, rank, producer, ring = std::move(ring)](ProxyJob& job) {
    job.add_ring(rank, producer, ring);
    epoll_event edges{.events = EPOLLIN | EPOLLET};
    if (ring->doorbell && epoll_ctl(doorbells_.get(), EPOLL_CTL_ADD, ring->doorbell.get(), &edges) != 0) {
      throw_errno("watch a doorbell");
    }
  });
}

void Worker::change_job(JobId id, std::function<void(ProxyJob&)> change) {
  mailbox_.post([this, id, change = std::move(change)] {
    if (const auto job = jobs_.find(id); job != jobs_.end()) guard(id, [&] { change(*job->second); });
  });
}

void Worker::remove_job(JobId id) {
  mailbox_.post([this, id] { drop(id); });
}

void Worker::drop(JobId id) {
  auto entry = jobs_.extract(id);
  if (entry.empty()) return;
  // Closing is not enough to leave the set, because the client has the doorbell open too.
  for (const int doorbell : entry.mapped()->doorbells())
    epoll_ctl(doorbells_.get(), EPOLL_CTL_DEL, doorbell, nullptr);
  draining_.push_back(std::move(entry.mapped()));
}

void Worker::run() {
  pthread_setname_np(pthread_self(), "farheap-proxy");
  prctl(PR_SET_TIMERSLACK, 1000);
  Clock::time_point last_work = Clock::now();
  bool worked = false;
  while (!stopping_ || !draining_.empty()) {
    if (round()) {
      worked = true;
      continue;
    }
    const Clock::time_point now = Clock::now();
    if (std::exchange(worked, false)) last_work = now;
    if (progress_ == Progress::polling || (progress_ == Progress::adaptive && now - last_work < kSpin)) {
      sched_yield();  // lets ranks run where there are fewer cores than threads
    } else {
      for (const auto& [id, job] : jobs_) job->set_asleep(true);
      worked = round();
      if (!worked) sleep(now - last_work);
      for (const auto& [id, job] : jobs_) job->set_asleep(false);
    }
  }
}

bool Worker::round() {
  bool worked = mailbox_.run();
  worked |= switchboard_.progress(arrivals_);
  for (Buffer& frame : arrivals_) deliver(std::move(frame));
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    const auto job = next++;  // a failure erases it
    guard(job->first, [&] { worked |= job->second->progress(); });
  }
  fail_broken_links();
  std::erase_if(draining_, [](const auto& job) { return job->drain(); });
  return worked;
}

/// Drops what is not for a job of this daemon: it is left over from one that ended, or comes from a stranger.
void Worker::deliver(Buffer frame) {
  if (frame.size() < sizeof(frame::Header)) return;
  const auto header = load<frame::Header>(frame.data());
  if (header.version != frame::kVersion || header.receiver != switchboard_.self()) return;
  if (const auto job = jobs_.find(header.job); job != jobs_.end()) {
    guard(header.job, [&] { job->second->receive(header, std::move(frame)); });
  }
}

void Worker::fail_broken_links() {
  while (const auto breakage = switchboard_.take_breakage()) {
    for (auto next = jobs_.begin(); next != jobs_.end();) {
      const auto job = next++;
      const Route* node = job->second->find_node(breakage->node);
      if (node == nullptr) continue;
      guard(job->first, [&] {
        throw Failure(Code::unavailable, "the connection to node ", node->name, " broke: ", breakage->cause);
      });
    }
  }
}

void Worker::sleep(Duration idle) {
  const std::optional<int> network = switchboard_.prepare_to_sleep();
  const bool polls =
      !network || !draining_.empty() || stopping_ ||
      std::any_of(jobs_.begin(), jobs_.end(), [](const auto& job) { return job.second->needs_polling(); });
  const Duration nap = std::min(std::max(idle / 8, kShortestNap), poll_period_);
  const timespec limit{.tv_sec = nap / 1s, .tv_nsec = (nap % 1s).count()};

  std::array<pollfd, 3> sources{{{.fd = doorbells_.get(), .events = POLLIN},
                                 {.fd = mailbox_.descriptor(), .events = POLLIN},
                                 {.fd = network.value_or(-1), .events = POLLIN}}};
  ppoll(sources.data(), sources.size(), polls ? &limit : nullptr, nullptr);
  if (sources[0].revents != 0) {
    std::array<epoll_event, 64> rung{};
    epoll_wait(doorbells_.get(), rung.data(), rung.size(), 0);
  }
}

}  // namespace farheap::daemon
