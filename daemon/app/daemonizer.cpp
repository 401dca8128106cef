#include "daemon/app/daemonizer.hpp"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <charconv>
#include <iostream>
#include <sstream>

#include "common/auto_started_daemons.hpp"
#include "common/environment.hpp"
#include "common/units.hpp"

namespace farheap::daemon {
namespace {

constexpr off_t kLongestLog = kMiB;
constexpr std::size_t kMostCpus = 8192;

using CpuMask = std::array<cpu_set_t, kMostCpus / CPU_SETSIZE>;

/// Slurm may confine a step by affinity alone. It then lists a mask for each task of the node, like
/// "0x03,0x0C". Returns false if it does not.
bool add_cpus_of_step(CpuMask& cpus) {
  if (!variable("SLURM_CPU_BIND_TYPE").value_or("").starts_with("mask_cpu")) return false;
  std::istringstream masks(variable("SLURM_CPU_BIND_LIST").value_or(""));
  for (std::string mask; std::getline(masks, mask, ',');) {
    mask.resize(std::min(mask.find('*'), mask.size()));  // A star precedes a repeat count.
    for (std::size_t place = 0; place < mask.size(); ++place) {
      const char* digit = &mask[mask.size() - 1 - place];
      unsigned bits = 0;
      std::from_chars(digit, digit + 1, bits, 16);
      for (std::size_t bit = 0; bit < 4; ++bit) {
        if ((bits >> bit & 1U) != 0) CPU_SET_S(4 * place + bit, sizeof cpus, cpus.data());
      }
    }
  }
  return CPU_COUNT_S(sizeof cpus, cpus.data()) > 0;
}

/// Resets the CPU affinity and the memory policy. The kernel keeps both within the cgroup. Errors are
/// ignored, since a container may forbid either call.
void reset_affinity() {
  CpuMask cpus{};
  if (!add_cpus_of_step(cpus)) {
    for (std::size_t cpu = 0; cpu < kMostCpus; ++cpu) CPU_SET_S(cpu, sizeof cpus, cpus.data());
  }
  sched_setaffinity(0, sizeof cpus, cpus.data());
  syscall(SYS_set_mempolicy, MPOL_DEFAULT, nullptr, 0);
}

}  // namespace

Daemonizer::Daemonizer(std::string socket) : socket_(std::move(socket)), lock_(kDaemonLockDescriptor) {
  if (socket_.empty() || flock(lock_.get(), LOCK_EX | LOCK_NB) != 0)
    throw Failure(Code::invalid_argument, "--own is for libfarheap, which hands over a lock; leave it out");
  fcntl(lock_.get(), F_SETFD, FD_CLOEXEC);
  closefrom(kDaemonLockDescriptor + 1);  // those of the rank that has started this daemon
  std::getline(std::cin, secret_);

  const std::string log = auto_started_log_path(socket_);
  log_ = Descriptor::checked(open(log.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600),
                             cat("open the log ", quote(log)));
  const pid_t daemon = fork();
  if (daemon < 0) throw_errno("start a process");
  if (daemon > 0) _exit(0);
  dup2(log_.get(), STDERR_FILENO);
  reset_affinity();
}

Daemonizer::~Daemonizer() { remove_daemon_files(socket_, lock_); }

/// The working directory changes only here, since settings may hold relative paths.
void Daemonizer::report_ready() const {
  const auto nothing = Descriptor::checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
  if (chdir("/") != 0) throw_errno("change to the root directory");
  std::cout << kDaemonIsReady << std::flush;
  dup2(nothing.get(), STDIN_FILENO);
  dup2(log_.get(), STDOUT_FILENO);
}

/// The log is trimmed in place, because other daemons append to the same file.
void Daemonizer::trim_log() const {
  struct stat status {};
  if (fstat(log_.get(), &status) != 0 || status.st_size <= kLongestLog) return;
  std::string tail(kLongestLog / 4, '\0');
  const ssize_t got = pread(log_.get(), tail.data(), tail.size(), status.st_size - kLongestLog / 4);
  if (got <= 0 || ftruncate(log_.get(), 0) != 0) return;
  tail.resize(got);
  std::cerr << tail.substr(tail.find('\n') + 1);
}

}  // namespace farheap::daemon
