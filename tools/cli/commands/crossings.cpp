#include "tools/cli/commands/crossings.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include "common/text.hpp"
#include "tools/terminal/progress_bar.hpp"

namespace farheap::cli {
namespace {

using Bytes = std::vector<char>;

constexpr int kGetsForEachPut = 20;

/// Differs by origin, target, pass and position, so data that is stale or has strayed is wrong too.
Bytes make_pattern(std::uint64_t bytes, int from, int to, int pass) {
  std::seed_seq seed{from, to, pass};
  std::mt19937_64 words(seed);
  Bytes pattern(round_up(bytes, 8));
  for (std::size_t at = 0; at < pattern.size(); at += 8) {
    const std::uint64_t word = words();
    std::memcpy(&pattern[at], &word, sizeof word);
  }
  pattern.resize(bytes);
  return pattern;
}

/// Over the length of `found`.
std::uint64_t count_wrong(const Bytes& found, const Bytes& expected) {
  if (std::memcmp(found.data(), expected.data(), found.size()) == 0) return 0;
  return std::transform_reduce(found.begin(), found.end(), expected.begin(), std::uint64_t{0}, std::plus(),
                               std::not_equal_to());
}

class Stopwatch {
 public:
  void time(const auto& action) {
    const Clock::time_point start = Clock::now();
    action();
    seconds_.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  double median() {
    std::ranges::sort(seconds_);
    return seconds_[seconds_.size() / 2];
  }

 private:
  std::vector<double> seconds_;
};

/// This rank's part. Its buffers are in the heap, so long transfers take the way that a program's would.
class Ferry {
 public:
  Ferry(const Job& job, const Cargo& cargo)
      : job_(job),
        cargo_(cargo),
        outbox_(job.allocate<char>(cargo.bytes, cargo.memory)),
        inbox_(job.allocate<char>(cargo.bytes, cargo.memory)) {}

  /// Puts each pass into the target's inbox, and gets it back to compare.
  void send(int target, Crossing& crossing) const {
    // The daemons connect on first need, and the target's memory comes when it is first touched.
    job_.put(inbox_.data(), outbox_.data(), cargo_.bytes, target);
    job_.quiet();
    Stopwatch puts;
    for (int pass = 1; pass <= cargo_.count; ++pass) {
      const Bytes pattern = make_pattern(cargo_.bytes, job_.rank(), target, pass);
      job_.put(outbox_.data(), pattern.data(), pattern.size(), job_.rank());
      job_.quiet();
      puts.time([&] {
        job_.put(inbox_.data(), outbox_.data(), cargo_.bytes, target);
        job_.quiet();
      });
      crossing.wrong_bytes += count_wrong(inbox_of(target, cargo_.bytes), pattern);
    }
    crossing.bytes_per_second = static_cast<double>(cargo_.bytes) / puts.median();
  }

  /// Reads the first word of what `send` has left there.
  void probe(int target, Crossing& crossing) const {
    const Bytes expected =
        make_pattern(std::min<std::uint64_t>(cargo_.bytes, 8), job_.rank(), target, cargo_.count);
    Stopwatch gets;
    for (int i = 0; i < kGetsForEachPut * cargo_.count; ++i) {
      Bytes word(expected.size());
      gets.time([&] { job_.get(word.data(), inbox_.data(), word.size(), target); });
      crossing.wrong_bytes += count_wrong(word, expected);
    }
    crossing.latency_seconds = gets.median();
  }

  /// A put and a get that went astray in the same way would agree, so the target looks too.
  std::uint64_t wrong_bytes_from(int origin) const {
    return count_wrong(inbox_of(job_.rank(), cargo_.bytes),
                       make_pattern(cargo_.bytes, origin, job_.rank(), cargo_.count));
  }

 private:
  Bytes inbox_of(int rank, std::uint64_t bytes) const {
    Bytes contents(bytes);
    job_.get(contents.data(), inbox_.data(), bytes, rank);
    return contents;
  }

  const Job& job_;
  Cargo cargo_;
  Array<char> outbox_;
  Array<char> inbox_;
};

/// What one rank has found out about another.
struct Testimony {
  Crossing sent;
  std::uint64_t wrong_bytes_received;
};

Crossings share(const Job& job, const Array<Testimony>& own) {
  const std::size_t ranks = own.size();
  std::vector<Testimony> all(ranks * ranks);
  job.world().run(all_gather(all.data(), own.data(), ranks));
  Crossings crossings(ranks, std::vector<Crossing>(ranks));
  for (std::size_t from = 0; from < ranks; ++from) {
    for (std::size_t to = 0; to < ranks; ++to) {
      crossings[from][to] = all[from * ranks + to].sent;
      crossings[from][to].wrong_bytes += all[to * ranks + from].wrong_bytes_received;
    }
  }
  return crossings;
}

}  // namespace

/// In each round every rank sends to one and receives from one, so the time grows with the ranks and not
/// with their pairs.
Crossings cross(const Job& job, const Cargo& cargo, bool shows_progress) {
  const Ferry ferry(job, cargo);
  const auto testimonies = job.allocate<Testimony>(job.size(), Memory::host);
  ProgressBar progress(job.size() - 1, shows_progress && job.rank() == 0);
  for (int distance = 1; distance < job.size(); ++distance) {
    const int target = (job.rank() + distance) % job.size();
    const int origin = (job.rank() + job.size() - distance) % job.size();
    progress.begin("to " + job.node_of(target));
    ferry.send(target, testimonies[target].sent);
    job.barrier();
    testimonies[origin].wrong_bytes_received = ferry.wrong_bytes_from(origin);
    job.barrier();
    ferry.probe(target, testimonies[target].sent);
    job.barrier();
  }
  return share(job, testimonies);
}

}  // namespace farheap::cli
