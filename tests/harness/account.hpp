// A user who has no daemon: runtime and home directories of a test's own, and the daemons that appear there.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/harness/cluster.hpp"
#include "tests/harness/programs.hpp"

namespace farheap::testing {

class Account {
 public:
  using Variables = std::map<std::string, std::string>;

  explicit Account(uid_t uid = geteuid());
  /// Stops the daemons, and expects them to leave nothing but their log.
  ~Account();

  std::string path(const std::string& name) const { return scratch_.path(name); }
  /// Those that lead a process to this account, and `more`.
  Variables variables(Variables more = {}) const;
  /// Sets them in the calling process, which is a child.
  void log_in(const Variables& more = {}) const;

  std::vector<std::string> sockets() const;
  /// The names in the directory of the daemons, but for their log.
  std::vector<std::string> daemon_files() const;
  std::string log() const;

 private:
  std::string daemon_directory() const { return path("run/farheap-own"); }

  Scratch scratch_;
};

/// Of the daemon that listens there, or 0.
pid_t process_at(const std::string& socket);

/// Has each rank put a word to the next, and expects that of the one before.
void pass_a_word_round(Job& job);

#define SKIP_BESIDE_A_STANDING_DAEMON() \
  if (::farheap::testing::has_standing_daemon()) GTEST_SKIP() << "ranks would use the daemon that runs here"

bool has_standing_daemon();

}  // namespace farheap::testing
