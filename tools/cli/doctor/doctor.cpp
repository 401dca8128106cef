#include "tools/cli/doctor/doctor.hpp"

#include <array>
#include <iostream>

#include "common/failure.hpp"
#include "tools/cli/commands/topo.hpp"
#include "tools/cli/doctor/acceptance.hpp"
#include "tools/cli/doctor/daemon_checks.hpp"
#include "tools/cli/doctor/gpu_checks.hpp"
#include "tools/cli/doctor/live_checks.hpp"
#include "tools/cli/doctor/report_file.hpp"
#include "tools/terminal/exit_codes.hpp"
#include "tools/terminal/figures.hpp"
#include "tools/terminal/progress_bar.hpp"
#include "tools/terminal/table.hpp"

namespace farheap::cli {
namespace {

/// The names of the checks, in the order in which they are shown.
constexpr std::array kChecks{"daemon",    "settings",  "driver",   "compute-mode", "gpudirect",
                             "providers", "nics",      "limits",   "certificates", "peers",
                             "transfer",  "gpu-links", "nic-links"};

/// All that the checks have learnt.
struct Diagnosis {
  SystemInfo info;
  Findings findings = {};
  std::optional<AcceptanceTest> acceptance = {};
  GpuInventory inventory = {};
};

/// The GPU checks run last, because CUDA starts threads and the live checks must fork before that.
void run_checks(const DoctorOptions& options, Diagnosis& diagnosis) {
  Findings& findings = diagnosis.findings;
  SystemInfo& info = diagnosis.info;
  ProgressBar progress(options.is_thorough ? 10 : 8);
  const auto check = [&](const char* name, const std::function<Findings()>& run) {
    progress.begin(cat("checking ", name));
    try {
      std::ranges::move(run(), std::back_inserter(findings));
    } catch (const Failure& failure) {
      findings.push_back(
          finding_from(name, Verdict::failed, failure.what(), "fix that, and run doctor again"));
    }
  };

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
  if (options.is_thorough) {
    AcceptanceTest& acceptance = diagnosis.acceptance.emplace(info);
    check("gpu-links", [&] { return acceptance.test_gpus(); });
    check("nic-links", [&] { return acceptance.test_nics(); });
  }
  check("driver", [&] {
    diagnosis.inventory = discover_gpus();
    return check_gpus(diagnosis.inventory, info);
  });

  std::ranges::stable_sort(findings, {},
                           [](const Finding& one) { return std::ranges::find(kChecks, one.check); });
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
std::string diagnosis_as_text(const Diagnosis& diagnosis) {
  const Findings& findings = diagnosis.findings;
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
  if (const std::string matrix = diagnosis.acceptance ? diagnosis.acceptance->matrix_as_text() : "";
      !matrix.empty())
    text += '\n' + matrix;
  const std::size_t failures = how_many(findings, Verdict::failed);
  const std::size_t warnings = how_many(findings, Verdict::warning);
  if (failures + warnings == 0) return text + "\nNothing is wrong.\n";
  return cat(text, '\n', counted(failures, "failure"), ", ", counted(warnings, "warning"), ".\n");
}

Json diagnosis_as_json(const Diagnosis& diagnosis) {
  Json whole{{"findings", Json::array()}};
  for (const auto& [check, verdict, what, fix] : diagnosis.findings)
    whole["findings"].push_back(
        {{"check", check}, {"verdict", word_for(verdict)}, {"finding", what}, {"fix", or_null(fix)}});
  if (diagnosis.acceptance) whole["links"] = diagnosis.acceptance->links_as_json();
  return whole;
}

}  // namespace

int doctor(const DoctorOptions& options, bool json) {
  std::optional<ReportFile> report;
  if (options.is_thorough) report.emplace(options.report);
  Diagnosis diagnosis{{options.socket}};
  run_checks(options, diagnosis);
  std::cout << (json ? format_json(diagnosis_as_json(diagnosis)) : diagnosis_as_text(diagnosis));
  if (report) {
    report->write(diagnosis_as_json(diagnosis), diagnosis.info, diagnosis.inventory);
    if (!json) std::cout << cat("The report is in ", quote(report->path()), ".\n");
  }
  return how_many(diagnosis.findings, Verdict::failed) == 0 ? kSucceeded : kFailed;
}

}  // namespace farheap::cli
