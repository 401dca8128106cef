#include "daemon/telemetry/exposition.hpp"

#include <prometheus/text_serializer.h>

#include <limits>
#include <set>

namespace farheap::daemon {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

Labels with(Labels labels, std::string name, std::string_view value) {
  labels.push_back({std::move(name), std::string(value)});
  return labels;
}

double in_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

/// The series of one scrape, in families. Each has the label `node`.
class MetricsPage {
 public:
  explicit MetricsPage(std::string node) : node_(std::move(node)) {}

  void counter(const std::string& name, std::string_view help, const Labels& labels, std::uint64_t value) {
    add(name + "_total", help, MetricType::Counter, labels).counter.value = static_cast<double>(value);
  }

  template <class Number>
  void gauge(const std::string& name, std::string_view help, const Labels& labels, Number value) {
    add(name, help, MetricType::Gauge, labels).gauge.value = static_cast<double>(value);
  }

  void histogram(const std::string& name, std::string_view help, const Labels& labels,
                 const Latencies<std::uint64_t>& latencies) {
    ClientMetric::Histogram& histogram = add(name, help, MetricType::Histogram, labels).histogram;
    histogram.sample_sum = in_seconds(Duration(latencies.nanoseconds));
    for (std::size_t i = 0; i < latencies.buckets.size(); ++i) {
      const double bound = i < kLatencyBounds.size() ? in_seconds(kLatencyBounds.at(i))
                                                     : std::numeric_limits<double>::infinity();
      histogram.sample_count += latencies.buckets.at(i);
      histogram.bucket.push_back({histogram.sample_count, bound});
    }
  }

  std::string text() && {
    std::vector<prometheus::MetricFamily> families;
    families.reserve(families_.size());
    for (auto& [name, family] : families_) families.push_back(std::move(family));
    return prometheus::TextSerializer().Serialize(families);
  }

 private:
  /// A label with no value is left out, as Prometheus would.
  ClientMetric& add(const std::string& name, std::string_view help, MetricType type, const Labels& labels) {
    prometheus::MetricFamily& family = families_[name];
    if (family.name.empty()) family = {"farheap_" + name, std::string(help), type};
    ClientMetric& series = family.metric.emplace_back();
    series.label.push_back({"node", node_});
    for (const auto& [key, value] : labels) {
      if (!value.empty()) series.label.push_back({key, printable(value)});
    }
    return series;
  }

  std::string node_;
  std::map<std::string, prometheus::MetricFamily> families_;
};

/// Returns the `kMaxListed` entries of a map for which `size_of` is largest.
template <class Map, class SizeOf>
std::vector<const typename Map::value_type*> largest_entries(const Map& map, SizeOf size_of) {
  std::vector<const typename Map::value_type*> entries;
  entries.reserve(map.size());
  for (const auto& entry : map) entries.push_back(&entry);
  std::ranges::stable_sort(entries, std::greater(),
                           [&](const auto* entry) { return size_of(entry->second); });
  entries.resize(std::min(entries.size(), kMaxListed));
  return entries;
}

/// Chooses the oldest jobs, so that a job keeps its series once it has them. Duplicates are left out, because
/// a rank that reattaches after a restart chooses its job's tag and so could give two jobs the same labels.
std::vector<const JobSnapshot*> listed_jobs(const std::vector<JobSnapshot>& jobs) {
  std::map<std::uint64_t, const JobSnapshot*> by_age;
  for (const JobSnapshot& job : jobs) by_age[job.serial] = &job;
  std::vector<const JobSnapshot*> listed;
  std::map<uid_t, std::set<std::pair<std::string, std::uint32_t>>> of_user;
  for (const auto& [serial, job] : by_age) {
    auto& own = of_user[job->uid];
    if (listed.size() < kMaxListed && own.size() < kMaxListedPerUser &&
        own.emplace(printable(job->name), job->run).second)
      listed.push_back(job);
  }
  return listed;
}

void add_daemon_metrics(MetricsPage& page, const MetricsSnapshot& snapshot) {
  page.gauge("build_info", "Always 1. The label has the daemon's release.", {{"version", FARHEAP_RELEASE}},
             1);
  page.gauge("start_time_seconds", "When the daemon started, since the Unix epoch.", {},
             in_seconds(snapshot.started.time_since_epoch()));
  if (snapshot.certificate_expiry) {
    page.gauge("certificate_expiry_timestamp_seconds", "When the node's certificate ends.", {},
               in_seconds(snapshot.certificate_expiry->time_since_epoch()));
  }
  page.gauge("registry_up", "Whether the registry answers and lists this node.", {}, snapshot.is_listed);
  page.gauge("cluster_nodes", "Nodes that the registry last listed.", {}, snapshot.cluster_nodes);
}

void add_traffic_metrics(MetricsPage& page, const std::string& of, const Labels& labels,
                         const ByteCounts<std::uint64_t>& flow) {
  const std::string help = cat("Bytes of frames and RMA by ", of, ", whichever node asked for them.");
  page.counter(of + "_bytes", help, with(labels, "direction", "sent"), flow.sent_bytes);
  page.counter(of + "_bytes", help, with(labels, "direction", "received"), flow.received_bytes);
  page.counter(of + "_operations", cat("Completed operations of this node's ranks, by ", of, '.'), labels,
               flow.operations);
}

void add_network_metrics(MetricsPage& page, const MetricsSnapshot& snapshot) {
  page.counter("rejected_frames", "Sealed frames that were forged, changed or replayed.", {},
               snapshot.rejected_frames);
  for (const NicSnapshot& nic : snapshot.nics) {
    const Labels labels{{"nic", nic.name}, {"transport", snapshot.transport}};
    page.gauge("nic_up", "Whether the NIC has a link.", labels, nic.is_up);
    add_traffic_metrics(page, "nic", labels, nic.flow);
  }
  const auto bytes = [](const ByteCounts<std::uint64_t>& flow) {
    return flow.sent_bytes + flow.received_bytes;
  };
  for (const auto* peer : largest_entries(snapshot.peer_flows, bytes))
    add_traffic_metrics(page, "peer", {{"peer", peer->first}}, peer->second);
  for (const auto* peer : largest_entries(snapshot.peers_up, std::logical_not())) {
    page.gauge("peer_up", "Whether a daemon that this one has called answered, and is still listed.",
               {{"peer", peer->first}}, peer->second);
  }
}

/// The node's series and each job's differ only in `prefix` and `labels`.
void add_work_metrics(MetricsPage& page, const std::string& prefix, const Labels& labels, const Work& work) {
  page.counter(prefix + "operations", "Operations that ranks here have sent by the proxied path.", labels,
               work.operations);
  constexpr std::string_view kData = "Data of those operations. The direct path is not counted.";
  page.counter(prefix + "data_bytes", kData, with(labels, "operation", "put"), work.put_bytes);
  page.counter(prefix + "data_bytes", kData, with(labels, "operation", "get"), work.got_bytes);
  constexpr std::string_view kGpu = "Bytes of GPU memory here that NICs moved, or that the daemon staged.";
  page.counter(prefix + "gpu_bytes", kGpu, with(labels, "via", "gpudirect"), work.gpudirect_bytes);
  page.counter(prefix + "gpu_bytes", kGpu, with(labels, "via", "staging"), work.gpu_staged_bytes);
  page.counter(prefix + "deferred_commands", "Commands that had to wait for room on the way to their target.",
               labels, work.deferred_commands);
}

void add_job_metrics(MetricsPage& page, const MetricsSnapshot& snapshot) {
  const auto paused = std::ranges::count(snapshot.jobs, true, &JobSnapshot::is_paused);
  constexpr std::string_view kJobs = "Jobs that have ranks here.";
  page.gauge("jobs", kJobs, {{"state", "running"}}, std::ssize(snapshot.jobs) - paused);
  page.gauge("jobs", kJobs, {{"state", "paused"}}, paused);

  for (const JobSnapshot* job : listed_jobs(snapshot.jobs)) {
    const Labels labels{{"job_name", job->name}, {"uid", cat(job->uid)}, {"run", hex(job->run).substr(2)}};
    add_work_metrics(page, "job_", labels, job->work);
    page.gauge("job_ranks", "The job's ranks here that have not left.", labels, job->ranks);
    page.gauge("job_paused", "Whether the job waits for a daemon.", labels, job->is_paused);
    page.gauge("job_ring_depth", "Commands that are not complete, in the job's deepest ring here.", labels,
               job->ring_depth);
    page.gauge("job_full_rings", "The job's rings here that are so full that callers wait.", labels,
               job->full_rings);
    constexpr std::string_view kHeaps = "The size of the job's heaps here.";
    page.gauge("job_heap_bytes", kHeaps, with(labels, "memory", "host"), job->host_heap_bytes);
    page.gauge("job_heap_bytes", kHeaps, with(labels, "memory", "gpu"), job->gpu_heap_bytes);
  }
}

void add_memory_metrics(MetricsPage& page, const Quotas::Usage& usage) {
  const auto bytes = [](const Quotas::UserMemory& held) { return held.host_memory + held.gpu_memory; };
  constexpr std::string_view kHeld = "Memory that counts against a user's quota.";
  for (const auto* user : largest_entries(usage.users, bytes)) {
    const Labels labels{{"uid", cat(user->first)}};
    page.gauge("user_memory_bytes", kHeld, with(labels, "memory", "host"), user->second.host_memory);
    for (const auto& [gpu, held] : user->second.by_gpu)
      page.gauge("user_memory_bytes", kHeld, with(with(labels, "memory", "gpu"), "gpu", gpu), held);
  }
  for (const auto& [memory, limit] : {std::pair("host", usage.limits_for_each.pinned_memory),
                                      std::pair("gpu", usage.limits_for_each.gpu_memory)}) {
    if (limit != 0) page.gauge("user_memory_limit_bytes", "Each user's quota.", {{"memory", memory}}, limit);
  }
  page.gauge("host_memory_bytes", "Host memory that all users hold.", {}, usage.all.pinned_memory);
  page.gauge("host_memory_limit_bytes", "Host memory that all users may hold.", {},
             usage.limits_for_all.pinned_memory);
}

/// Each cause has its series from the start, or Prometheus would miss the first increase.
void add_failure_metrics(MetricsPage& page, const MetricsSnapshot& snapshot) {
  for (std::size_t cause = 0; cause < kCauseNames.size(); ++cause) {
    page.counter("failed_jobs", "Jobs with ranks here that have failed.",
                 with({}, "cause", kCauseNames.at(cause)), snapshot.failures.at(cause));
  }
  std::map<std::string_view, std::uint64_t> refusals{{"other", 0}};
  const std::map<Code, std::string_view> names{{Code::invalid_argument, "invalid_argument"},
                                               {Code::unavailable, "unavailable"},
                                               {Code::exhausted, "exhausted"},
                                               {Code::incompatible, "incompatible"}};
  for (const auto& [code, name] : names) refusals[name] = 0;
  for (const auto& [code, count] : snapshot.refusals)
    refusals[names.contains(code) ? names.at(code) : "other"] += count;
  for (const auto& [name, count] : refusals)
    page.counter("refused_requests", "Requests of clients that were refused.", with({}, "cause", name),
                 count);
}

}  // namespace

std::string format_metrics(const MetricsSnapshot& snapshot) {
  MetricsPage page(snapshot.node);
  add_daemon_metrics(page, snapshot);
  add_network_metrics(page, snapshot);
  add_work_metrics(page, "", {}, snapshot.work);
  constexpr std::string_view kLatency = "From leaving its ring to completion, for a sample of operations.";
  page.histogram("completion_latency_seconds", kLatency, {{"size", "small"}}, snapshot.latencies[0]);
  page.histogram("completion_latency_seconds", kLatency, {{"size", "bulk"}}, snapshot.latencies[1]);
  add_job_metrics(page, snapshot);
  add_memory_metrics(page, snapshot.usage);
  add_failure_metrics(page, snapshot);
  return std::move(page).text();
}

}  // namespace farheap::daemon
