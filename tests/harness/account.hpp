// A user who runs no daemon, for the tests of the daemons that the library starts by itself.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/harness/cluster.hpp"
#include "tests/harness/programs.hpp"

namespace farheap::testing {

/// A home directory and a runtime directory, in which the library starts daemons by itself.
class Account {
 public:
  using Variables = std::map<std::string, std::string>;

  explicit Account(uid_t uid = geteuid());
  /// Stops the daemons, and expects them to leave nothing but their log.
  ~Account();

  std::string path(const std::string& name) const { return scratch_.path(name); }
  /// The environment variables that lead a process to this account, and `more`.
  Variables variables(Variables more = {}) const;
  /// Sets those variables in the calling process, which must be a child of the test.
  void log_in(const Variables& more = {}) const;

  /// The sockets of the daemons that have been started here.
  std::vector<std::string> sockets() const;
  /// The names in the directory of the daemons, but for their log.
  std::vector<std::string> daemon_files() const;
  /// What those daemons have logged.
  std::string log() const;

 private:
  std::string daemon_directory() const { return path("run/farheap-own"); }

  Scratch scratch_;
};

/// The process that listens on the socket, or 0 if none does.
pid_t process_at(const std::string& socket);

/// Has each rank put a word to the next, and expects that of the one before.
void pass_a_word_round(Job& job);

/// Skips a test of auto-started daemons on a machine where ranks would find the system's daemon.
#define SKIP_BESIDE_A_SYSTEM_DAEMON() \
  if (::farheap::testing::has_system_daemon()) GTEST_SKIP() << "ranks would use the daemon that runs here"

/// Whether a daemon listens on the default socket.
bool has_system_daemon();

}  // namespace farheap::testing
