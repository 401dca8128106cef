#include "tools/cli/commands/status.hpp"

#include "tools/terminal/figures.hpp"
#include "tools/terminal/table.hpp"

namespace farheap::cli {
namespace {

Cell describe_sealing(const wire::DaemonStatus& daemon) {
  if (!daemon.why_not_sealed().empty()) return "not encrypted: " + daemon.why_not_sealed();
  if (daemon.rejected_frames() == 0) return "sealed with AES-GCM";
  return {cat("sealed with AES-GCM; forged, changed or replayed frames: ", daemon.rejected_frames()),
          Style::warning};
}

std::string describe_daemon(const wire::DaemonStatus& daemon) {
  std::vector<Row> rows;
  const auto line = [&](const char* label, const Cell& value) {
    rows.push_back({Cell(label, Style::heading), value});
  };
  line("node",
       cat(daemon.node(), ", release ", daemon.release(), ", up ", format_age(Duration(daemon.uptime_ns()))));
  line("progress", daemon.progress());
  for (const std::string& worker : daemon.workers()) line("worker", worker);
  if (daemon.listen().empty()) {
    line("peers", "none: the daemon was started without --listen");
  } else {
    line("listen", daemon.listen());
    line("security", {daemon.security(), daemon.certificate_problem().empty() ? Style::plain : Style::bad});
    line("data", describe_sealing(daemon));
    line("transport", cat(daemon.transport(), " on ", daemon.interface()));
    line("library", daemon.library());
    for (const std::string& reason : daemon.passed_over()) line("not used", {reason, Style::warning});
    if (daemon.tcp_threads() > 0) line("tcp threads", cat(daemon.tcp_threads(), " for each worker and NIC"));
    line("host bulk", daemon.bulk());
    line("gpu bulk", daemon.gpudirect());
    line("registry", cat(daemon.registry(), daemon.registry() == daemon.listen() ? " (this daemon)" : ""));
  }
  if (!daemon.registry_problem().empty()) line("problem", {daemon.registry_problem(), Style::bad});
  for (const std::string& gpu : daemon.gpus()) line("gpu", gpu);
  return format_table(rows);
}

std::string describe_nodes(const Status& status) {
  if (status.daemon.listen().empty() || status.nodes.empty()) return "";
  std::vector<Row> rows{headings({"NODE", "ADDRESS"})};
  for (const wire::NodeStatus& node : status.nodes) {
    const bool is_self = node.address() == status.daemon.listen();  // two daemons can claim one name
    rows.push_back({node.name(), cat(node.address(), is_self ? " (this one)" : "")});
  }
  return '\n' + format_table(rows);
}

std::string describe_jobs(const Status& status) {
  if (status.jobs.empty()) return "\nno jobs\n";
  std::vector<Row> rows{headings({"JOB", "USER", "HERE", figures("HOST"), figures("GPU"), "HOME", "STATE"})};
  for (const wire::JobStatus& job : status.jobs) {
    const std::vector<std::uint32_t> here(job.local_ranks().begin(), job.local_ranks().end());
    rows.push_back({job.name(), user_name(job.uid()),
                    cat(here.empty() ? "no rank" : describe_ranks(here), " of ", job.size()),
                    size_or_nothing(job.host_bytes()), size_or_nothing(job.gpu_bytes()), job.home(),
                    job.pause().empty() ? Cell("running", Style::good)
                                        : Cell("paused: " + job.pause(), Style::warning)});
  }
  return '\n' + format_table(rows);
}

}  // namespace

std::string status_as_text(const Status& status) {
  return describe_daemon(status.daemon) + describe_nodes(status) + describe_jobs(status);
}

std::string status_as_json(const Status& status) {
  const wire::DaemonStatus& daemon = status.daemon;

  Json nodes = Json::array();
  for (const wire::NodeStatus& node : status.nodes)
    nodes.push_back({{"name", node.name()}, {"address", or_null(node.address())}});
  Json jobs = Json::array();
  for (const wire::JobStatus& job : status.jobs) {
    jobs.push_back({{"name", job.name()},
                    {"uid", job.uid()},
                    {"size", job.size()},
                    {"local_ranks", job.local_ranks()},
                    {"nodes", job.nodes()},
                    {"home", or_null(job.home())},
                    {"pause", or_null(job.pause())},
                    {"host_bytes", job.host_bytes()},
                    {"gpu_bytes", job.gpu_bytes()}});
  }
  const Json whole{{"node", daemon.node()},
                   {"release", daemon.release()},
                   {"uptime_seconds", static_cast<double>(daemon.uptime_ns()) / 1e9},
                   {"progress", daemon.progress()},
                   {"listen", or_null(daemon.listen())},
                   {"transport", or_null(daemon.transport())},
                   {"library", or_null(daemon.library())},
                   {"passed_over", daemon.passed_over()},
                   {"host_bulk", or_null(daemon.bulk())},
                   {"gpu_bulk", or_null(daemon.gpudirect())},
                   {"security", or_null(daemon.security())},
                   {"sealed", !daemon.listen().empty() && daemon.why_not_sealed().empty()},
                   {"rejected_frames", daemon.rejected_frames()},
                   {"workers", daemon.workers()},
                   {"tcp_threads", daemon.tcp_threads()},
                   {"interface", or_null(daemon.interface())},
                   {"registry", or_null(daemon.registry())},
                   {"registry_problem", or_null(daemon.registry_problem())},
                   {"gpus", daemon.gpus()},
                   {"nodes", nodes},
                   {"jobs", jobs}};
  return format_json(whole);
}

}  // namespace farheap::cli
