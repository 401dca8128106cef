// What the programs of the comparison share: their arguments, their clock and the form of their output.
//
//   PROGRAM SOCKET SECONDS WORK...
//
// SOCKET is the path of a socket for group.hpp, and SECONDS is about how long each figure takes. Rank 0
// prints a figure as its name, its value and its unit between tabs, once the data that it moved has been
// checked.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>
#include <string_view>
#include <vector>

namespace peers {

constexpr std::size_t kMiB = std::size_t{1} << 20U;

/// It ends the process at once, since a peer's handlers of exit may wait for the other rank.
inline void require(bool condition, std::string_view action) {
  if (condition) return;
  static_cast<void>(std::fprintf(stderr, "cannot %.*s\n", static_cast<int>(action.size()), action.data()));
  std::_Exit(1);
}

template <class Work>
double seconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline void report(const std::string& name, double value, const char* unit) {
  std::printf("%s\t%.6g\t%s\n", name.c_str(), value, unit);
  require(std::fflush(stdout) == 0, "print a figure");
}

inline void report_time(const std::string& name, double seconds) { report(name, seconds * 1e6, "us"); }

inline void report_rate(const std::string& name, std::size_t count, double seconds) {
  report(name, static_cast<double>(count) / seconds / 1e6, "M/s");
}

inline void report_bandwidth(const std::string& name, std::size_t bytes, double seconds) {
  report(name, static_cast<double>(bytes) / seconds / 1e9, "GB/s");
}

/// Scattered puts go to word `index * kStride` modulo a power of two. It is odd, so no two meet.
constexpr std::uint64_t kStride = 0x9E3779B97F4A7C15;

class Trial {
 public:
  Trial(int argc, char** argv) : arguments_(argv, argv + argc) {
    require(argc > 3, "start without the arguments SOCKET SECONDS WORK...");
    seconds_ = std::strtod(argv[2], nullptr);
  }

  const std::string& socket_path() const { return arguments_[1]; }
  double seconds() const { return seconds_; }
  const std::string& first_work() const { return arguments_[3]; }
  bool wants(const char* work) const {
    return std::count(arguments_.begin() + 3, arguments_.end(), work) > 0;
  }

  /// The median of what `sample` returns, which is seconds, after one call that warms up. Ranks that must
  /// take equally many samples pass `agree`, which turns this rank's wish for another into the common
  /// decision.
  template <class Sample, class Agree>
  double median(Sample sample, Agree agree) const {
    sample();
    std::vector<double> samples;
    for (double total = 0; agree(total < seconds_ || samples.size() < 3); total += samples.back())
      samples.push_back(sample());
    std::sort(samples.begin(), samples.end());
    return samples[samples.size() / 2];
  }
  template <class Sample>
  double median(Sample sample) const {
    return median(sample, [](bool wish) { return wish; });
  }

 private:
  std::vector<std::string> arguments_;
  double seconds_ = 0;
};

inline void run_trial(int argc, char** argv, void (*run)(const Trial&)) {
  try {
    run(Trial(argc, argv));
  } catch (const std::exception& failure) {
    require(false, std::string("go on: ") + failure.what());
  }
}

}  // namespace peers
