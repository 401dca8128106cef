#include "tools/cli/commands/rank_supervisor.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <iostream>

#include "tools/cli/commands/descendants.hpp"

namespace farheap::cli {
namespace {

/// After one rank fails, the others get this long to exit before SIGTERM, and as long again before SIGKILL.
constexpr Duration kGrace = std::chrono::seconds(3);

}  // namespace

void print_run_error(const std::string& line) { std::cerr << "farheap run: " + line + '\n'; }

RankSupervisor::RankSupervisor(const RunOptions& options, const RankEnvironment& environment)
    : options_(options),
      environment_(environment),
      no_input_(Descriptor::checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null")),
      log_file_(Descriptor::checked(memfd_create("farheap-joins", MFD_CLOEXEC), "create the log of joins")),
      log_(cat("/proc/", getpid(), "/fd/", log_file_.get())) {
  for (int rank = 0; rank < options.ranks; ++rank) start(rank, false);
}

void RankSupervisor::start(int rank, bool is_replacement) {
  Launch launch{.command = options_.command, .variables = environment_.variables_of(rank)};
  launch.variables["FARHEAP_REPLACEMENT"] = is_replacement ? "1" : "";
  launch.variables[JoinLog::kVariable] = keeps_going() ? log_.writer(started_) : "";
  if (started_ > 0) launch.descriptors[STDIN_FILENO] = no_input_.get();
  ranks_.emplace_back(rank, started_, is_replacement, launch);
  ++started_;
}

std::string RankSupervisor::describe(const Rank& rank) const {
  return cat(rank.is_replacement ? "the replacement of rank " : "rank ", rank.rank, " (node ",
             environment_.node_of(rank.rank).name, ')');
}

std::vector<int> RankSupervisor::reap() {
  std::vector<int> failed;
  int code = 0;
  ranks_.remove_if([&](Rank& rank) {
    const std::optional<Exit> exit = rank.process.wait();
    if (!exit || are_only_replacements_left_) return exit.has_value();
    if (exit->code == 0) {
      successes_.insert(rank.number);
      return true;
    }
    const bool is_known = options_.ranks_report && (exit->signal == 0 || exit->signal == SIGINT);
    if (!is_known) print_run_error(cat(describe(rank), ' ', exit->describe()));
    if (code == 0 || exit->signal != 0)
      code = exit->code;  // of those that end together, a killed one is the cause
    failed.push_back(rank.rank);
    return true;
  });
  if (first_failure_ == 0) first_failure_ = code;
  return failed;
}

/// A replacement that has not been taken in is of use only while a rank that could take it in is alive.
void RankSupervisor::continue_without(const std::vector<int>& failed) {
  const JoinLog::Summary joins = log_.read();
  const auto is_waiting = [&](const Rank& rank) {
    return rank.is_replacement && !joins.members.contains(rank.number);
  };
  if (!joins.members.empty() && std::ranges::all_of(ranks_, is_waiting)) {
    are_only_replacements_left_ = true;
    escalation_ = Clock::now();
    return;
  }
  for (const int rank : failed) {
    if (started_ - options_.ranks == options_.respawns) break;
    print_run_error(cat("starting a replacement for rank ", rank));
    try {
      start(rank, !joins.members.empty());  // Until the job has formed, it lacks an ordinary rank.
    } catch (const Failure& failure) {
      print_run_error(failure.what());
    }
  }
}

void RankSupervisor::escalate() {
  if (next_signal_ == SIGKILL) {
    std::set<pid_t> processes;
    for (const Rank& rank : ranks_) processes.insert(rank.process.id());
    stop_mps_clients(processes);
  }
  for (const Rank& rank : ranks_) rank.process.signal(next_signal_);
  next_signal_ = SIGKILL;
  escalation_ = Clock::now() + kGrace;
}

/// A program need not join any job.
bool RankSupervisor::has_last_job_succeeded() const {
  const JoinLog::Summary joins = log_.read();
  if (!joins.last_size) return std::ssize(successes_) == options_.ranks;
  return std::ssize(joins.last_members) == *joins.last_size &&
         std::ranges::includes(successes_, joins.last_members);
}

int RankSupervisor::run(const sigset_t& signals) {
  bool was_signalled = false;
  while (!ranks_.empty()) {
    const timespec period{.tv_sec = 0, .tv_nsec = Duration(std::chrono::milliseconds(100)).count()};
    const int caught = sigtimedwait(&signals, nullptr, &period);
    if (caught > 0 && caught != SIGCHLD) {
      if (first_failure_ == 0 || (keeps_going() && !was_signalled)) first_failure_ = 128 + caught;
      was_signalled = true;
      escalation_ = Clock::now();
    }
    const std::size_t running = ranks_.size();
    const std::vector<int> failed = reap();
    if (!is_stopping() && keeps_going() && ranks_.size() < running) continue_without(failed);
    if (!is_stopping() && !keeps_going() && !failed.empty()) escalation_ = Clock::now() + kGrace;
    if (Clock::now() >= escalation_) escalate();
  }
  return keeps_going() && !was_signalled && has_last_job_succeeded() ? 0 : first_failure_;
}

}  // namespace farheap::cli
