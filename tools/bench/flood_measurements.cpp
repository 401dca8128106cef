// What one job can do to another's latency.
#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <thread>

#include "common/text.hpp"
#include "common/units.hpp"
#include "tools/bench/bench.hpp"

namespace farheap::bench {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr std::size_t kLeastSamples = 1000;

Row time_gets(const Setup& setup, const char* word, const std::string& caller) {
  std::vector<double> times;
  std::array<char, 8> copy{};
  for (double total = 0; total < setup.seconds || times.size() < kLeastSamples; total += times.back()) {
    const Clock::time_point start = Clock::now();
    setup.job.get(copy.data(), word, copy.size(), setup.peer);
    times.push_back(Seconds(Clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  Row row = setup.row("get", caller, copy.size());
  row.latency_seconds = times[times.size() / 2];
  row.p99_seconds = times[times.size() * 99 / 100];
  return row;
}

/// Keeps the ring full until `is_enough`, and returns the puts of a second.
double flood(const Job& job, const Array<char>& memory, int peer, const std::atomic<bool>& is_enough) {
  const Clock::time_point start = Clock::now();
  double puts = 0;
  do {
    job.put_nbi(memory.data(), memory.data(), memory.size(), peer);
    ++puts;
  } while (!is_enough);
  job.quiet();
  return puts / Seconds(Clock::now() - start).count();
}

/// A rank that spun in a barrier would take a core from those that are measured.
void sleep_until_signalled(const Job& job, const Counter& counter) {
  while (!job.wait(counter, 1, Duration())) std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

}  // namespace

void measure_beside_floods(const Setup& setup, const Sizes& sizes) {
  Job& job = setup.job;
  Job flooder = join();
  const auto word = job.allocate<char>(8, setup.memory);
  const Counter finished = job.counter(Memory::host);
  std::vector<Array<char>> targets;
  for (const std::uint64_t bytes : sizes) targets.push_back(flooder.allocate<char>(bytes, setup.memory));

  if (setup.is_root()) {
    setup.report.add(time_gets(setup, word.data(), "host, alone"));
    for (const Array<char>& target : targets) {
      std::atomic<bool> is_enough = false;
      std::future<double> rate =
          std::async(std::launch::async, [&] { return flood(flooder, target, setup.peer, is_enough); });
      setup.report.add(time_gets(setup, word.data(), "host, beside " + format_size(target.size())));
      is_enough = true;
      Row puts = setup.row("put", "that flood", target.size());
      puts.per_second = rate.get();
      setup.report.add(puts);
    }
    for (int rank = 0; rank < job.size(); ++rank) job.signal(finished, rank);
  }
  sleep_until_signalled(job, finished);
  flooder.leave();
  job.barrier();
}

}  // namespace farheap::bench
