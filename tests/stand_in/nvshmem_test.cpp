// NVSHMEM's host calls on a node whose GPUs do not all map each other.
#include <nvshmem/library.h>

#include "tests/stand_in/described_node.hpp"

namespace farheap::testing {
namespace {

const farheap_team* nvshmem_team(nvshmem_team_t number) { return farheap_nvshmem_team("test", number); }

TEST_F(DescribedNode, NvshmemsSharedTeamHasOnlyPesThatItHasPointersTo) {
  describe("pcie_islands");
  const Cluster cluster(1, {"--gpu-peers=all"});
  for (const bool chooses_first : {true, false}) {
    std::deque<cli::Process> pes = cluster.start(4, [&](const Options& options) {
      setenv("FARHEAP_SOCKET", options.socket.c_str(), 1);
      setenv("FARHEAP_JOB", cat("nvshmem-", chooses_first).c_str(), 1);
      setenv("FARHEAP_RANK", cat(options.rank).c_str(), 1);
      setenv("FARHEAP_RANKS", "4", 1);
      if (chooses_first) choose_gpu(options.rank);
      nvshmem_init();
      EXPECT_EQ(farheap_team_size(nvshmem_team(NVSHMEM_TEAM_SHARED)), chooses_first ? 2 : 4);
      choose_gpu(options.rank);
      void* data = nvshmem_malloc(8);
      for (int pe = 0; pe < 4; ++pe) {
        const bool is_shared = farheap_team_translate(nvshmem_team(NVSHMEM_TEAM_WORLD), pe,
                                                      nvshmem_team(NVSHMEM_TEAM_SHARED)) >= 0;
        EXPECT_EQ(is_shared, pe / 2 == options.rank / 2);
        void* theirs = nullptr;
        farheap_peer_pointer(farheap_nvshmem_job("test", true), data, pe, &theirs);
        EXPECT_EQ(theirs != nullptr, is_shared);
      }
      nvshmem_free(data);
      nvshmem_finalize();
    });
    expect_success(pes);
  }
}

}  // namespace
}  // namespace farheap::testing
