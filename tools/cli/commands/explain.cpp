#include "tools/cli/commands/explain.hpp"

#include <map>

#include "tools/terminal/figures.hpp"
#include "tools/terminal/table.hpp"

namespace farheap::cli {
namespace {

using Ranks = std::vector<std::uint32_t>;

struct PeerPath {
  wire::RankReport::Peer moved;
  bool is_on_node = false;
  std::string why_gpu_is_proxied;
};

/// Returns the paths to the peers on the rank's node and to those that it has sent anything to. Every other
/// peer is on the proxied path and has had no traffic.
std::map<std::uint32_t, PeerPath> paths_of(const wire::RankReport& rank, const Explanation& explanation) {
  std::map<std::uint32_t, PeerPath> paths;
  for (const wire::RankReport::Peer& peer : rank.peers()) paths[peer.rank()].moved = peer;
  for (const wire::RankReport& other : explanation.ranks) {
    if (other.node() == rank.node() && (other.rank() != rank.rank() || paths.contains(other.rank())))
      paths[other.rank()].is_on_node = true;
  }
  for (const wire::RankReport::Unmapped& peer : rank.unmapped())
    paths[peer.rank()].why_gpu_is_proxied = peer.reason();
  return paths;
}

std::string describe_path(const PeerPath& path) {
  if (!path.is_on_node) return "proxied";
  return path.why_gpu_is_proxied.empty() ? "direct"
                                         : "direct, but GPU memory proxied: " + path.why_gpu_is_proxied;
}

Row row_for(const std::string& peers, const wire::RankReport::Peer& moved, const std::string& path) {
  return {peers,
          moved.operations() == 0 ? "" : cat(moved.operations()),
          size_or_nothing(moved.put_bytes()),
          size_or_nothing(moved.got_bytes()),
          size_or_nothing(moved.staged_bytes()),
          size_or_nothing(moved.rma_bytes()),
          path};
}

std::string describe_peers(const wire::RankReport& rank, const Explanation& explanation) {
  const std::map<std::uint32_t, PeerPath> paths = paths_of(rank, explanation);
  std::vector<Row> rows{headings({"PEER", figures("OPERATIONS"), figures("PUT"), figures("GOT"),
                                  figures("STAGED"), figures("BY RMA"), "PATH"})};
  std::map<std::string, Ranks> untouched;  // by path
  for (std::uint32_t peer = 0; peer < explanation.job.size(); ++peer) {
    const auto path = paths.find(peer);
    if (path == paths.end()) {
      if (peer != rank.rank()) untouched["proxied"].push_back(peer);
    } else if (path->second.moved.operations() == 0) {
      untouched[describe_path(path->second)].push_back(peer);
    } else {
      rows.push_back(row_for(describe_ranks({peer}), path->second.moved, describe_path(path->second)));
    }
  }
  if (rank.has_other_peers()) {
    rows.push_back(row_for(cat(rank.other_peers().rank(), " others"), rank.other_peers(), "proxied"));
    untouched.erase("proxied");
  }
  for (const auto& [path, peers] : untouched) rows.push_back(row_for(describe_ranks(peers), {}, path));
  return rows.size() > 1 ? format_table(rows, "  ") : "";
}

std::string describe_rank(const wire::RankReport& rank, const Explanation& explanation) {
  std::vector<Row> rows{
      {"gpu", rank.gpu().empty() ? "none" : rank.gpu()},
      {"cpus", rank.cpus().empty() ? "unknown" : rank.cpus()},
      {"nic", cat(rank.nics().empty() ? "none" : with_commas(rank.nics()), " (", rank.nic_reason(), ')')},
      {"worker", rank.worker()}};
  const auto heap = [&](const std::string& kind, std::uint64_t bytes, const std::string& bulk) {
    if (bytes > 0) rows.push_back({kind + " heap", format_size(bytes)});
    if (bytes > 0 && !rank.nics().empty()) rows.push_back({kind + " bulk", bulk});
  };
  heap("host", rank.host_heap_bytes(), rank.host_bulk());
  heap("gpu", rank.gpu_heap_bytes(), rank.gpu_bulk());
  if (rank.gpudirect_bytes() + rank.gpu_staged_bytes() > 0) {
    rows.push_back({"gpu traffic", cat(format_size(rank.gpudirect_bytes()), " by GPUDirect, ",
                                       format_size(rank.gpu_staged_bytes()), " staged")});
  }
  for (const wire::RankReport::Link& link : rank.links()) {
    rows.push_back({"over " + link.nic(), cat(format_size(link.sent_bytes()), " out, ",
                                              format_size(link.received_bytes()), " in")});
  }
  if (!rank.warning().empty()) rows.push_back({"warning", Cell(rank.warning(), Style::warning)});
  return cat('\n', paint(Style::heading, cat("rank ", rank.rank(), " on node ", printable(rank.node()))),
             '\n', format_table(rows, "  "), describe_peers(rank, explanation));
}

const char* state_of(const wire::JobReport& job) {
  if (!job.has_ended()) return "running";
  return job.failure().empty() ? "finished" : "failed";
}

Json counters_as_json(const wire::RankReport::Peer& moved) {
  return {{"operations", moved.operations()},
          {"put_bytes", moved.put_bytes()},
          {"got_bytes", moved.got_bytes()},
          {"staged_bytes", moved.staged_bytes()},
          {"rma_bytes", moved.rma_bytes()}};
}

Json rank_as_json(const wire::RankReport& rank, const Explanation& explanation) {
  Json peers = Json::array();
  for (const auto& [peer, path] : paths_of(rank, explanation)) {
    peers.push_back({{"rank", peer},
                     {"path", path.is_on_node ? "direct" : "proxied"},
                     {"why_gpu_is_proxied", or_null(path.why_gpu_is_proxied)}});
    peers.back().update(counters_as_json(path.moved));
  }
  Json links = Json::array();
  for (const wire::RankReport::Link& link : rank.links())
    links.push_back(
        {{"nic", link.nic()}, {"sent_bytes", link.sent_bytes()}, {"received_bytes", link.received_bytes()}});
  return {{"rank", rank.rank()},
          {"node", rank.node()},
          {"gpu", or_null(rank.gpu())},
          {"cpus", or_null(rank.cpus())},
          {"nics", rank.nics()},
          {"nic_reason", rank.nic_reason()},
          {"worker", rank.worker()},
          {"warning", or_null(rank.warning())},
          {"host_heap_bytes", rank.host_heap_bytes()},
          {"host_bulk", or_null(rank.host_bulk())},
          {"gpu_heap_bytes", rank.gpu_heap_bytes()},
          {"gpu_bulk", or_null(rank.gpu_bulk())},
          {"gpudirect_bytes", rank.gpudirect_bytes()},
          {"gpu_staged_bytes", rank.gpu_staged_bytes()},
          {"links", links},
          {"peers", peers},
          {"other_peers", rank.has_other_peers() ? counters_as_json(rank.other_peers()) : Json()}};
}

}  // namespace

std::string explanation_as_text(const Explanation& explanation) {
  const wire::JobReport& job = explanation.job;
  const std::string age = format_age(Duration(job.age_ns()));
  std::string text = cat("job ", quote(job.name()), " of user ", printable(user_name(job.uid())), ": ",
                         counted(job.size(), "rank"), " on ", counted(job.nodes(), "node"), ", ",
                         state_of(job), job.has_ended() ? cat(' ', age, " ago") : cat(" for ", age), '\n');
  if (!job.failure().empty()) text += paint(Style::bad, "cause: " + printable(job.failure())) + '\n';
  for (const std::string& gap : job.gaps())
    text += paint(Style::warning, "missing: " + printable(gap)) + '\n';
  for (const wire::RankReport& rank : explanation.ranks) text += describe_rank(rank, explanation);
  return text + "\nLoads and stores on the direct path bypass the daemon, and are not counted.\n";
}

std::string explanation_as_json(const Explanation& explanation) {
  const wire::JobReport& job = explanation.job;
  Json ranks = Json::array();
  for (const wire::RankReport& rank : explanation.ranks) ranks.push_back(rank_as_json(rank, explanation));
  return format_json({{"name", job.name()},
                      {"uid", job.uid()},
                      {"size", job.size()},
                      {"nodes", job.nodes()},
                      {"state", state_of(job)},
                      {"age_seconds", static_cast<double>(job.age_ns()) / 1e9},
                      {"failure", or_null(job.failure())},
                      {"missing", job.gaps()},
                      {"ranks", ranks}});
}

}  // namespace farheap::cli
