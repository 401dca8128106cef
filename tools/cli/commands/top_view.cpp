#include "tools/cli/commands/top_view.hpp"

#include <array>
#include <map>

#include "tools/terminal/figures.hpp"
#include "tools/terminal/table.hpp"

namespace farheap::cli {
namespace {

/// Operations and bytes per second.
struct Rates {
  double operations = 0;
  double out = 0;
  double in = 0;

  void add(const wire::Flow& before, const wire::Flow& now, double seconds) {
    const auto rate = [&](std::uint64_t from, std::uint64_t to) {
      return to > from && seconds > 0 ? static_cast<double>(to - from) / seconds : 0;
    };
    operations += rate(before.operations(), now.operations());
    out += rate(before.out_bytes(), now.out_bytes());
    in += rate(before.in_bytes(), now.in_bytes());
  }
};

struct Activity {
  std::map<std::uint64_t, Rates> jobs;  // by serial
  std::map<std::string, Rates> nics;
  std::map<std::string, Rates> peers;
  std::map<std::string, std::size_t> jobs_of_peers;
};

using Flows = google::protobuf::RepeatedPtrField<wire::Flow>;

/// An entry that is missing from `before` counts as having been zero, unless `before` was full and may have
/// left it out.
void add_flows(std::map<std::string, Rates>& rates, const Flows& before, const Flows& now, double seconds) {
  for (const wire::Flow& flow : now) {
    const auto earlier = std::ranges::find(before, flow.name(), &wire::Flow::name);
    if (earlier != before.end() || before.size() < wire::JobStatus::MOST_PEERS)
      rates[flow.name()].add(earlier != before.end() ? *earlier : wire::Flow(), flow, seconds);
  }
}

/// It uses the daemon's clock, so a report that arrives late does not distort the rates.
Activity activity_between(const Status& before, const Status& now) {
  const double seconds =
      (static_cast<double>(now.daemon.uptime_ns()) - static_cast<double>(before.daemon.uptime_ns())) / 1e9;
  Activity activity;
  for (const wire::JobStatus& job : now.jobs) {
    const auto found = std::ranges::find(before.jobs, job.serial(), &wire::JobStatus::serial);
    const wire::JobStatus& earlier =
        found != before.jobs.end() ? *found : wire::JobStatus::default_instance();
    activity.jobs[job.serial()].add(earlier.moved(), job.moved(), seconds);
    add_flows(activity.nics, earlier.nics(), job.nics(), seconds);
    add_flows(activity.peers, earlier.peers(), job.peers(), seconds);
    for (const wire::Flow& peer : job.peers()) ++activity.jobs_of_peers[peer.name()];
  }
  return activity;
}

/// A table whose rows are in the order of their traffic.
class Ranking {
 public:
  explicit Ranking(Row its_headings) : headings_(headings(std::move(its_headings))) {}

  void add(const Rates& rates, Row row) { rows_.emplace(rates.out + rates.in, std::move(row)); }
  std::size_t size() const { return rows_.size(); }

  /// Takes at most `room` lines under its headings, and at least one.
  std::string text(std::size_t room, const std::string& if_empty) const {
    std::vector<Row> rows{headings_};
    if (size() > room) rows.front().front().text += cat(" (", room, " of ", size(), ')');
    for (auto row = rows_.begin(); row != rows_.end() && rows.size() <= room; ++row)
      rows.push_back(row->second);
    return cat('\n', format_table(rows), rows_.empty() ? paint(Style::faint, if_empty) + '\n' : "");
  }

 private:
  Row headings_;
  std::multimap<double, Row, std::greater<>> rows_;
};

/// Rates are never wider than this, so the columns do not jump as they change.
Cell rate_heading(const std::string& name) { return figures(std::string(9 - name.size(), ' ') + name); }
std::string bytes_cell(double rate) { return rate > 0 ? format_bandwidth(rate) : ""; }
std::string operations_cell(double rate) { return rate > 0 ? format_rate(rate) : ""; }

Ranking rank_jobs(const Status& status, Activity& activity) {
  constexpr std::size_t kLongestName = 32;
  Ranking jobs({"JOB", rate_heading("PUT"), rate_heading("GOT"), rate_heading("OPS"), figures("RANKS"),
                figures("HOST"), figures("GPU"), "STATE", "USER", "AGE"});
  for (const wire::JobStatus& job : status.jobs) {
    const Rates& rates = activity.jobs[job.serial()];
    const std::string name = printable(job.name());
    jobs.add(rates, {width_of(name) > kLongestName ? clip(name, kLongestName - 3) + "..." : name,
                     bytes_cell(rates.out), bytes_cell(rates.in), operations_cell(rates.operations),
                     cat(job.local_ranks_size(), '/', job.size()), size_or_nothing(job.host_bytes()),
                     size_or_nothing(job.gpu_bytes()),
                     job.pause().empty() ? Cell("running", Style::good) : Cell("paused", Style::warning),
                     user_name(job.uid()), format_age(Duration(job.age_ns()))});
  }
  return jobs;
}

Ranking rank_nics(const Sample& sample, Activity& activity) {
  Ranking nics({"NIC", rate_heading("OUT"), rate_heading("IN"), figures("LOAD"), "LINK", "KIND"});
  for (const wire::Topology::Nic& nic : sample.topology.nics()) {
    if (!nic.is_chosen()) continue;
    const Rates& rates = activity.nics[nic.name()];
    const double capacity = static_cast<double>(nic.megabits()) * 1e6 / 8;
    nics.add(rates,
             {nic.name(), bytes_cell(rates.out), bytes_cell(rates.in),
              capacity > 0 ? cat(std::lround(100 * std::max(rates.out, rates.in) / capacity), '%') : "",
              nic.skipped().empty() ? Cell("up", Style::good) : Cell("down", Style::bad), nic.medium()});
  }
  return nics;
}

Ranking rank_peers(const Status& status, Activity& activity) {
  std::map<std::string, Cell> addresses;
  for (const wire::NodeStatus& node : status.nodes) addresses.emplace(node.name(), node.address());
  for (const auto& [name, jobs] : activity.jobs_of_peers)
    addresses.try_emplace(name, "not in the registry", Style::warning);
  addresses.erase(status.daemon.node());

  Ranking peers(
      {"PEER", rate_heading("PUT"), rate_heading("GOT"), rate_heading("OPS"), figures("JOBS"), "ADDRESS"});
  for (const auto& [name, address] : addresses) {
    const Rates& rates = activity.peers[name];
    peers.add(rates, {name, bytes_cell(rates.out), bytes_cell(rates.in), operations_cell(rates.operations),
                      cat(activity.jobs_of_peers[name]), address});
  }
  return peers;
}

/// Shares the lines among the tables, one at a time in turn. Each gets at least one, and no more than it
/// wants.
std::array<std::size_t, 3> share_lines(const std::array<std::size_t, 3>& wanted, std::size_t lines) {
  std::array<std::size_t, 3> shares{1, 1, 1};
  std::size_t dealt = shares.size();
  std::size_t before = 0;
  while (dealt != before) {
    before = dealt;
    for (std::size_t i = 0; i < shares.size() && dealt < lines; ++i) {
      if (shares[i] >= wanted[i]) continue;
      ++shares[i];
      ++dealt;
    }
  }
  return shares;
}

}  // namespace

std::string top_view(const Sample& before, const Sample& now, std::size_t lines) {
  const wire::DaemonStatus& daemon = now.status.daemon;
  std::string text =
      cat(paint(Style::heading, printable(daemon.node())), ": up ", format_age(Duration(daemon.uptime_ns())),
          ", ", counted(now.status.jobs.size(), "job"));
  if (!daemon.listen().empty())
    text += cat(", ", counted(now.status.nodes.size(), "node"), ", ", printable(daemon.transport()));
  text += '\n';
  if (!daemon.registry_problem().empty())
    text += paint(Style::bad, printable(daemon.registry_problem())) + '\n';

  Activity activity = activity_between(before.status, now.status);
  const Ranking jobs = rank_jobs(now.status, activity);
  const Ranking nics = rank_nics(now, activity);
  const Ranking peers = rank_peers(now.status, activity);
  const auto taken = static_cast<std::size_t>(std::ranges::count(text, '\n')) + 6;  // gaps and headings
  const auto shares = share_lines({jobs.size(), nics.size(), peers.size()}, lines - std::min(lines, taken));
  const std::string alone =
      daemon.listen().empty() ? "none: the daemon was started without --listen" : "none";
  return cat(text, jobs.text(shares[0], "none"), nics.text(shares[1], alone), peers.text(shares[2], alone));
}

}  // namespace farheap::cli
