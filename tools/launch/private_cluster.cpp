#include "tools/launch/private_cluster.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <csignal>

#include "common/environment.hpp"
#include "common/keeper_socket.hpp"
#include "common/pipe.hpp"
#include "common/random.hpp"
#include "tools/launch/daemon_status.hpp"

namespace farheap::cli {

using namespace std::chrono_literals;

namespace {

Descriptor make_secret() {
  auto file = Descriptor::checked(memfd_create("farheap-secret", MFD_CLOEXEC), "make a secret");
  const std::string key = random_secret();
  if (write(file.get(), key.data(), key.size()) < 0 || fchmod(file.get(), 0600) != 0)
    throw_errno("make a secret");
  return file;
}

/// Any port of IPv4's loopback, or of IPv6's on a machine that has only that.
const char* loopback_address() {
  // Connecting a datagram socket sends nothing, and fails if there is no route.
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(1), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const Descriptor probe(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const bool has_ipv4 =
      connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  return has_ipv4 ? "127.0.0.1:0" : "[::1]:0";
}

}  // namespace

PrivateCluster::PrivateCluster(int nodes, const std::vector<std::string>& daemon, const Adapt& adapt)
    : nodes_(nodes),
      socket_prefix_(cat("@farheap-", hex(random_id()).substr(2), '-')),
      secret_(make_secret()) {
  Pipe pipe = Pipe::create();
  pipe_reader_ = std::move(pipe.reader);
  pipe_writer_ = std::move(pipe.writer);
  for (int node = 0; node < nodes; ++node) {
    Launch launch = launch_for(node, daemon, node == 0 ? "" : launches_[0].variables["FARHEAP_LISTEN"]);
    if (adapt) adapt(node, launch);
    daemons_.emplace_back(launches_.emplace_back(std::move(launch)));
    if (node == 0) await_ready(0);
  }
  for (int node = 1; node < nodes; ++node) await_ready(node);
}

void PrivateCluster::revive(int node, const Adapt& adapt) {
  if (adapt) adapt(node, launches_.at(node));
  daemons_.at(node).emplace(launches_.at(node));
  await_ready(node);
}

/// Settings go in as variables, so the user's own still tune the daemons, and the caller's flags win over
/// both.
Launch PrivateCluster::launch_for(int node, const std::vector<std::string>& daemon,
                                  const std::string& registry) const {
  return {.command = daemon,
          .variables = {{"FARHEAP_SOCKET", cat(socket_prefix_, node)},
                        {"FARHEAP_NODE", name(node)},
                        {"FARHEAP_LISTEN", nodes_ > 1 ? loopback_address() : ""},
                        {"FARHEAP_REGISTRY", registry},
                        {"FARHEAP_SECRET_FILE", cat("/proc/self/fd/", secret_.get())},
                        {"FARHEAP_LOG", variable("FARHEAP_LOG").value_or("error")},
                        {"FARHEAP_RESTART_GRACE", "0"},
                        {kLauncherPipeVariable, cat(pipe_reader_.get())},
                        {"FARHEAP_CONFIG", ""},
                        {"FARHEAP_ADVERTISE", ""},
                        {"FARHEAP_TLS_DIR", ""},
                        {"FARHEAP_ETCD_TLS_DIR", ""},
                        {"FARHEAP_GPU_NICS", ""},
                        {"FARHEAP_METRICS", ""},
                        {"NOTIFY_SOCKET", ""},
                        {"FARHEAP_INTERFACE", ""}},
          .descriptors = {{STDOUT_FILENO, STDERR_FILENO},
                          {secret_.get(), secret_.get()},
                          {pipe_reader_.get(), pipe_reader_.get()}},
          .own_group = true};
}

void PrivateCluster::await_ready(int node) {
  for (const auto start = Clock::now();;) {
    try {
      launches_[node].variables["FARHEAP_LISTEN"] = fetch_status(socket(node)).daemon.listen();
      return;
    } catch (const Failure& failure) {
      if (failure.code() != Code::unavailable || Clock::now() - start > 60s) throw;
    }
    if (const auto exit = daemon(node).wait(2ms)) {
      throw Failure(Code::unavailable, "the daemon of ", name(node), ' ', exit->describe(), " as it started");
    }
  }
}

/// Node 0 has the registry and stops last. Otherwise the other daemons would report that it has gone.
std::vector<std::string> PrivateCluster::stop() {
  for (std::size_t node = 1; node < daemons_.size(); ++node) daemons_[node]->signal(SIGINT);
  std::vector<std::string> problems;
  while (!daemons_.empty()) {
    const int node = static_cast<int>(daemons_.size()) - 1;
    if (node == 0) daemons_.back()->signal(SIGINT);
    const auto exit = daemons_.back()->wait(20s);
    if (!exit || exit->code != 0) {
      problems.push_back(cat("the daemon of ", name(node), ' ', exit ? exit->describe() : "did not stop"));
    }
    daemons_.pop_back();
  }
  return problems;
}

}  // namespace farheap::cli
