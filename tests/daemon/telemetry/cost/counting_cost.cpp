// The proxy's path for one kind of put, driven by one thread, so that its instructions can be counted and
// come out the same each time. measure-cost builds and runs it.
//
// Two workers' parts stand for two nodes, joined by libfabric over TCP on loopback.
#include <valgrind/callgrind.h>

#include <algorithm>
#include <iostream>

#include "daemon/proxy/proxy_job.hpp"
#include "farheap/impl/rma/ring_writer.hpp"
#include "transports/factory/open_transport.hpp"

namespace farheap::daemon {
namespace {

constexpr std::uint64_t kHeapBytes = 2 * kMiB;

struct Side {
  explicit Side(std::uint64_t number)
      : id{Incarnation{number + 1}, 0},
        transport(open_transport({Library::libfabric, "", Medium::tcp, "lo", 0, "127.0.0.1"}, pool)),
        link_table(id, pool, 1, std::chrono::hours(1), [](const Link&) { std::abort(); }) {
    link_table.set_local_nic(0, {transport.get(), transport->address(), true});
  }

  WorkerAddress address() const { return {"node", id, {{"lo", "loopback", transport->address(), true}}}; }

  void start_job(std::vector<WorkerAddress> workers, std::uint32_t own) {
    const JobStats stats{std::make_shared<WorkerStats>(1), {2, std::make_shared<ByteCounts<Counter64>>()}};
    const std::vector<RankDesc> ranks{{Rank{own}, {{0}}, std::make_shared<Traffic>(2, 1)}};
    job.emplace(JobLayout{JobId{1}, std::move(workers), own, {0, 1}, stats}, ranks, pool, link_table);
    job->install_rank(Rank{own},
                      {.host_heap = {std::make_shared<Chunk>(0, kHeapBytes, nullptr)}, .host_ring = ring});
  }

  void turn() {
    link_table.progress(frames, Clock::now());
    for (Incoming& incoming : frames) {
      const auto header = load<frame::Header>(incoming.frame.data());
      job->receive(header, std::move(incoming));
    }
    job->progress();
  }

  WorkerId id;
  BufferPool pool{frame::kMaxBytes, 1};
  std::unique_ptr<Transport> transport;
  LinkTable link_table;
  std::shared_ptr<SharedRing> ring = std::make_shared<SharedRing>(Producer::host);
  std::optional<ProxyJob> job;
  std::vector<Incoming> frames;
};

/// Returns the nanoseconds for each put in the burst that is faster than nine in ten.
double put(std::uint64_t bytes, std::uint64_t burst, std::uint64_t count) {
  Side origin(0);
  Side target(1);
  origin.start_job({origin.address(), target.address()}, 0);
  target.start_job({origin.address(), target.address()}, 1);
  impl::Command command{.opcode = impl::Opcode::put, .rank = Rank{1}, .remote = {impl::Region::host_heap, 0}};
  command.bytes = bytes;
  if (bytes > 8) {
    command.payload_mode = impl::PayloadMode::region;
    command.local_region = impl::Region::host_heap;
  }

  impl::Ring& ring = origin.ring->ring();
  Ticket ticket = 0;
  const auto publish_burst = [&] {
    for (const Ticket end = ticket + burst; ticket < end; ++ticket) {
      const impl::Slot slot = impl::pack(command, impl::Ring::mark(ticket));
      impl::store_slot(&ring.slots[impl::Ring::index(ticket)], slot, true);
    }
  };
  const auto complete_burst = [&] {
    while (ring.completed < ticket) {
      origin.turn();
      target.turn();
    }
  };
  publish_burst();
  complete_burst();  // which connects

  std::vector<Duration> times;
  times.reserve(count / burst);
  while (times.size() < count / burst) {
    publish_burst();
    const Clock::time_point start = Clock::now();
    CALLGRIND_TOGGLE_COLLECT;
    complete_burst();
    CALLGRIND_TOGGLE_COLLECT;
    times.push_back(Clock::now() - start);
  }
  std::ranges::sort(times);
  return static_cast<double>(times[times.size() / 10].count()) / static_cast<double>(burst);
}

}  // namespace
}  // namespace farheap::daemon

/// The arguments are the bytes of a put, how many are in the ring at once, and how many to make.
int main(int argc, char** argv) {
  if (argc != 4) return 2;
  alarm(60);  // rather than spin for ever
  std::cout << farheap::daemon::put(std::stoull(argv[1]), std::stoull(argv[2]), std::stoull(argv[3])) << '\n';
}
