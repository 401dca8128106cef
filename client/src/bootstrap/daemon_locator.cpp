#include "client/src/bootstrap/daemon_locator.hpp"

#include <cctype>

#include "client/src/bootstrap/slurm_linger.hpp"
#include "common/auto_started_daemons.hpp"
#include "common/environment.hpp"
#include "common/packet_socket.hpp"
#include "common/random.hpp"
#include "proto/daemon_connection.hpp"

namespace farheap::client {
namespace {

using namespace std::chrono_literals;

/// How long a daemon may take to start or to exit. Its libraries may be on a slow file system.
constexpr Duration kLongestStart = 2min;
/// How long the system's daemon may take to restart after it has died.
constexpr Duration kLongestRestart = 2s;

std::optional<std::string> await_persistent_daemon(const Hooks& hooks) {
  const Backoff backoff(hooks, kLongestRestart);
  bool has_died = false;
  for (;;) {
    if (auto socket = find_persistent_daemon()) return socket;
    has_died = has_died || access(system_socket_path().c_str(), W_OK) == 0;
    if (!has_died || !backoff.pause()) return std::nullopt;
  }
}

/// Network namespaces and containers may share a host name, so the daemons of a cluster add a suffix to it.
std::vector<std::string> naming_flags(const std::string& suffix) {
  if (variable("FARHEAP_NODE")) return {};
  std::string name = host_name();
  std::erase_if(name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-' && c != '.'; });
  return {cat("--node=", name.empty() || name.front() == '-' ? "node" : name, suffix)};
}

std::string describe_no_answer(const UniqueId& id, const Backoff& backoff) {
  std::string places;
  for (const std::string& host : id.hosts)
    places += cat(places.empty() ? "" : ", ", host_and_port(host, id.port));
  return cat("no daemon has answered at ", places, " for ", format_duration(backoff.spent()));
}

void check_reachable(const UniqueId& id) {
  if (!has_only_loopback(id) || was_made_here(id)) return;
  throw Failure(
      Code::unavailable,
      "the unique id is from a machine that has no address but loopback's; give it a network, or name "
      "one in FARHEAP_INTERFACE there");
}

}  // namespace

DaemonLocator::DaemonLocator(Identity identity) : identity_(std::move(identity)) {
  try {
    if (identity_.socket.empty()) locate();
  } catch (const Failure& failure) {
    if (identity_.size == 0) throw;
    throw Failure(failure.code(), "rank ", identity_.rank, " cannot join job ", quote(identity_.name), ": ",
                  failure.what());
  }
}

Failure DaemonLocator::with_advice(const Failure& failure) const {
  return Failure(failure.code(), failure.what(), failure.code() == Code::timed_out ? advice_ : "");
}

void DaemonLocator::locate() {
  if (const auto persistent = await_persistent_daemon(identity_.hooks)) {
    identity_.socket = *persistent;
    return;
  }
  claim_private_directory(auto_started_directory(), "set XDG_RUNTIME_DIR to a directory of yours");
  if (identity_.may_span_machines && identity_.id) return locate_by_id(*identity_.id);
  if (identity_.may_span_machines && identity_.is_replacement) {
    throw Failure(Code::unavailable,
                  "a replacement cannot find the auto-started daemons of a job on several ",
                  "machines; run a daemon on each machine, or give all ranks a unique id");
  }
  if (identity_.may_span_machines) return locate_by_file();
  advice_ =
      ". If some are on other machines, in other containers or in other steps of Slurm, set FARHEAP_MACHINES";
  attach({local_daemon_socket(), "30s", naming_flags("")}, "for this machine");
}

void DaemonLocator::locate_by_id(const UniqueId& id) {
  if (was_made_here(id)) return attach_to_cluster({id, std::nullopt});
  check_reachable(id);
  const Backoff backoff = join_backoff();
  do {
    if (const auto route = find_route(id, identity_.hooks)) {
      deduct_from_join_timeout(backoff);
      return attach_to_cluster({id, route});
    }
  } while (backoff.pause());
  throw Failure(
      Code::timed_out, describe_no_answer(id, backoff),
      "; a rank must join on the machine that made the unique id, no firewall may block that port, and "
      "if those addresses are wrong, set FARHEAP_INTERFACE there");
}

void DaemonLocator::locate_by_file() {
  RendezvousFile& file = rendezvous_file_.emplace(identity_);
  const Backoff backoff = join_backoff();
  std::optional<Cluster> cluster = find_cluster();
  if (!cluster && identity_.rank == 0) cluster = {make_unique_id(), std::nullopt};
  while (!cluster && backoff.pause()) cluster = find_cluster();
  if (!cluster) {
    if (const auto id = file.read()) {
      throw Failure(
          Code::timed_out, describe_no_answer(*id, backoff),
          "; rank 0 must join, no firewall may block that port, and if those addresses are wrong, set "
          "FARHEAP_INTERFACE");
    }
    throw Failure(Code::timed_out, "rank 0 has not written ", quote(file.path()), " within ",
                  format_duration(backoff.spent()),
                  "; if it has joined, the home directory is not shared: ", RendezvousFile::kFix);
  }
  deduct_from_join_timeout(backoff);
  attach_to_cluster(*cluster);
  remember_id(file.path(), to_text(cluster->id).text);
  if (identity_.rank == 0) file.publish(cluster->id);
  advice_ += cat(". If the home directory is not shared, ", RendezvousFile::kFix);
}

/// An id counts only if a daemon answers at its address, for rank 0 as for the other ranks. So all ranks
/// treat a stale rendezvous file alike: either all ignore it, or all use the daemons that are still running.
/// Ranks that join again keep their cluster, since rank 0 may not have removed the previous job's file yet.
/// But until a job has formed, only rank 0 can be sure of the id that it had.
std::optional<DaemonLocator::Cluster> DaemonLocator::find_cluster() const {
  const auto if_alive = [&](const std::optional<UniqueId>& id) -> std::optional<Cluster> {
    const std::optional<Route> route = id ? find_route(*id, identity_.hooks) : std::nullopt;
    if (!route) return std::nullopt;
    if (!was_made_here(*id)) return Cluster{*id, route};
    if (!is_listened_on(cluster_daemon_socket(id->name)))
      return std::nullopt;  // another program has the port
    return Cluster{*id, std::nullopt};
  };
  const std::string last = recall_id(rendezvous_file_->path());
  if (!last.empty() && (identity_.rank == 0 || joins_so_far(identity_.name) > 0)) {
    if (auto cluster = if_alive(parse_unique_id(last))) return cluster;
  }
  return if_alive(rendezvous_file_->read());
}

void DaemonLocator::attach_to_cluster(const Cluster& cluster) {
  const auto& [id, route] = cluster;
  advice_ = cat(". Other machines must reach port ", id.port, " of ", id.hosts.front());
  SpawnOptions options{cluster_daemon_socket(id.name), "10s", naming_flags('-' + id_digits(random_id(), 5)),
                       id.secret};
  const std::string registry = host_and_port(id.hosts.front(), id.port);
  if (route) {
    options.flags.insert(options.flags.end(),
                         {"--listen=" + host_and_port(route->from, 0), "--registry=" + registry,
                          "--registry-route=" + host_and_port(route->to, id.port)});
  } else if (id.hosts.size() == 1 || has_only_loopback(id)) {
    options.flags.push_back("--listen=" + registry);
  } else {
    options.flags.insert(options.flags.end(),
                         {"--listen=" + host_and_port("::", id.port), "--advertise=" + registry});
  }
  attach(options, cat("that meets those of the job's other machines at ",
                      route ? host_and_port(route->to, id.port) : registry));
  linger_at_exit_for(options.socket);
}

/// The process that gets the lock starts the daemon. While the lock is taken, a daemon is starting, running
/// or exiting.
void DaemonLocator::attach(const SpawnOptions& options, const std::string& purpose) {
  identity_.socket = options.socket;
  const Backoff backoff(identity_.hooks, kLongestStart);
  const Backoff for_join = join_backoff();
  while (!try_to_connect(options.socket)) {
    const UninheritedDescriptor lock([&] { return try_lock_daemon(options.socket); });
    if (lock.get()) {
      sweep_auto_started_directory();
      start_daemon(options, lock.get(), backoff);
      identity_.hooks.log(
          FARHEAP_LOG_WARNING,
          cat("no daemon runs, so ", identity_.size == 0 ? "this process" : cat("rank ", identity_.rank),
              " has started one ", purpose, "; it leaves when idle, and logs to ",
              quote(auto_started_log_path(options.socket))));
      if (try_to_connect(options.socket)) return;
    }
    if (for_join.is_over() || !backoff.pause()) {
      throw Failure(for_join.is_over() ? Code::timed_out : Code::unavailable, "your daemon at ",
                    quote(options.socket), " has not answered for ", format_duration(backoff.spent()),
                    "; see ", quote(auto_started_log_path(options.socket)), ", and kill it if it is stuck");
    }
  }
}

/// A daemon that has completed the handshake with a client does not exit while that client is connected.
bool DaemonLocator::try_to_connect(const std::string& socket) {
  connection_.emplace(create_packet_socket);
  try {
    const DaemonConnection handshake(connection_->get(), socket, [&] { identity_.hooks.check_interrupt(); });
    return true;
  } catch (const Failure& failure) {
    if (failure.code() != Code::unavailable) throw;
    return false;
  }
}

Backoff DaemonLocator::join_backoff() const { return {identity_.hooks, identity_.join_timeout()}; }

void DaemonLocator::deduct_from_join_timeout(const Backoff& backoff) {
  identity_.join_timeout_ns -=
      std::min<std::uint64_t>(backoff.spent().count(), identity_.join_timeout_ns - 1);
}

}  // namespace farheap::client
