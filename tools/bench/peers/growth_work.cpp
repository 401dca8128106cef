// What ranks, jobs and regions cost the daemons, and what an idle daemon costs. Each of the two processes
// stands for its node, and the figures are of the first node's daemon. WORK is `idle`, or `ranks=N`, `jobs=N`
// or `regions=N`.
#include <sys/wait.h>

#include <array>
#include <fstream>

#include "common/environment.hpp"
#include "common/packet_socket.hpp"
#include "farheap/endpoint.hpp"
#include "pair.hpp"

namespace peers {
namespace {

using namespace farheap;

class Daemon {
 public:
  Daemon() {
    const Descriptor socket = create_packet_socket();
    require(connect_packet_socket(socket, variable("FARHEAP_SOCKET").value_or("")) == 0, "find the daemon");
    id_ = peer_pid(socket);
  }

  double busy_seconds() const {
    clockid_t clock = 0;
    timespec time{};
    require(clock_getcpuclockid(id_, &clock) == 0 && clock_gettime(clock, &time) == 0,
            "read the daemon's clock");
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
  }

  double resident_mebibytes() const {
    double size = 0;
    double pages = 0;
    require(!!(std::ifstream(cat("/proc/", id_, "/statm")) >> size >> pages), "read the daemon's size");
    return pages * getpagesize() / kMiB;
  }

  /// The percentage of a core that it uses while its clients do nothing.
  double resting_load(double seconds) const {
    usleep(100'000);
    const double before = busy_seconds();
    const double passed = seconds_of([&] { usleep(static_cast<useconds_t>(seconds * 1e6)); });
    return 100 * (busy_seconds() - before) / passed;
  }

 private:
  pid_t id_ = 0;
};

/// A job in which each rank has put a word to the next and to the one across, and checked its own.
struct Member {
  Member(const std::string& name, int rank, int size)
      : job(join({.name = name, .rank = rank, .size = size})), words(job.allocate<int>(2, Memory::host)) {
    const int across = (rank + size / 2) % size;
    job.put(&words[0], &rank, 1, (rank + 1) % size);
    job.put(&words[1], &rank, 1, across);
    job.barrier();
    require(words[0] == (rank + size - 1) % size && words[1] == across, "find the right words in " + name);
  }

  double time_far_get(const Trial& trial) const {
    int word = -1;
    const double seconds = trial.median([&] { return seconds_of([&] { job.get(&word, &words[1], 1, 1); }); });
    require(word == 0, "get the right word");
    return seconds;
  }

  Job job;
  Array<int> words;
};

/// Half of a job's ranks, as children, which stay in it for as long as this does.
class Ranks {
 public:
  Ranks(int first, int size) {
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets_.data()) == 0, "create a socket");
    for (int rank = first; rank < first + size / 2; ++rank) {
      const pid_t child = fork();
      require(child >= 0, "fork");
      if (child == 0) be_rank(rank, size);
    }
    close(sockets_[1]);
    for (int ready = 0; ready < size / 2; ++ready) require(receive(sockets_[0]), "start the ranks");
  }
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  ~Ranks() {
    close(sockets_[0]);
    for (int status = 0; wait(&status) > 0;) require(status == 0, "end the ranks");
  }

 private:
  static bool receive(int socket) {
    char byte = 0;
    return read(socket, &byte, 1) == 1;
  }

  [[noreturn]] void be_rank(int rank, int size) const {
    close(sockets_[0]);
    Member member("many", rank, size);
    require(write(sockets_[1], "", 1) == 1 && !receive(sockets_[1]), "wait for the end");
    member.job.leave();
    std::_Exit(0);
  }

  std::array<int, 2> sockets_{};
};

/// The first node makes them, and the second opens and reads each.
std::vector<Region> share_regions(const Pair& pair, int count) {
  const Endpoint endpoint = attach();
  std::vector<Region> regions;
  for (int number = 0; number < count; ++number) {
    const std::string name = cat("region-", number);
    if (pair.leads()) {
      const Region& region = regions.emplace_back(endpoint.create(name, 4096, Memory::host));
      *region.data<int>() = number + 1;
      region.publish();
    }
    pair.meet();
    if (pair.leads()) continue;
    int word = 0;
    regions.emplace_back(endpoint.open(name, std::chrono::seconds(10))).get(&word, 0, 1);
    require(word == number + 1, "find the right word in " + name);
  }
  return regions;
}

/// Reports what it takes to `make` something, and to keep it.
template <class Make>
void measure_load(const Trial& trial, const Pair& pair, Make make) {
  const Daemon daemon;
  const double resident = daemon.resident_mebibytes();
  const double busy = daemon.busy_seconds();
  const auto start = std::chrono::steady_clock::now();
  const auto load = make();
  pair.meet();
  if (pair.leads()) {
    report("time",
           std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count(), "ms");
    report("daemon's time", 1e3 * (daemon.busy_seconds() - busy), "ms");
    report("daemon's memory", daemon.resident_mebibytes() - resident, "MiB");
    report("daemon at rest", daemon.resting_load(4 * trial.seconds()), "%");
  }
  pair.meet();
  const Member bystander("bystander", pair.rank(), 2);
  if (pair.leads()) report_time("another job's get", bystander.time_far_get(trial));
  pair.meet();
}

void run(const Trial& trial) {
  const Pair pair(trial);
  const std::string& work = trial.first_work();
  const int count = static_cast<int>(std::strtol(work.c_str() + work.find('=') + 1, nullptr, 10));
  // The first job loads the transport and connects the daemons, which is no part of any load.
  Member("first", pair.rank(), 2).job.leave();
  pair.meet();

  if (work.starts_with("ranks=")) {
    measure_load(trial, pair, [&] { return Ranks(pair.rank() * count / 2, count); });
  } else if (work.starts_with("jobs=")) {
    measure_load(trial, pair, [&] {
      std::vector<Member> jobs;
      jobs.reserve(count);
      for (int number = 0; number < count; ++number) jobs.emplace_back(cat("job-", number), pair.rank(), 2);
      return jobs;
    });
  } else if (work.starts_with("regions=")) {
    measure_load(trial, pair, [&] { return share_regions(pair, count); });
  } else if (pair.leads()) {
    report("load", Daemon().resting_load(10 * trial.seconds()), "%");
    report("memory", Daemon().resident_mebibytes(), "MiB");
  }
  pair.meet();
}

}  // namespace
}  // namespace peers

int main(int argc, char** argv) { peers::run_trial(argc, argv, peers::run); }
