#include "tools/cli/doctor/daemon_checks.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/resource.h>

#include <fstream>

#include "common/packet_socket.hpp"
#include "tools/terminal/figures.hpp"
#include "tools/terminal/table.hpp"

namespace farheap::cli {
namespace {

constexpr const char* kSeeItsLog = "see the daemon's log, as with `journalctl -u farheapd`";

/// Explains why no daemon answers. `error` is the errno from connecting to its socket.
Finding explain_absence(const std::string& socket, int error, bool is_needed) {
  const Verdict verdict = is_needed ? Verdict::failed : Verdict::warning;
  if (error == EACCES) {
    return {"daemon", verdict, cat("you may not connect to ", quote(socket)),
            "ask its owner for permission to use the socket and its directory, or start a daemon yourself"};
  }
  if (error == ECONNREFUSED && !socket.starts_with('@')) {
    return {"daemon", verdict, cat("nothing listens at ", quote(socket), ", so its daemon has died"),
            cat(kSeeItsLog, ", and start it again")};
  }
  if (!is_needed) return {"daemon", Verdict::skipped, "none runs, so each job will start its own"};
  return {
      "daemon", verdict, cat("none is at ", quote(socket), ": ", describe_errno(error)),
      "start farheapd there, or correct --socket or FARHEAP_SOCKET. A pod must mount the socket's directory"};
}

rlimit limit_on(decltype(RLIMIT_AS) resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return limit;
}

/// `address` is HOST:PORT, with an IPv6 host in brackets.
bool is_loopback_address(const std::string& address) {
  const std::string host = address.substr(0, address.rfind(':'));
  if (host.starts_with('[')) {
    in6_addr ipv6{};
    const std::string bare = host.substr(1, host.size() - 2);
    return inet_pton(AF_INET6, bare.c_str(), &ipv6) == 1 && IN6_IS_ADDR_LOOPBACK(&ipv6);
  }
  in_addr ipv4{};
  return inet_pton(AF_INET, host.c_str(), &ipv4) == 1 &&
         ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

Finding check_expiry(const wire::DaemonStatus& daemon) {
  using std::chrono::system_clock;
  constexpr auto kTimeToRenew = std::chrono::days(30);
  const auto left = system_clock::from_time_t(daemon.certificate_expiry()) - system_clock::now();
  if (left >= kTimeToRenew) return {"certificates", Verdict::ok, daemon.security()};
  const bool has_expired = left <= Duration();
  return {
      "certificates", has_expired ? Verdict::failed : Verdict::warning,
      "this node's certificate " + (has_expired ? "has expired" : "expires in " + format_age(left)),
      "run `farheap certs DIR --renew`, and copy the new tls.crt to the node. The daemon needs no restart"};
}

}  // namespace

Findings check_daemon(SystemInfo& info, bool is_needed) {
  if (const int error = connect_packet_socket(create_packet_socket(), info.socket);
      error != 0 && error != EAGAIN)
    return {explain_absence(info.socket, error, is_needed)};
  try {
    info.status = fetch_status(info.socket);
  } catch (const Failure& failure) {
    return {finding_from("daemon", Verdict::failed, failure.what(), cat(kSeeItsLog, ", and restart it"))};
  }
  const wire::DaemonStatus& daemon = info.status->daemon;
  Findings findings{{"daemon", Verdict::ok,
                     cat("node ", daemon.node(), " answers at ", info.socket, ", up ",
                         format_age(Duration(daemon.uptime_ns())))}};
  if (daemon.release() != FARHEAP_RELEASE) {
    findings.push_back({"daemon", Verdict::warning,
                        cat("it is of release ", daemon.release(), ", and this command of " FARHEAP_RELEASE),
                        "upgrade the older of the two. Running jobs survive a restart of the daemon"});
  }
  for (const wire::JobStatus& job : info.status->jobs) {
    if (job.pause().empty()) continue;
    findings.push_back({"daemon", Verdict::warning,
                        cat("job ", quote(job.name()), " is paused: ", job.pause()),
                        "start that daemon again within the time of its setting `restart_grace`"});
  }
  return findings;
}

Findings check_nics(const SystemInfo& info) {
  if (info.status && !info.has_peers())
    return {{"nics", Verdict::skipped, "the daemon serves this node alone, and uses none"}};
  Findings findings;
  std::vector<std::string> working;
  for (const wire::Topology::Nic& nic : info.topology.nics()) {
    if (!nic.is_chosen()) continue;
    if (nic.skipped().empty()) {
      working.push_back(cat(nic.name(), " (", nic.medium(), ')'));
    } else {
      findings.push_back(finding_from("nics", Verdict::warning,
                                      cat(nic.name(), " is not used: ", nic.skipped()),
                                      "check its cable and its switch port, and bring it up"));
    }
  }
  if (!working.empty()) {
    findings.insert(findings.begin(),
                    {"nics", Verdict::ok, "data for other nodes goes over " + with_commas(working)});
  } else {
    findings.push_back({"nics", info.status ? Verdict::failed : Verdict::warning,
                        "none can carry data to other machines",
                        "see why with `farheap topo`, and name one in the daemon's setting `interface`"});
  }
  return findings;
}

Findings check_limits(const SystemInfo& info) {
  constexpr std::uint64_t kDescriptorsOfRank = 1024;
  constexpr std::uint64_t kDescriptorsOfDaemon = 4096;
  constexpr std::uint64_t kUsualMappings = 65530;
  // A daemon that this user started would raise its soft limits.
  const std::uint64_t descriptors = limit_on(RLIMIT_NOFILE).rlim_cur;
  const std::uint64_t daemons_descriptors =
      info.status ? info.status->daemon.descriptor_limit() : limit_on(RLIMIT_NOFILE).rlim_max;
  const std::uint64_t memlock =
      info.status ? info.status->daemon.memlock_limit() : limit_on(RLIMIT_MEMLOCK).rlim_max;
  const std::uint64_t addresses = limit_on(RLIMIT_AS).rlim_cur;
  std::uint64_t mappings = kUsualMappings;
  std::ifstream("/proc/sys/vm/max_map_count") >> mappings;

  Findings findings;
  const auto warn = [&](const std::string& text, const char* fix) {
    findings.push_back({"limits", Verdict::warning, text, fix});
  };
  if (descriptors < kDescriptorsOfRank) {
    warn(cat("a rank may open ", descriptors,
             " descriptors, and needs one for each chunk of its heap to survive a restart of the daemon"),
         "run `ulimit -n 4096` before the job");
  }
  if (daemons_descriptors < kDescriptorsOfDaemon) {
    warn(cat("the daemon may open ", daemons_descriptors,
             " descriptors, and needs one for each chunk, ring and link"),
         "start it with a hard limit of 65536 or more: `ulimit -Hn`, or LimitNOFILE= in its unit");
  }
  if (info.uses_rdma() && memlock != RLIM_INFINITY) {
    warn(
        cat("the daemon may lock ", format_size(memlock),
            " of memory, and cannot use RDMA for any more than that"),
        "start it with `ulimit -l unlimited`, LimitMEMLOCK=infinity in its unit, or the capability IPC_LOCK");
  }
  if (addresses != RLIM_INFINITY) {
    warn(cat("a rank may have ", format_size(addresses),
             " of address space, and reserves max_heap for each rank of its node"),
         "run `ulimit -v unlimited` before the job, or lower the daemon's max_heap");
  }
  if (mappings < kUsualMappings) {
    warn(cat("vm.max_map_count is ", mappings, ", and each region takes a mapping"),
         "run `sysctl vm.max_map_count=65530`, and restart the daemon");
  }
  if (!findings.empty()) return findings;
  return {{"limits", Verdict::ok,
           cat("a rank may open ", descriptors, " descriptors and the daemon ", daemons_descriptors,
               info.uses_rdma() ? ", and lock any amount of memory" : "")}};
}

Findings check_transport(const SystemInfo& info) {
  const wire::DaemonStatus& daemon = info.status->daemon;
  Findings findings{{"providers", Verdict::ok, cat(daemon.transport(), " from ", daemon.library())}};
  for (const std::string& reason : daemon.passed_over()) {
    findings.push_back(finding_from("providers", Verdict::warning,
                                    "a better transport could not be used: " + reason,
                                    "fix that and restart the daemon, or accept the current one by naming it "
                                    "in the setting `transport`"));
  }
  return findings;
}

Findings check_certificate(const SystemInfo& info) {
  if (!info.has_peers())
    return {{"certificates", Verdict::skipped, "none is in use; --tls-dir DIR checks those of a directory"}};
  const wire::DaemonStatus& daemon = info.status->daemon;
  if (daemon.certificate_expiry() == 0) {
    if (is_loopback_address(daemon.listen()))
      return {{"certificates", Verdict::skipped, "a daemon on loopback needs none"}};
    return {{"certificates", Verdict::warning,
             "the daemon has none, so anyone on the network can read jobs' secrets",
             "make them with `farheap certs`, and give every daemon --tls-dir in place of --insecure"}};
  }
  const Finding expiry = check_expiry(daemon);
  if (daemon.certificate_problem().empty()) return {expiry};
  // The daemon keeps using the files that it read earlier, but it could not start again with the new ones.
  Findings findings{finding_from("certificates", Verdict::failed, daemon.certificate_problem(),
                                 "replace the files with complete ones that the daemon's user can read")};
  if (expiry.verdict == Verdict::warning) findings.push_back(expiry);
  return findings;
}

Findings check_peers(const SystemInfo& info) {
  if (!info.has_peers()) {
    return {{"peers", Verdict::skipped,
             info.status ? "the daemon was started without --listen"
                         : "no daemon is running, so there are no peers to check"}};
  }
  const auto& [daemon, nodes, jobs] = *info.status;
  if (!daemon.registry_problem().empty()) {
    return {
        finding_from("peers", Verdict::failed, daemon.registry_problem(),
                     "start the registry, open its port to this node, or correct the setting `registry`")};
  }
  if (nodes.empty()) {
    return {{"peers", Verdict::failed, cat("the registry at ", daemon.registry(), " has not answered yet"),
             "start it, or run doctor again in a few seconds to learn why"}};
  }
  Findings findings;
  for (const std::string& absence : ping_nodes(info.socket)) {
    findings.push_back(
        finding_from("peers", Verdict::failed, absence,
                     "check that its daemon runs, and that each of the two can reach the address that "
                     "the other advertises, as `farheap status` lists them"));
  }
  if (!findings.empty()) return findings;
  if (nodes.size() == 1)
    return {{"peers", Verdict::skipped, "no other node has joined the registry at " + daemon.registry()}};
  return {{"peers", Verdict::ok,
           cat("all ", nodes.size(), " nodes answer this one; `farheap ping` moves data between them")}};
}

}  // namespace farheap::cli
