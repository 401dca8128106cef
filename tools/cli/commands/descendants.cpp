#include "tools/cli/commands/descendants.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <iterator>

#include "common/cuda/mps.hpp"
#include "common/text.hpp"

namespace farheap::cli {
namespace {

/// 0 if the process has ended or has no parent.
pid_t parent_of(pid_t process) {
  std::ifstream status(cat("/proc/", process, "/status"));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("PPid:")) return std::stoi(line.substr(5));
  }
  return 0;
}

}  // namespace

std::set<pid_t> children() {
  std::ifstream list(cat("/proc/self/task/", getpid(), "/children"));
  return {std::istream_iterator<pid_t>(list), {}};
}

void stop_mps_clients(const std::set<pid_t>& processes) {
  if (processes.empty()) return;
  for (const pid_t client : cuda::list_mps_clients()) {
    pid_t ancestor = client;
    while (ancestor != 0 && !processes.contains(ancestor)) ancestor = parent_of(ancestor);
    if (ancestor != 0) cuda::terminate_mps_client(client);
  }
}

void kill_orphans(const std::set<pid_t>& spared) {
  std::set<pid_t> orphans = children();
  std::erase_if(orphans, [&](pid_t child) { return spared.contains(child); });
  stop_mps_clients(orphans);
  bool found = true;
  while (found) {  // Killing a process makes its children ours.
    found = false;
    for (const pid_t child : children()) {
      if (spared.contains(child) || kill(child, SIGKILL) != 0) continue;
      waitpid(child, nullptr, 0);
      found = true;
    }
  }
}

}  // namespace farheap::cli
