// The daemon that the library starts for jobs on one machine.
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>

#include "common/packet_socket.hpp"
#include "tests/harness/account.hpp"
#include "tests/harness/delay.hpp"
#include "tests/harness/endpoints.hpp"
#include "tests/harness/netns_cluster.hpp"
#include "tests/harness/workload.hpp"
#include "tools/launch/daemon_status.hpp"

namespace farheap::testing {
namespace {

class AutoStartedDaemon : public ::testing::Test {
 protected:
  void SetUp() override { SKIP_BESIDE_A_SYSTEM_DAEMON(); }

  void as_user(const Account::Variables& variables, const std::function<void()>& body) const {
    cli::Process child(checked([&] {
      account.log_in(variables);
      body();
    }));
    expect_success(child);
  }

  pid_t only_daemon() const {
    const std::vector<std::string> sockets = account.sockets();
    EXPECT_EQ(sockets.size(), 1);
    const pid_t daemon = process_at(sockets.at(0));
    if (daemon == 0) throw std::runtime_error("no daemon listens");
    return daemon;
  }

  const Account account;
};

std::string status_line(pid_t process, const std::string& key) {
  const std::string status = read_file(cat("/proc/", process, "/status"));
  const std::size_t value = status.find(key + ":\t") + key.size() + 2;
  return status.substr(value, status.find('\n', value) - value);
}

void pin_to(int cpu) {
  cpu_set_t cpus{};
  CPU_SET(cpu, &cpus);
  EXPECT_EQ(sched_setaffinity(0, sizeof cpus, &cpus), 0);
}

TEST_F(AutoStartedDaemon, RanksThatStartTogetherAgreeOnOneAndTheCommandFindsIt) {
  const Outcome ranks = run_program(
      {"/bin/bash", "-c",
       "for rank in 0 1 2 3; do FARHEAP_RANK=$rank $0 --memory host --size 16 --iters 2 & done | cat",
       cli::sibling_program("farheap-jacobi")},
      account.variables({{"FARHEAP_RANKS", "4"}, {"FARHEAP_JOB", "heat"}}));
  expect_words(ranks.out, {"4 ranks", "checksum"});
  expect_words(ranks.err, {"farheap: no daemon runs, so rank ", " has started one", "leaves when idle"});
  EXPECT_EQ(std::ranges::count(ranks.err, '\n'), 1) << ranks.err;
  ASSERT_EQ(account.sockets().size(), 1);

  expect_words(run_program({"farheap", "status"}, account.variables()).out, {"without --listen"});
  EXPECT_EQ(run_program({"farheap", "explain", "heat"}, account.variables()).code, 0);
  EXPECT_EQ(
      run_program({"farheap", "run", "-n", "1", "--", "printenv", "FARHEAP_SOCKET"}, account.variables()).out,
      account.sockets()[0] + '\n');
}

TEST_F(AutoStartedDaemon, IsStartedForAnEndpointAndStaysWhileItHasANamedRegion) {
  as_user({{"FARHEAP_IDLE_EXIT", "100ms"}}, [] { publish_noise(attach(), "weights", 64); });
  const pid_t daemon = only_daemon();
  let_time_pass(2500ms);  // two ticks, at either of which it would leave
  as_user({}, [] { expect_noise(attach().open("weights")); });
  EXPECT_EQ(only_daemon(), daemon);
  EXPECT_EQ(run_program({"farheap", "regions", "remove", "weights"}, account.variables()).code, 0);
  EXPECT_TRUE(eventually([&] { return account.sockets().empty(); }));
}

TEST_F(AutoStartedDaemon, OneThatCrashesLeavesItsRegionsToTheNext) {
  const auto crash = [&] {
    kill(only_daemon(), SIGKILL);
    EXPECT_TRUE(eventually([&] { return process_at(account.sockets().at(0)) == 0; }));
  };
  as_user({}, [] { publish_noise(attach(), "weights", 64); });
  crash();
  as_user({}, [] { expect_noise(attach().open("weights")); });
  crash();
  expect_words(run_program({"farheap", "regions"}, account.variables()).out, {"weights"});
}

TEST_F(AutoStartedDaemon, OneThatReplacesACrashedOneLetsEndpointsBringBackTheirNames) {
  const SharedFlags shared;
  cli::Process holder(checked([&] {
    account.log_in();
    const Endpoint endpoint = attach({"", "decoder"});
    shared[0] = 1;
    shared.await(1);
  }));
  shared.await(0);
  freeze(holder.id());
  const pid_t crashed = only_daemon();
  kill(crashed, SIGKILL);
  EXPECT_TRUE(eventually([&] { return process_at(account.sockets().at(0)) == 0; }));
  as_user({}, [&] {
    const Endpoint rival = attach();
    holder.signal(SIGCONT);
    expect_error(FARHEAP_NAME_TAKEN, {"endpoint 'decoder'"},
                 [&] { rival.create("decoder", 1, Memory::host); });
  });
  shared[1] = 1;
  expect_success(holder);
}

TEST_F(AutoStartedDaemon, TakesNothingFromTheFirstRankAndOutlivesIt) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe2(ends.data(), O_NONBLOCK), 0);
  const Descriptor output(ends[0]);
  cli::Process first([&] {
    account.log_in({{"CUDA_VISIBLE_DEVICES", "3"},
                    {"RANK", "0"},
                    {"FARHEAP_JOB_SECRET", "hush"},
                    {"LD_PRELOAD", "libprofiler.so"},
                    {"FARHEAP_PROGRESS", "blocking"}});
    setsid();
    dup2(ends[1], STDOUT_FILENO);
    close(STDIN_FILENO);
    pin_to(sched_getcpu());
    std::signal(SIGHUP, SIG_IGN);
    const Job job = join({.size = 1});
    if (waitpid(-1, nullptr, WNOHANG) != -1) return 1;  // it has no child, alive or dead
    return kill(0, SIGKILL);                            // as launchers end a rank: with its process group
  });
  close(ends[1]);
  ASSERT_EQ(first.wait(kTestTimeout).value_or(cli::Exit{}).signal, SIGKILL);

  const pid_t daemon = only_daemon();
  char byte = 0;
  EXPECT_EQ(read(output.get(), &byte, 1), 0) << "the pipe is still open";
  const std::string variables = read_file(cat("/proc/", daemon, "/environ"));
  for (const char* word : {"CUDA_VISIBLE_DEVICES", "RANK", "hush", "LD_PRELOAD"})
    EXPECT_EQ(variables.find(word), std::string::npos) << word;
  EXPECT_EQ(cli::fetch_status(account.sockets()[0]).daemon.progress(), "blocking");
  cpu_set_t ours{};
  cpu_set_t its{};
  sched_getaffinity(0, sizeof ours, &ours);
  sched_getaffinity(daemon, sizeof its, &its);
  EXPECT_GE(CPU_COUNT(&its), CPU_COUNT(&ours));
  EXPECT_EQ(std::stoull(status_line(daemon, "SigIgn"), nullptr, 16) >> (SIGHUP - 1) & 1, 0);
  EXPECT_EQ(std::filesystem::read_symlink(cat("/proc/", daemon, "/cwd")), "/");

  as_user({}, [] { join({.size = 1}).barrier(); });
  EXPECT_EQ(only_daemon(), daemon);
}

TEST_F(AutoStartedDaemon, EachJobOfASchedulerHasOneThatKeepsToItsCpus) {
  const int cpu = sched_getcpu();
  const std::string mask = cat("0x", 1 << cpu % 4, std::string(cpu / 4, '0'));
  as_user({{"SLURM_JOB_ID", "7"},
           {"SLURM_STEP_ID", "0"},
           {"SLURM_CPU_BIND_TYPE", "mask_cpu:"},
           {"SLURM_CPU_BIND_LIST", "0x0," + mask}},
          [] { join({.size = 1}); });
  EXPECT_EQ(status_line(only_daemon(), "Cpus_allowed_list"), cat(cpu));
  as_user({{"SLURM_JOB_ID", "7"}, {"SLURM_STEP_ID", "1"}}, [] { join({.size = 1}); });
  as_user({{"PBS_JOBID", "7"}}, [] { join({.size = 1}); });
  as_user({{"LSB_JOBID", "7"}}, [] { join({.size = 1}); });
  EXPECT_EQ(account.sockets().size(), 4);
  expect_words(run_program({"farheap", "status"}, account.variables()).err, {"another daemon of yours"});
}

TEST_F(AutoStartedDaemon, StaysForAJobThenLeavesAndKeepsItsLogShort) {
  as_user({{"FARHEAP_IDLE_EXIT", "1ms"}, {"FARHEAP_HEARTBEAT_LIMIT", "2s"}}, [&] {
    Job job = join({.size = 1});
    const pid_t daemon = only_daemon();
    freeze(daemon);  // or it could trim the log between two of the stream's writes
    std::ofstream(account.path("run/farheap-own/log"), std::ios::app)
        << std::string(2 * kMiB, 'x') << "\nlast\n";
    kill(daemon, SIGCONT);
    // That takes a tick, in which it also asks itself whether it is idle.
    EXPECT_TRUE(eventually([&] { return account.log().starts_with("last\n"); }));
    pass_a_word_round(job);
  });
  EXPECT_TRUE(eventually([&] { return account.daemon_files().empty(); }));
  expect_words(account.log(), {"nothing has needed this daemon for 1 ms"});
}

TEST_F(AutoStartedDaemon, OneThatIsKilledOrIsLeavingIsReplaced) {
  as_user({}, [&] {
    join({.size = 1}).leave();
    for (const int signal : {SIGKILL, SIGTERM}) {
      const pid_t old = only_daemon();
      freeze(old);  // so that it meets the signal before any client
      kill(old, signal);
      kill(old, SIGCONT);
      join({.size = 1}).leave();
      EXPECT_NE(only_daemon(), old);
    }
  });
}

TEST_F(AutoStartedDaemon, OneThatHasLostItsFilesLeavesThoseOfTheNext) {
  as_user({}, [&] {
    join({.size = 1}).leave();
    const pid_t old = only_daemon();
    std::filesystem::remove_all(account.path("run/farheap-own"));  // as the end of a login does
    std::filesystem::create_directory(account.path("run/farheap-own"));
    join({.size = 1}).leave();
    EXPECT_EQ(std::filesystem::status(account.path("run/farheap-own")).permissions(),
              std::filesystem::perms{0700});
    const pid_t next = only_daemon();
    kill(old, SIGTERM);
    EXPECT_TRUE(eventually([&] { return access(cat("/proc/", old, "/exe").c_str(), F_OK) != 0; }));
    EXPECT_EQ(only_daemon(), next);
    EXPECT_EQ(account.daemon_files().size(), 2);
  });
}

TEST_F(AutoStartedDaemon, OneThatIsStuckEndsAJoinAtItsTimeout) {
  as_user({}, [&] {
    join({.size = 1}).leave();
    const pid_t stuck = only_daemon();
    freeze(stuck);
    expect_error(FARHEAP_TIMED_OUT, {"has not answered", "kill it if it is stuck"},
                 [] { join({.size = 1, .join_timeout = 1ms}); });
    kill(stuck, SIGCONT);
  });
}

TEST_F(AutoStartedDaemon, WhatKeepsItFromStartingIsNamed) {
  as_user({{"FARHEAP_WORKERS", "many"}}, [&] {
    expect_error(FARHEAP_UNAVAILABLE, {"farheapd' failed to start", "FARHEAP_WORKERS: 'many' is not"},
                 [] { join({.size = 1}); });
    std::filesystem::permissions(account.path("run/farheap-own"), std::filesystem::perms::all);
    expect_error(FARHEAP_UNAVAILABLE, {"farheap-own' is not a directory that only uid", "XDG_RUNTIME_DIR"},
                 [] { join({.size = 1}); });
  });
  expect_words(run_program({"farheapd", "--own"}).err, {"--own is for libfarheap"});
}

TEST_F(AutoStartedDaemon, TheSystemsIsPreferredAndIsGivenTimeToRestart) {
  if (geteuid() != 0 || !NetnsCluster::is_possible()) GTEST_SKIP() << "a /run of its own takes root";
  as_user({}, [&] {
    ASSERT_TRUE(unshare(CLONE_NEWNS) == 0 &&
                mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
                mount("run", "/run", "tmpfs", 0, nullptr) == 0 && mkdir("/run/farheap", 0755) == 0);
    const std::string socket = "/run/farheap/farheap.sock";
    ASSERT_EQ(bind_packet_socket(create_packet_socket(), socket), 0);  // as a dead daemon leaves it
    EXPECT_NE(join({.size = 1}).node_of(0), "system");
    EXPECT_EQ(process_at(socket), 0) << "root's auto-started daemon poses as the system's";

    const cli::Process system(
        cli::Launch{{cli::sibling_program("farheapd"), "--node=system", "--log=error"}});
    EXPECT_EQ(join({.size = 1}).node_of(0), "system");
  });
}

}  // namespace
}  // namespace farheap::testing
