#include "tools/cli/commands/jobs.hpp"

#include <map>
#include <numeric>
#include <thread>

#include "common/failure.hpp"
#include "tools/launch/daemon_status.hpp"
#include "tools/terminal/figures.hpp"
#include "tools/terminal/table.hpp"

namespace farheap::cli {
namespace {

constexpr auto kSampleInterval = std::chrono::milliseconds(200);

using RankList = std::vector<std::uint32_t>;

struct Stall {
  RankList waiting;
  RankList awaited;
  std::string call;

  bool operator==(const Stall&) const = default;
};

struct JobView {
  wire::JobStatus status;
  JobProgress progress = {};
  std::vector<Stall> stalls = {};

  RankList departed() const {
    RankList ranks;
    for (const wire::RankProgress& rank : progress.ranks) {
      if (rank.has_left()) ranks.push_back(rank.rank());
    }
    return ranks;
  }
  bool is_running() const { return status.pause().empty() && stalls.empty(); }
  std::string state() const {
    if (!status.pause().empty()) return "paused";
    return stalls.empty() ? "running" : "stalled";
  }
};

/// Every collective call begins with a barrier, which no rank leaves before all have entered it.
void find_stalled_barriers(JobView& job) {
  std::map<std::uint64_t, std::map<std::uint32_t, std::uint64_t>> entered;  // by workspace, and then by rank
  for (const wire::RankProgress& rank : job.progress.ranks) {
    for (const wire::RankProgress::Team& team : rank.teams())
      entered[team.workspace()][rank.rank()] = team.barriers();
  }
  for (const auto& [workspace, ranks] : entered) {
    std::uint64_t latest = 0;
    for (const auto& [rank, barriers] : ranks) latest = std::max(latest, barriers);
    Stall stall;
    RankList team;
    for (const auto& [rank, barriers] : ranks) {
      team.push_back(rank);
      RankList& list = barriers == latest ? stall.waiting : stall.awaited;
      list.push_back(rank);
    }
    stall.call =
        cat("barrier ", latest, " of ", workspace == 0 ? "team world" : "a team of " + describe_ranks(team));
    if (!stall.awaited.empty()) job.stalls.push_back(std::move(stall));
  }
}

void find_stalled_allocations(JobView& job) {
  std::map<RankList, RankList> requesters;  // by team
  for (const wire::RankProgress& rank : job.progress.ranks) {
    if (rank.is_allocating())
      requesters[{rank.allocates_with().begin(), rank.allocates_with().end()}].push_back(rank.rank());
  }
  RankList world(job.status.size());
  std::iota(world.begin(), world.end(), 0);
  for (const auto& [team, ranks] : requesters) {
    Stall stall{ranks, {}, "an allocation by " + (team.empty() ? "team world" : describe_ranks(team))};
    std::ranges::set_difference(team.empty() ? world : team, ranks, std::back_inserter(stall.awaited));
    if (!stall.awaited.empty()) job.stalls.push_back(std::move(stall));
  }
}

/// Returns the current state of the jobs, by serial number.
std::map<std::uint64_t, JobView> sample_jobs(const std::string& socket) {
  std::map<std::uint64_t, JobView> jobs;
  for (const wire::JobStatus& status : fetch_status(socket).jobs) {
    try {
      JobView job{status, fetch_progress(socket, status.serial())};
      find_stalled_barriers(job);
      find_stalled_allocations(job);
      jobs[status.serial()] = std::move(job);
    } catch (const Failure& failure) {
      if (failure.code() != Code::job_failed) throw;  // it has ended meanwhile
    }
  }
  return jobs;
}

Row job_as_row(const JobView& job) {
  const wire::JobStatus& status = job.status;
  return {status.name(),           Cell(job.state(), job.is_running() ? Style::good : Style::warning),
          cat(status.size()),      cat(status.nodes()),
          user_name(status.uid()), format_age(Duration(status.age_ns()))};
}

/// Returns the lines that say what is wrong with a job, which are none if it is running with all its ranks.
std::string remarks_on(const JobView& job) {
  std::string text;
  const auto line = [&](const auto&... parts) { text += cat("  ", printable(cat(parts...)), '\n'); };
  if (!job.status.pause().empty()) line(job.status.pause());
  for (const auto& [waiting, awaited, call] : job.stalls)
    line(describe_ranks(waiting), waiting.size() == 1 ? " waits" : " wait", " for ", describe_ranks(awaited),
         " in ", call);
  if (const RankList gone = job.departed(); !gone.empty())
    line(describe_ranks(gone), gone.size() == 1 ? " has left" : " have left");
  for (const std::string& gap : job.progress.job.gaps()) line(gap);
  return text.empty() ? "" : cat("\njob ", quote(job.status.name()), " is ", job.state(), '\n', text);
}

Json job_as_json(const JobView& job) {
  Json waits = Json::array();
  for (const auto& [waiting, awaited, call] : job.stalls)
    waits.push_back({{"waiting", waiting}, {"awaited", awaited}, {"call", call}});
  return {{"name", job.status.name()},
          {"uid", job.status.uid()},
          {"size", job.status.size()},
          {"nodes", job.status.nodes()},
          {"age_seconds", static_cast<double>(job.status.age_ns()) / 1e9},
          {"state", job.state()},
          {"pause", or_null(job.status.pause())},
          {"waits", waits},
          {"left", job.departed()},
          {"gaps", job.progress.job.gaps()}};
}

}  // namespace

std::string show_jobs(const std::string& socket, bool json) {
  std::map<std::uint64_t, JobView> before = sample_jobs(socket);
  if (!before.empty()) std::this_thread::sleep_for(kSampleInterval);
  std::vector<Row> rows{headings({"JOB", "STATE", figures("RANKS"), figures("NODES"), "USER", "AGE"})};
  std::string remarks;
  Json list = Json::array();
  for (auto& [serial, job] : sample_jobs(socket)) {
    const std::vector<Stall>& earlier = before[serial].stalls;
    std::erase_if(job.stalls, [&](const Stall& stall) { return std::ranges::count(earlier, stall) == 0; });
    rows.push_back(job_as_row(job));
    remarks += remarks_on(job);
    list.push_back(job_as_json(job));
  }
  if (json) return format_json({{"jobs", list}});
  return list.empty() ? "no jobs\n" : format_table(rows) + remarks;
}

}  // namespace farheap::cli
