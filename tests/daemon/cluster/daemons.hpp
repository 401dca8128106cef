// A fixture for daemons that are started by hand, as an operator would. Each is known by the name of its
// socket.
#pragma once

#include "tests/harness/cluster.hpp"
#include "tests/harness/programs.hpp"
#include "tools/launch/daemon_status.hpp"

namespace farheap::testing {

using Words = std::vector<std::string>;

class Daemons : public ::testing::Test {
 protected:
  /// Expects the daemons that were not killed to stop cleanly, and shows the logs if the test has failed.
  void TearDown() override;

  /// Returns its status once it answers. Without --tls-dir, it has the fixture's secret.
  cli::Status start(const std::string& socket, Words flags);
  cli::Status status_when(const std::string& socket,
                          const std::function<bool(const cli::Status&)>& condition) const;
  void await_members(const std::string& socket, const Words& names) const;
  /// Waits for a problem with the registry that has the first of the words, and expects the others.
  void await_problem(const std::string& socket, const Words& words) const;
  std::string log_of(const std::string& socket) const { return read_file(scratch_.path(socket + ".log")); }

  /// Runs a job with one rank on each socket.
  void expect_job(const Words& sockets) const;
  /// The same, with `interlude` run in this process between two exchanges of the running job.
  void expect_job_to_outlast(const Words& sockets, const std::function<void()>& interlude) const;
  void expect_join_refused(const std::string& socket, farheap_status status, const Words& words) const;

  /// Runs `farheap certs` on a directory of the scratch.
  void make_certificates(const std::string& directory, Words arguments) const;

  Scratch scratch_;
  std::string secret_ = scratch_.write("secret", "a secret for this test alone\n");
  std::deque<cli::Process> daemons_;
};

bool has_ipv6();

}  // namespace farheap::testing
