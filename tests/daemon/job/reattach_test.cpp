// Ranks that speak the reattach protocol by hand: slowly, or with a state that they have made up.
#include <numeric>

#include "common/mapping.hpp"
#include "farheap/impl/ring.hpp"
#include "proto/daemon_connection.hpp"
#include "proto/limits.hpp"
#include "tests/harness/cluster.hpp"
#include "tests/harness/delay.hpp"

namespace farheap::testing {
namespace {

/// The only rank of its node. It has restored its ring, and the ranks from `present` on have left.
class ReattachingRank {
 public:
  ReattachingRank(const Cluster& cluster, int rank, int present, int size, int token = 1)
      : connection_(socket_, cluster.socket(rank)) {
    wire::Request request;
    wire::Reattach& reattach = *request.mutable_reattach();
    reattach.mutable_join()->set_name("returned");
    reattach.mutable_join()->set_rank(rank);
    reattach.mutable_join()->set_size(size);
    reattach.mutable_joined()->set_max_heap(kGiB);
    reattach.mutable_joined()->set_token(token);
    reattach.add_local_ranks(rank);
    for (int absent = present; absent < size; ++absent) reattach.add_absent(absent);
    EXPECT_EQ(ask(request), "");
    request.mutable_restore()->mutable_ring();
    EXPECT_EQ(ask(request, create_sealed_memory("ring", sizeof(impl::Ring))), "");
  }

  /// These return why that has failed, if it has.
  std::string restore(const wire::Chunk& chunk) {
    wire::Request request;
    *request.mutable_restore()->mutable_chunk() = chunk;
    return ask(request, create_sealed_memory("chunk", chunk.extent().bytes()));
  }
  std::string restore(const wire::AllocationTablePage& page) {
    wire::Request request;
    *request.mutable_restore()->mutable_page() = page;
    return ask(request);
  }
  std::string finish() {
    wire::Request request;
    request.mutable_restore()->mutable_end();
    return ask(request);
  }
  /// It is answered once the job runs again.
  std::string leave() {
    wire::Request request;
    request.mutable_leave();
    return ask(request);
  }

 private:
  std::string ask(const wire::Request& request, const Descriptor& attachment = {}) {
    connection_.send(request, attachment.get());
    wire::Reply reply;
    while ((reply = connection_.receive().reply).has_absent()) continue;
    return reply.job_failed() + reply.refused().text();
  }

  Descriptor socket_ = create_packet_socket();
  DaemonConnection connection_;
};

TEST(Reattach, MayTakeLongerThanTheHeartbeatLimitButNotThanTheGrace) {
  const auto outcome_with = [](const std::string& grace) {
    const Cluster cluster(2, {"--heartbeat-limit=1s", "--restart-grace=" + grace});
    ReattachingRank quick(cluster, 0, 2, 2);
    ReattachingRank slow(cluster, 1, 2, 2);
    EXPECT_EQ(quick.finish(), "");
    let_time_pass(3s);  // as in opening many GPUs
    slow.finish();
    return quick.leave();
  };
  EXPECT_EQ(outcome_with("60s"), "");
  expect_words(outcome_with("200ms"), {"did not come back"});
}

TEST(Reattach, TheTeamsOfAnAllocationTableAreCheckedAndPaidFor) {
  const Cluster cluster(1, {"--user-pinned-memory=16MiB"});
  wire::AllocationTablePage page;
  page.set_decision(1);
  page.mutable_team()->Resize(kMaxRanks / 2, 0);
  expect_words(ReattachingRank(cluster, 0, 1, 2).restore(page), {"a team without it"});

  ReattachingRank rank(cluster, 0, 1, kMaxRanks, 2);
  std::iota(page.mutable_team()->begin(), page.mutable_team()->end(), 0);
  std::string failure;
  for (int teams = 0; teams < 200 && failure.empty(); ++teams) {
    page.mutable_team()->RemoveLast();
    failure = rank.restore(page);
  }
  expect_words(failure, {"user_pinned_memory"});
}

TEST(Reattach, ManyAllocationsOfManyRanksThatHaveLeftDoNotStallTheDaemon) {
  const Cluster cluster(1, {"--restart-grace=120s"});
  ReattachingRank rank(cluster, 0, 1, kMaxRanks);
  wire::AllocationTablePage page;
  page.set_decision(1);
  page.add_chunks()->mutable_extent()->set_bytes(16 * kMiB);
  EXPECT_EQ(rank.restore(page.chunks(0)), "");
  for (std::uint64_t offset = 0; offset < 16 * kMiB; offset += kAllocationGrain) {
    wire::Extent& allocation = *page.add_allocations();
    allocation.set_offset(offset);
    allocation.set_bytes(kAllocationGrain);
    if (page.allocations_size() < 1024) continue;
    ASSERT_EQ(rank.restore(std::exchange(page, {})), "");
  }
  EXPECT_EQ(rank.finish(), "");
  EXPECT_EQ(rank.leave(), "");
}

}  // namespace
}  // namespace farheap::testing
