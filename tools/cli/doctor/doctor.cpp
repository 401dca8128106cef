#include "tools/cli/doctor/doctor.hpp"

#include <array>
#include <iostream>

#include "common/failure.hpp"
#include "tools/cli/commands/topo.hpp"
#include "tools/cli/doctor/daemon_checks.hpp"
#include "tools/cli/doctor/gpu_checks.hpp"
#include "tools/cli/doctor/live_checks.hpp"
#include "tools/terminal/exit_codes.hpp"
#include "tools/terminal/figures.hpp"
#include "tools/terminal/progress_bar.hpp"
#include "tools/terminal/table.hpp"

namespace farheap::cli {
namespace {

/// The names of the checks, in the order in which they are shown.
constexpr std::array kChecks{"daemon", "settings", "driver",       "compute-mode", "gpudirect", "providers",
                             "nics",   "limits",   "certificates", "peers",        "transfer"};

/// The GPU checks run last, because CUDA starts threads and the live checks must fork before that.
Findings run_checks(const DoctorOptions& options) {
  Findings findings;
  ProgressBar progress(8);
  const auto check = [&](const char* name, const std::function<Findings()>& run) {
    progress.begin(cat("checking ", name));
    try {
      std::ranges::move(run(), std::back_inserter(findings));
    } catch (const Failure& failure) {
      findings.push_back(
          finding_from(name, Verdict::failed, failure.what(), "fix that, and run doctor again"));
    }
  };

  SystemInfo info{options.socket};
  check("daemon", [&] { return check_daemon(info, options.needs_daemon); });
  check("nics", [&] {
    info.topology = info.status ? fetch_topology(info.socket) : topology_of_this_machine();
    return check_nics(info);
  });
  check("limits", [&] { return check_limits(info); });
  check("providers", [&] { return info.has_peers() ? check_transport(info) : try_transports(); });
  check("certificates", [&] {
    return options.tls_dir.empty() ? check_certificate(info) : try_certificates(options.tls_dir);
  });
  check("peers", [&] { return check_peers(info); });
  check("transfer", [&] { return info.status ? try_daemon(info.socket) : try_private_daemon(); });
  check("driver", [&] { return check_gpus(discover_gpus(), info); });

  std::ranges::stable_sort(findings, {},
                           [](const Finding& one) { return std::ranges::find(kChecks, one.check); });
  return findings;
}

const char* word_for(Verdict verdict) {
  return std::array{"ok", "skipped", "warning", "failed"}.at(static_cast<std::size_t>(verdict));
}

Style style_for(Verdict verdict) {
  return std::array{Style::good, Style::faint, Style::warning, Style::bad}.at(
      static_cast<std::size_t>(verdict));
}

std::size_t how_many(const Findings& findings, Verdict verdict) {
  return std::ranges::count(findings, verdict, &Finding::verdict);
}

/// Lines are broken only for a terminal, so that grep finds whole ones.
std::string findings_as_text(const Findings& findings) {
  const std::string margin(23, ' ');
  const std::optional<Extent> room = extent_of(STDOUT_FILENO);
  const std::size_t columns = room ? std::max<std::size_t>(room->columns, 60) - margin.size() : SIZE_MAX;
  std::string text;
  for (const auto& [check, verdict, what, fix] : findings) {
    const std::string start = cat(paint(style_for(verdict), word_for(verdict)),
                                  std::string(9 - width_of(word_for(verdict)), ' '), check);
    text += cat(start, margin.substr(width_of(start)), wrap(printable(what), columns, margin), '\n');
    if (!fix.empty())
      text +=
          cat(margin, wrap(cat(paint(Style::heading, "fix:"), ' ', printable(fix)), columns, margin), '\n');
  }
  const std::size_t failures = how_many(findings, Verdict::failed);
  const std::size_t warnings = how_many(findings, Verdict::warning);
  if (failures + warnings == 0) return text + "\nNothing is wrong.\n";
  return cat(text, '\n', counted(failures, "failure"), ", ", counted(warnings, "warning"), ".\n");
}

std::string findings_as_json(const Findings& findings) {
  Json list = Json::array();
  for (const auto& [check, verdict, what, fix] : findings)
    list.push_back(
        {{"check", check}, {"verdict", word_for(verdict)}, {"finding", what}, {"fix", or_null(fix)}});
  return format_json({{"findings", list}});
}

}  // namespace

int doctor(const DoctorOptions& options, bool json) {
  const Findings findings = run_checks(options);
  std::cout << (json ? findings_as_json(findings) : findings_as_text(findings));
  return how_many(findings, Verdict::failed) == 0 ? kSucceeded : kFailed;
}

}  // namespace farheap::cli
