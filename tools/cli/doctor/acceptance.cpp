#include "tools/cli/doctor/acceptance.hpp"

#include <algorithm>

#include "tools/cli/commands/topo.hpp"
#include "tools/cli/doctor/test_ranks.hpp"
#include "tools/terminal/figures.hpp"

namespace farheap::cli {
namespace {

constexpr const char* kAfterCorruption =
    "run no job here until you know why, and attach the report to a bug report";

std::vector<LinkResult> run_link_test(const std::string& job_name, const std::vector<RankPlace>& places) {
  const Memory memory = places.front().gpu ? Memory::gpu : Memory::host;
  const auto body = [&](const Job& job) { return nlohmann::json(test_links(job, memory)).dump(); };
  return nlohmann::json::parse(run_test_ranks(job_name, places, body));
}

std::string describe_damage(const LinkResult& link) {
  return cat(counted(link.wrong_bytes, "byte"), " arrived wrong, and ", counted(link.lost_signals, "signal"),
             " and ", counted(link.lost_atomics, "atomic"), " were lost");
}

std::string find_why_proxied(const Explanation& explanation, const LinkResult& link) {
  for (const wire::RankReport::Unmapped& peer : explanation.ranks.at(link.from).unmapped()) {
    if (static_cast<int>(peer.rank()) == link.to) return peer.reason();
  }
  return "";
}

Json figures_as_json(Json start, const LinkResult& link) {
  start.update({{"bytes_per_second", link.bytes_per_second},
                {"wrong_bytes", link.wrong_bytes},
                {"lost_signals", link.lost_signals},
                {"lost_atomics", link.lost_atomics}});
  return start;
}

}  // namespace

AcceptanceTest::AcceptanceTest(const SystemInfo& info) : info_(info), gpus_(list_usable_gpus()) {}

/// A lone GPU gets two ranks.
Findings AcceptanceTest::test_gpus() {
  if (gpus_.empty()) return {{"gpu-links", Verdict::skipped, "no GPU can be used"}};
  std::unique_ptr<PrivateCluster> own;
  if (!info_.status) own = start_daemons(1, {});
  const std::string socket = own ? own->socket(0) : info_.socket;
  const auto count = static_cast<int>(gpus_.size());
  std::vector<RankPlace> places;
  for (int rank = 0; rank < std::max(count, 2); ++rank) places.push_back({socket, rank % count});

  const std::string job_name = make_job_name();
  const std::vector<LinkResult> results = run_link_test(job_name, places);
  const Explanation explanation = fetch_explanation(socket, job_name);
  for (LinkResult link : results) {
    if (link.from >= count) continue;
    std::string why_proxied = find_why_proxied(explanation, link);
    link.to %= count;
    gpu_links_.push_back({link, std::move(why_proxied)});
  }
  return judge_gpu_links();
}

Findings AcceptanceTest::judge_gpu_links() const {
  Findings findings;
  std::size_t proxied = 0;
  std::string first_reason;
  for (const auto& [link, why_proxied] : gpu_links_) {
    if (!link.is_intact()) {
      findings.push_back({"gpu-links", Verdict::failed,
                          cat("from GPU ", link.from, " to GPU ", link.to, ", ", describe_damage(link)),
                          kAfterCorruption});
    }
    if (!link.is_direct && ++proxied == 1) first_reason = why_proxied;
  }
  if (findings.empty()) {
    findings.push_back(
        {"gpu-links", Verdict::ok,
         cat("data, signals and atomics arrived intact on ", counted(gpu_links_.size(), "path"))});
  }
  if (proxied > 0) {
    findings.push_back(finding_from("gpu-links", Verdict::warning,
                                    cat("the daemon copies the data on ", counted(proxied, "path"),
                                        ", which is slower. On the first, ", first_reason),
                                    "give each job GPUs that have direct paths between them"));
  }
  return findings;
}

/// A daemon that serves its node alone uses no NIC, so the NICs are then those that it would use.
Findings AcceptanceTest::test_nics() {
  const wire::Topology topology = info_.has_peers() ? info_.topology : topology_of_this_machine();
  Findings findings;
  for (const wire::Topology::Nic& nic : topology.nics()) {
    if (!nic.is_chosen()) continue;
    findings.push_back(test_nic(nic.name(), std::nullopt));
    if (!gpus_.empty())
      findings.push_back(test_nic(nic.name(), find_gpu_of(nic.name(), topology).value_or(0)));
  }
  if (findings.empty())
    findings.push_back({"nic-links", Verdict::skipped, "this machine has no NIC that a daemon would use"});
  return findings;
}

std::optional<int> AcceptanceTest::find_gpu_of(const std::string& nic, const wire::Topology& topology) const {
  for (const wire::Topology::Gpu& gpu : topology.gpus()) {
    const auto usable = std::ranges::find(gpus_, gpu.bus_id());
    if (usable != gpus_.end() && std::ranges::count(gpu.nics(), nic) > 0)
      return static_cast<int>(usable - gpus_.begin());
  }
  return std::nullopt;
}

/// Both daemons are on this machine and send only test data, so they do without certificates.
Finding AcceptanceTest::test_nic(const std::string& nic, std::optional<int> gpu) {
  const std::string what = cat(nic, " with ", gpu ? cat("the memory of GPU ", *gpu) : "host memory");
  std::vector<std::string> flags{"--interface=" + nic, "--insecure"};
  if (info_.has_peers()) {
    const std::string& transport = info_.status->daemon.transport();
    flags.emplace_back(transport.starts_with("libfabric") ? "--transport=libfabric" : "--transport=ucx");
  }
  std::vector<LinkResult> results;
  try {
    const std::unique_ptr<PrivateCluster> cluster = start_daemons(2, flags);
    results = run_link_test(make_job_name(), {{cluster->socket(0), gpu}, {cluster->socket(1), gpu}});
  } catch (const Failure& failure) {
    return finding_from("nic-links", Verdict::failed, cat(what, ": ", failure.what()),
                        "check the NIC's link, or leave it out of the setting `interface`");
  }
  for (const LinkResult& link : results) nic_links_.push_back({nic, gpu ? Memory::gpu : Memory::host, link});
  const auto damaged = std::ranges::find(results, false, &LinkResult::is_intact);
  if (damaged != results.end())
    return {"nic-links", Verdict::failed, cat(what, ": ", describe_damage(*damaged)), kAfterCorruption};
  return {"nic-links", Verdict::ok,
          cat(what, ": data, signals and atomics arrived intact, at ",
              format_bandwidth(results[0].bytes_per_second))};
}

std::string AcceptanceTest::matrix_as_text() const {
  if (gpu_links_.empty()) return "";
  Row top{"FROM"};
  std::vector<Row> rows(gpus_.size() + 1, Row(gpus_.size() + 1, ""));
  for (std::size_t gpu = 0; gpu < gpus_.size(); ++gpu) {
    top.push_back(figures(cat("TO ", gpu)));
    rows[gpu + 1][0] = cat("GPU ", gpu);
  }
  rows[0] = headings(top);
  for (const auto& [link, why_proxied] : gpu_links_) {
    rows[link.from + 1][link.to + 1] =
        link.is_intact() ? Cell(cat(link.is_direct ? "" : "*", format_figure(link.bytes_per_second / 1e9)))
                         : Cell("wrong", Style::bad);
  }
  return cat("GB/s between GPUs, while all of them send. A star marks a path through the daemon.\n",
             format_table(rows));
}

Json AcceptanceTest::links_as_json() const {
  Json whole{{"gpus", gpus_}, {"between_gpus", Json::array()}, {"nics", Json::array()}};
  for (const auto& [link, why_proxied] : gpu_links_) {
    whole["between_gpus"].push_back(figures_as_json({{"from", link.from},
                                                     {"to", link.to},
                                                     {"path", link.is_direct ? "direct" : "proxied"},
                                                     {"why_proxied", or_null(why_proxied)}},
                                                    link));
  }
  for (const auto& [nic, memory, link] : nic_links_)
    whole["nics"].push_back(
        figures_as_json({{"nic", nic}, {"memory", memory == Memory::gpu ? "gpu" : "host"}}, link));
  return whole;
}

}  // namespace farheap::cli
