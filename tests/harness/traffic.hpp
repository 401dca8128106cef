// Checked traffic, and what the diagnostics say about it.
#pragma once

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/harness/cluster.hpp"
#include "tests/harness/programs.hpp"

namespace farheap::testing {

using Json = nlohmann::json;

/// Names each parameter of a suite after its value.
inline std::string own_name(const ::testing::TestParamInfo<std::string>& test) { return test.param; }

/// The output of a `farheap` command with --json.
inline Json ask(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "farheap");
  arguments.emplace_back("--json");
  const Outcome outcome = run_program(arguments);
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  return Json::parse(outcome.out);
}

/// The output of `farheap status`, as the first node gives it.
inline Json status_of(const Cluster& cluster) { return ask({"status", "--socket", cluster.socket(0)}); }

/// The output of `farheap explain` for the job "test".
inline Json explain(const Cluster& cluster, int node = 0) {
  return ask({"explain", "test", "--socket", cluster.socket(node)});
}

/// The bytes that one rank in the output of `explain` has sent, by NIC.
inline std::map<std::string, std::uint64_t> sent_by(const Json& rank) {
  std::map<std::string, std::uint64_t> sent;
  for (const Json& link : rank["links"]) sent[link["nic"]] = link["sent_bytes"];
  return sent;
}

/// Each rank puts `bytes` of its heap to the next and gets them back.
class Ring {
 public:
  Ring(Job& job, std::size_t bytes)
      : job_(job), count_(bytes / 8), heap_(job.allocate<std::uint64_t>(3 * count_, Memory::host)) {}

  /// Every rank calls this to make one round, in which it checks what it sent and received.
  void go_round() {
    std::uint64_t* const source = heap_.data();
    std::uint64_t* const inbox = source + count_;
    std::uint64_t* const echo = inbox + count_;
    const int next = (job_.rank() + 1) % job_.size();
    ++round_;
    for (std::size_t i = 0; i < count_; ++i) source[i] = i << 24U | round_ << 8U | job_.rank();
    job_.put(inbox, source, count_, next);
    job_.quiet();
    job_.get(echo, inbox, count_, next);
    EXPECT_TRUE(std::equal(source, inbox, echo));
    job_.barrier();
    EXPECT_EQ(echo[-1], (count_ - 1) << 24U | round_ << 8U | (job_.rank() + job_.size() - 1) % job_.size());
    job_.barrier();
  }

  /// Makes the file `going` after the first round, and goes on until any rank finds the file `stop`.
  void go_round_until(const std::string& going, const std::string& stop) {
    const auto stops = job_.allocate<int>(1, Memory::host);
    while (stops[0] == 0) {
      go_round();
      stops[0] = std::filesystem::exists(stop) ? 1 : 0;
      job_.world().run(all_reduce(stops.data(), stops.data(), 1, Reduce::max));
      if (round_ == 1) std::ofstream(going).flush();
    }
  }

 private:
  Job& job_;
  std::size_t count_;
  Array<std::uint64_t> heap_;
  std::uint64_t round_ = 0;
};

/// Makes one round of a `Ring` of 8 MiB.
inline void go_round_once(Job& job) { Ring(job, 8 * kMiB).go_round(); }

}  // namespace farheap::testing
