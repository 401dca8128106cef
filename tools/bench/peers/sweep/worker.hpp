// The loop of every worker of the sweep, which times each shape of a file and checks its data.
//
// A worker is a trial whose WORK is that file. Rank 0 reports "ready" once the ranks have started, and then
// each shape's time under the number of its line, from 0. The first shape that fails ends the worker.
#pragma once

#include <unistd.h>

#include <csignal>

#include "model.hpp"

namespace peers {

/// Ends the process if `seconds` pass before the next call.
inline void set_time_limit(double seconds) {
  static_cast<void>(std::signal(SIGALRM, [](int) {
    constexpr std::string_view kMessage = "cannot finish within the time limit\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
    _exit(1);
  }));
  alarm(static_cast<unsigned>(seconds));
}

/// Reports each shape's time once every rank has returned from `measure(shape)`, which checks the rank's data
/// and returns the seconds.
template <class Ranks, class Shapes, class Measure>
void report_shapes(const Trial& trial, const Ranks& group, const Shapes& shapes, Measure measure) {
  group.meet();
  if (group.leads()) report("ready", static_cast<double>(shapes.size()), "shapes");
  for (std::size_t line = 0; line < shapes.size(); ++line) {
    set_time_limit(10 + 10 * trial.seconds());
    const double seconds = measure(shapes[line]);
    group.meet();
    if (group.leads()) report_time(std::to_string(line), seconds);
  }
  set_time_limit(60);
}

/// Returns the median seconds of a run of `shape` on rank 0, and the number of runs on every rank.
template <class Backend>
std::pair<double, std::uint64_t> time_shape(const Trial& trial, Backend& backend, const Shape& shape) {
  const auto& group = backend.group();
  std::uint64_t runs = 0;
  const auto sample = [&] {
    ++runs;
    return shape.is_made_by(group.rank()) ? backend.time(shape, runs) : 0.0;
  };
  double seconds = 0;
  if (!shape.is_one_sided()) {
    seconds = trial.median(sample, [&](bool wish) { return group.of_leader(wish); });
  } else if (group.leads()) {
    seconds = trial.median(sample);
  }
  return {seconds, group.of_leader(runs)};
}

/// A `Backend` is made from the trial and the size of its two buffers, the source and the target. It has:
///
///   group()              the ranks, with the methods of `Group`
///   write_source(data)   fills the whole source buffer
///   prepare(shape)       zeroes the shape's extent of the target buffer, and does what is not to be timed
///   time(shape, run)     makes this rank's calls, waits until they have taken effect, and returns the
///   seconds read_target(bytes)   returns the start of the target buffer, in host memory
template <class Backend>
void run_shapes(const Trial& trial) {
  set_time_limit(60);
  const std::vector<Shape> shapes = read_shapes(trial);
  std::size_t extent = 0;
  for (const Shape& shape : shapes) extent = std::max(extent, shape.extent());
  Backend backend(trial, extent);
  const auto& group = backend.group();
  Model model(group.rank(), group.size(), extent);
  backend.write_source(model.source_of(group.rank()));
  report_shapes(trial, group, shapes, [&](const Shape& shape) {
    backend.prepare(shape);
    group.meet();
    const auto [seconds, runs] = time_shape(trial, backend, shape);
    const std::vector<char>& expected = model.target_after(shape, runs);
    require(std::memcmp(backend.read_target(expected.size()), expected.data(), expected.size()) == 0,
            "find the right data on rank " + std::to_string(group.rank()));
    return seconds;
  });
}

}  // namespace peers
