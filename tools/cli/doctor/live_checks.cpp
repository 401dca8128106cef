#include "tools/cli/doctor/live_checks.hpp"

#include "common/environment.hpp"
#include "tools/cli/commands/pair_transfers.hpp"
#include "tools/cli/doctor/daemon_checks.hpp"
#include "tools/cli/doctor/link_test.hpp"
#include "tools/cli/doctor/test_ranks.hpp"
#include "tools/terminal/figures.hpp"

namespace farheap::cli {
namespace {

/// What two ranks report of a short transfer.
struct ShortTransfer {
  std::string speed;
  std::string kernel_problem;
};

/// Runs one rank on each daemon.
ShortTransfer transfer_between(const std::array<std::string, 2>& sockets, Memory memory) {
  const std::optional<int> gpu = memory == Memory::gpu ? std::optional(0) : std::nullopt;
  const auto body = [&](const Job& job) {
    const PairResults by_pair = measure_pairs(job, {.bytes = kMiB, .count = 3, .memory = memory}, false);
    if (const std::uint64_t wrong = by_pair[0][1].wrong_bytes + by_pair[1][0].wrong_bytes; wrong > 0)
      throw Failure(Code::internal, counted(wrong, "byte"),
                    " arrived wrong; run no job here until you know why");
    const std::string speed = cat(format_bandwidth(by_pair[0][1].bytes_per_second), ", ",
                                  format_latency(by_pair[0][1].latency_seconds));
    return Json::array({speed, gpu ? find_kernel_problem(job) : ""}).dump();
  };
  const Json report =
      Json::parse(run_test_ranks(make_job_name(), {{sockets[0], gpu}, {sockets[1], gpu}}, body));
  return {report[0], report[1]};
}

Findings try_memories(const std::string& socket, const std::string& whose) {
  Findings findings;
  for (const Memory memory : {Memory::host, Memory::gpu}) {
    if (memory == Memory::gpu && list_usable_gpus().empty()) break;
    const std::string kind = memory == Memory::gpu ? "GPU memory" : "host memory";
    try {
      const auto [speed, kernel_problem] = transfer_between({socket, socket}, memory);
      findings.push_back(
          {"transfer", Verdict::ok, cat("two ranks of ", whose, " moved ", kind, " intact: ", speed)});
      if (!kernel_problem.empty())
        findings.push_back(finding_from("transfer", Verdict::warning, "on a stream, " + kernel_problem,
                                        "upgrade the driver"));
    } catch (const Failure& failure) {
      findings.push_back(
          finding_from("transfer", Verdict::failed, cat("with ", kind, ", ", failure.what()),
                       "fix the faults listed above. If there are none, see the daemon's log"));
    }
  }
  return findings;
}

Finding try_settings(const std::string& file) {
  const CapturedOutput output;
  Process check(Launch{.command = {sibling_program("farheapd"), "--check"},
                       .descriptors = {{STDERR_FILENO, output.descriptor()}}});
  if (check.wait_for_end().code == 0) return {"settings", Verdict::ok, "farheapd accepts " + quote(file)};
  return finding_from("settings", Verdict::failed, output.last_line(), "correct it; see `farheapd --help`");
}

Finding try_transport(const std::string& library) try {
  const auto cluster = start_daemons(2, {"--transport=" + library});
  const std::string name = fetch_status(cluster->socket(0)).daemon.transport();
  return {"providers", Verdict::ok,
          cat(name, " moved data intact between two daemons on loopback: ",
              transfer_between({cluster->socket(0), cluster->socket(1)}, Memory::host).speed)};
} catch (const Failure& failure) {
  return finding_from("providers", Verdict::warning, cat("with ", library, ", ", failure.what()),
                      cat("install it, or name a build of it in the setting ", library, "_library"));
}

/// Whether a daemon with these flags can start.
bool can_start_daemon(const std::vector<std::string>& flags) try {
  start_daemons(1, flags);
  return true;
} catch (const Failure&) {
  return false;
}

}  // namespace

Findings try_daemon(const std::string& socket) { return try_memories(socket, "the daemon"); }

Findings try_private_daemon() {
  Findings findings;
  if (const auto file = variable("FARHEAP_CONFIG")) findings.push_back(try_settings(*file));
  try {
    std::ranges::move(try_memories(start_daemons(1, {})->socket(0), "a private daemon"),
                      std::back_inserter(findings));
  } catch (const Failure& failure) {
    findings.push_back(
        finding_from("transfer", Verdict::failed, cat("no daemon can start: ", failure.what()),
                     "correct that, or install farheapd in the same directory as this command"));
  }
  return findings;
}

Findings try_transports() { return {try_transport("libfabric"), try_transport("ucx")}; }

/// A daemon that listens also needs a network library. So the certificates are at fault only if the same
/// daemon starts without them.
Findings try_certificates(const std::string& directory) {
  for (const char* library : {"libfabric", "ucx"}) {
    const std::string listen = "--listen=127.0.0.1:0";
    const std::string transport = cat("--transport=", library);
    try {
      const auto cluster = start_daemons(1, {listen, transport, "--tls-dir=" + directory});
      return check_certificate({.status = fetch_status(cluster->socket(0))});
    } catch (const Failure& failure) {
      if (!can_start_daemon({listen, transport})) continue;
      return {
          finding_from("certificates", Verdict::failed, failure.what(),
                       "name a directory with ca.crt, tls.crt and tls.key, as `farheap certs` makes them")};
    }
  }
  return {{"certificates", Verdict::skipped, "no daemon that listens can start here to try them"}};
}

}  // namespace farheap::cli
