#include "daemon/job/recovery/heap_report.hpp"

#include <map>
#include <memory>
#include <utility>
#include <vector>

namespace farheap::daemon {
namespace {

/// What has yet to be reported.
struct HeapReportCursor {
  std::map<Rank, RankState>::const_iterator next_rank;
  Rank rank{};
  std::vector<wire::AllocationTablePage> pages = {};  // the unsent pages of `rank`
};

void finish_heap_report(const JobState& job) {
  wire::PeerMessage message = message_for(job.id());
  wire::Ranks& departed = *message.mutable_heap_reports_done();
  for (const auto& [rank, state] : job.ranks()) {
    if (!state.is_present) departed.add_ranks(index(rank));
  }
  job.send_to_coordinator(std::move(message));
}

void report_next_page(const JobState& job, const PauseState& pause,
                      const std::shared_ptr<HeapReportCursor>& cursor) {
  if (pause.phase() != PauseState::Phase::resuming) return;
  if (cursor->pages.empty()) {
    if (cursor->next_rank == job.ranks().end()) return finish_heap_report(job);
    cursor->rank = cursor->next_rank->first;
    cursor->pages = cursor->next_rank->second.table.pages();
    ++cursor->next_rank;
  }
  wire::PeerMessage message = message_for(job.id());
  message.mutable_heap_report()->set_rank(index(cursor->rank));
  *message.mutable_heap_report()->mutable_page() = std::move(cursor->pages.back());
  cursor->pages.pop_back();
  job.send_to_coordinator(std::move(message));
  job.node().loop.post(
      job.with_this_roster([&job, &pause, cursor] { report_next_page(job, pause, cursor); }));
}

}  // namespace

void report_heaps(const JobState& job, const PauseState& pause) {
  report_next_page(job, pause, std::make_shared<HeapReportCursor>(HeapReportCursor{job.ranks().begin()}));
}

}  // namespace farheap::daemon
