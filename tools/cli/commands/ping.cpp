#include "tools/cli/commands/ping.hpp"

#include <iostream>
#include <set>

#include "common/failure.hpp"
#include "tools/terminal/exit_codes.hpp"
#include "tools/terminal/figures.hpp"
#include "tools/terminal/table.hpp"

namespace farheap::cli {
namespace {

struct Pair {
  std::size_t from;
  std::size_t to;
  PairResult result;
};

struct Results {
  Payload payload;
  std::vector<std::string> nodes;  // by rank
  std::vector<Pair> pairs;

  bool is_intact() const {
    return std::ranges::all_of(pairs, [](const Pair& pair) { return pair.result.wrong_bytes == 0; });
  }
  /// A launcher can put several ranks on a node.
  std::string label(std::size_t rank) const {
    return std::ranges::count(nodes, nodes[rank]) > 1 ? cat(nodes[rank], '/', rank) : nodes[rank];
  }
};

struct Quantity {
  double PairResult::*value;
  std::string (*format)(double);
  bool more_is_better;
};

/// The columns of a large matrix have numbers, which its rows explain. A figure stands out if it is twice as
/// bad as the median.
std::string format_matrix(const Results& results, const Quantity& quantity) {
  constexpr std::size_t kMostNamedColumns = 6;
  const std::size_t ranks = results.nodes.size();
  const bool is_numbered = ranks > kMostNamedColumns;
  std::vector<Row> rows{{"FROM \\ TO"}};
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    rows.front().push_back(figures(is_numbered ? cat(rank) : results.label(rank)));
    rows.emplace_back(ranks + 1, "").front() = (is_numbered ? cat(rank, ' ') : "") + results.label(rank);
  }
  rows.front() = headings(rows.front());

  std::multiset<double> values;
  for (const Pair& pair : results.pairs) values.insert(pair.result.*quantity.value);
  const double median = *std::next(values.begin(), std::ssize(values) / 2);
  for (const auto& [from, to, result] : results.pairs) {
    const double value = result.*quantity.value;
    const bool is_poor = quantity.more_is_better ? 2 * value < median : value > 2 * median;
    rows[from + 1][to + 1] = result.wrong_bytes > 0
                                 ? Cell("DAMAGED", Style::bad)
                                 : Cell(quantity.format(value), is_poor ? Style::warning : Style::plain);
  }
  return format_table(rows);
}

std::string summary_of(const Results& results) {
  if (results.is_intact()) {
    const std::uint64_t moved = 2 * results.payload.bytes * results.payload.count * results.pairs.size();
    return cat(paint(Style::good, "All data arrived intact"), ": ", format_size(moved), " of ",
               results.payload.memory == Memory::gpu ? "GPU" : "host", " memory, put and got back.\n");
  }
  std::string text;
  for (const auto& [from, to, result] : results.pairs) {
    if (result.wrong_bytes == 0) continue;
    text +=
        paint(Style::bad, printable(cat(counted(result.wrong_bytes, "byte"), " from ", results.label(from),
                                        " to ", results.label(to), " arrived wrong."))) +
        '\n';
  }
  return text + "If all nodes ran the same command, run no job on these until you have found the cause.\n";
}

std::string results_as_text(const Results& results) {
  return cat("Latency: the round trip of a small get\n",
             format_matrix(results, {&PairResult::latency_seconds, format_latency, false}),
             "\nBandwidth: puts of ", format_size(results.payload.bytes),
             ", with all nodes sending at once\n",
             format_matrix(results, {&PairResult::bytes_per_second, format_bandwidth, true}), '\n',
             summary_of(results));
}

std::string results_as_json(const Results& results) {
  Json pairs = Json::array();
  for (const auto& [from, to, result] : results.pairs) {
    pairs.push_back({{"from", from},
                     {"to", to},
                     {"latency_us", result.latency_seconds * 1e6},
                     {"gigabytes_per_second", result.bytes_per_second / 1e9},
                     {"wrong_bytes", result.wrong_bytes}});
  }
  return format_json({{"nodes", results.nodes},
                      {"memory", results.payload.memory == Memory::gpu ? "gpu" : "host"},
                      {"bytes", results.payload.bytes},
                      {"pairs", pairs}});
}

}  // namespace

int ping(const Payload& payload, bool json, bool all_print) {
  Job job = join();
  if (job.size() < 2)
    throw Failure(Code::invalid_argument, "ping takes two ranks or more; start one on each node");
  const PairResults by_pair = measure_pairs(job, payload, true);
  Results results{payload};
  for (std::size_t from = 0; from < by_pair.size(); ++from) {
    results.nodes.push_back(job.node_of(static_cast<int>(from)));
    for (std::size_t to = 0; to < by_pair.size(); ++to) {
      if (to != from) results.pairs.push_back({from, to, by_pair[from][to]});
    }
  }
  if (all_print || job.rank() == 0)
    std::cout << (json ? results_as_json(results) : results_as_text(results)) << std::flush;
  job.barrier();  // a launcher ends all ranks once one has failed, and rank 0 may still be printing
  job.leave();
  return results.is_intact() ? kSucceeded : kFailed;
}

}  // namespace farheap::cli
