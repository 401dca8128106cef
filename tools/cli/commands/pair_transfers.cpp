#include "tools/cli/commands/pair_transfers.hpp"

#include <algorithm>
#include <cstring>
#include <random>

#include "common/differences.hpp"
#include "common/text.hpp"
#include "tools/terminal/progress_bar.hpp"

namespace farheap::cli {
namespace {

using Bytes = std::vector<char>;

constexpr int kGetsForEachPut = 20;

class TimeSamples {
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

/// Runs this rank's transfers. Its buffers are symmetric, so long transfers take the same path as a
/// program's.
class PairTester {
 public:
  PairTester(const Job& job, const Payload& payload)
      : job_(job),
        payload_(payload),
        outbox_(job.allocate<char>(payload.bytes, payload.memory)),
        inbox_(job.allocate<char>(payload.bytes, payload.memory)) {}

  /// Puts each pass into the target's inbox, and gets it back to compare.
  void time_puts(int target, PairResult& result) const {
    // This put is not timed: the daemons connect on first use, and the target's pages are committed when
    // first touched.
    job_.put(inbox_.data(), outbox_.data(), payload_.bytes, target);
    job_.quiet();
    TimeSamples puts;
    for (int pass = 1; pass <= payload_.count; ++pass) {
      const Bytes pattern = make_pattern(payload_.bytes, job_.rank(), target, pass);
      job_.put(outbox_.data(), pattern.data(), pattern.size(), job_.rank());
      job_.quiet();
      puts.time([&] {
        job_.put(inbox_.data(), outbox_.data(), payload_.bytes, target);
        job_.quiet();
      });
      result.wrong_bytes += count_differences(inbox_of(target, payload_.bytes), pattern);
    }
    result.bytes_per_second = static_cast<double>(payload_.bytes) / puts.median();
  }

  /// Repeatedly gets the first word that `time_puts` has left in the target's inbox.
  void time_gets(int target, PairResult& result) const {
    const Bytes expected =
        make_pattern(std::min<std::uint64_t>(payload_.bytes, 8), job_.rank(), target, payload_.count);
    TimeSamples gets;
    for (int i = 0; i < kGetsForEachPut * payload_.count; ++i) {
      Bytes word(expected.size());
      gets.time([&] { job_.get(word.data(), inbox_.data(), word.size(), target); });
      result.wrong_bytes += count_differences(word, expected);
    }
    result.latency_seconds = gets.median();
  }

  /// A put and a get with the same wrong address would agree with each other, so the target checks the data
  /// too.
  std::uint64_t wrong_bytes_from(int origin) const {
    return count_differences(inbox_of(job_.rank(), payload_.bytes),
                             make_pattern(payload_.bytes, origin, job_.rank(), payload_.count));
  }

 private:
  Bytes inbox_of(int rank, std::uint64_t bytes) const {
    Bytes contents(bytes);
    job_.get(contents.data(), inbox_.data(), bytes, rank);
    return contents;
  }

  const Job& job_;
  Payload payload_;
  Array<char> outbox_;
  Array<char> inbox_;
};

/// What one rank has measured about one peer.
struct PeerResult {
  PairResult sent;
  std::uint64_t wrong_bytes_received;
};

PairResults gather_results(const Job& job, const Array<PeerResult>& own) {
  const std::size_t ranks = own.size();
  std::vector<PeerResult> all(ranks * ranks);
  job.world().run(all_gather(all.data(), own.data(), ranks));
  PairResults by_pair(ranks, std::vector<PairResult>(ranks));
  for (std::size_t from = 0; from < ranks; ++from) {
    for (std::size_t to = 0; to < ranks; ++to) {
      by_pair[from][to] = all[from * ranks + to].sent;
      by_pair[from][to].wrong_bytes += all[to * ranks + from].wrong_bytes_received;
    }
  }
  return by_pair;
}

}  // namespace

std::vector<char> make_pattern(std::uint64_t bytes, int from, int to, int pass) {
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

/// In each round every rank sends to one rank and receives from one, so the time grows with the number of
/// ranks and not with the number of pairs.
PairResults measure_pairs(const Job& job, const Payload& payload, bool shows_progress) {
  const PairTester tester(job, payload);
  const auto peer_results = job.allocate<PeerResult>(job.size(), Memory::host);
  ProgressBar progress(job.size() - 1, shows_progress && job.rank() == 0);
  for (int distance = 1; distance < job.size(); ++distance) {
    const int target = (job.rank() + distance) % job.size();
    const int origin = (job.rank() + job.size() - distance) % job.size();
    progress.begin("to " + job.node_of(target));
    tester.time_puts(target, peer_results[target].sent);
    job.barrier();
    peer_results[origin].wrong_bytes_received = tester.wrong_bytes_from(origin);
    job.barrier();
    tester.time_gets(target, peer_results[target].sent);
    job.barrier();
  }
  return gather_results(job, peer_results);
}

}  // namespace farheap::cli
