#include "tests/daemon/cluster/daemons.hpp"

#include <fcntl.h>

#include <csignal>

#include "daemon/base/host_port.hpp"

namespace farheap::testing {

void Daemons::TearDown() {
  for (const cli::Process& daemon : daemons_) daemon.signal(SIGTERM);
  for (cli::Process& daemon : daemons_) {
    const auto exit = daemon.wait(kTestTimeout);
    EXPECT_TRUE(exit && (exit->code == 0 || exit->signal == SIGKILL))
        << "a daemon " << (exit ? exit->describe() : "hangs");
  }
  if (!HasFailure()) return;
  for (const auto& entry : std::filesystem::directory_iterator(scratch_.path(""))) {
    if (entry.path().extension() == ".log") std::cerr << read_file(entry.path());
  }
}

cli::Status Daemons::start(const std::string& socket, Words flags) {
  const bool has_tls = std::any_of(flags.begin(), flags.end(),
                                   [](const std::string& flag) { return flag.starts_with("--tls-dir"); });
  flags.insert(flags.begin(), {cli::sibling_program("farheapd"), "--socket", scratch_.path(socket)});
  const Descriptor log(
      open(scratch_.path(socket + ".log").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  daemons_.emplace_back(
      cli::Launch{flags,
                  {{"FARHEAP_SECRET_FILE", has_tls ? "" : secret_}, {"FARHEAP_LOG", "info"}},
                  {{STDERR_FILENO, log.get()}}});
  return status_when(socket, [](const cli::Status&) { return true; });
}

cli::Status Daemons::status_when(const std::string& socket,
                                 const std::function<bool(const cli::Status&)>& condition) const {
  cli::Status status;
  EXPECT_TRUE(eventually([&] {
    try {
      return condition(status = cli::fetch_status(scratch_.path(socket)));
    } catch (const Failure&) {
      return false;
    }
  })) << socket
      << ": " << status.daemon.registry_problem();
  return status;
}

void Daemons::await_members(const std::string& socket, const Words& names) const {
  status_when(socket, [&](const cli::Status& status) {
    Words listed;
    for (const wire::NodeStatus& node : status.nodes) listed.push_back(node.name());
    return listed == names && status.daemon.registry_problem().empty();
  });
}

void Daemons::await_problem(const std::string& socket, const Words& words) const {
  const auto has_it = [&](const cli::Status& status) {
    return status.daemon.registry_problem().find(words.front()) != std::string::npos;
  };
  expect_words(status_when(socket, has_it).daemon.registry_problem(), words);
}

void Daemons::expect_job(const Words& sockets) const {
  std::deque<cli::Process> ranks;
  const auto size = static_cast<int>(sockets.size());
  for (int rank = 0; rank < size; ++rank) {
    ranks.emplace_back(checked(
        [&] { join({.socket = scratch_.path(sockets[rank]), .rank = rank, .size = size}).barrier(); }));
  }
  expect_success(ranks);
}

void Daemons::expect_job_to_outlast(const Words& sockets, const std::function<void()>& interlude) const {
  const Scratch marks;
  const auto await_mark = [&](const char* name) {
    ASSERT_TRUE(eventually([&] { return std::filesystem::exists(marks.path(name)); })) << name;
  };
  std::deque<cli::Process> ranks;
  const auto size = static_cast<int>(sockets.size());
  for (int rank = 0; rank < size; ++rank) {
    ranks.emplace_back(checked([&] {
      Job job = join({.socket = scratch_.path(sockets[rank]), .name = "lasting", .rank = rank, .size = size});
      job.barrier();
      marks.write("running", "");
      await_mark("resume");
      const auto word = job.allocate<int>(1, Memory::host);  // which takes the control plane
      job.put(word.data(), &rank, 1, (rank + 1) % size);
      job.barrier();
      EXPECT_EQ(*word.data(), (rank + size - 1) % size);
      job.leave();
    }));
  }
  await_mark("running");
  interlude();
  marks.write("resume", "");
  expect_success(ranks);
}

void Daemons::expect_join_refused(const std::string& socket, farheap_status status,
                                  const Words& words) const {
  cli::Process rank(checked(
      [&] { expect_error(status, words, [&] { join({.socket = scratch_.path(socket), .size = 1}); }); }));
  expect_success(rank);
}

void Daemons::make_certificates(const std::string& directory, Words arguments) const {
  arguments.insert(arguments.begin(), {"farheap", "certs", scratch_.path(directory)});
  const Outcome outcome = run_program(arguments);
  EXPECT_EQ(outcome.code, 0) << outcome.err;
}

bool has_ipv6() { return daemon::find_local_address("::1").has_value(); }

}  // namespace farheap::testing
