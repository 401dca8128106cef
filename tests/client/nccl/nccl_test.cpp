// NCCL's interface on host memory, which is what it runs on where there is no GPU.
#include <dlfcn.h>
#include <nccl.h>

#include <array>
#include <thread>

#include "tests/harness/cluster.hpp"

namespace farheap::testing {
namespace {

using Body = std::function<void(ncclComm_t comm, int rank)>;

void hide_gpus_and_use(const std::string& socket) {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  setenv("FARHEAP_SOCKET", socket.c_str(), 1);
}

std::deque<cli::Process> start_ranks(const Cluster& cluster, int ranks, const Body& body) {
  ncclUniqueId id{};
  EXPECT_EQ(ncclGetUniqueId(&id), ncclSuccess);
  return cluster.start(ranks, [=](const Options& options) {
    hide_gpus_and_use(options.socket);
    ncclComm_t comm = nullptr;
    ASSERT_EQ(ncclCommInitRank(&comm, ranks, id, options.rank), ncclSuccess);
    body(comm, options.rank);
    EXPECT_EQ(ncclCommDestroy(comm), ncclSuccess);
  });
}

void run_three_ranks(const Body& body) {
  const Cluster cluster(2);
  std::deque<cli::Process> ranks = start_ranks(cluster, 3, body);
  expect_success(ranks);
}

int sum_over(ncclComm_t comm, int value) {
  EXPECT_EQ(ncclAllReduce(&value, &value, 1, ncclInt, ncclSum, comm, nullptr), ncclSuccess);
  return value;
}

void expect_refusal(ncclResult_t result, ncclResult_t expected, const std::string& words) {
  EXPECT_EQ(result, expected);
  expect_words(ncclGetLastError(nullptr), {words});
}

using Three = std::array<int, 3>;

TEST(Nccl, EveryCollectiveMovesWhatItShould) {
  run_three_ranks([](ncclComm_t comm, int rank) {
    const Three own{10 * rank, 10 * rank + 1, 10 * rank + 2};
    auto* unused = reinterpret_cast<int*>(1);
    const auto expect = [](const Three& expected, const std::function<ncclResult_t(int*)>& call) {
      Three result{-1, -1, -1};
      EXPECT_EQ(call(result.data()), ncclSuccess);
      EXPECT_EQ(result, expected);
    };
    const Three none{-1, -1, -1};
    const int* from = own.data();
    expect({10, 11, 12},
           [&](int* to) { return ncclAllReduce(from, to, 3, ncclInt, ncclAvg, comm, nullptr); });
    expect(rank == 1 ? Three{20, 21, 22} : none, [&](int* to) {
      return ncclReduce(from, rank == 1 ? to : unused, 3, ncclInt, ncclMax, 1, comm, nullptr);
    });
    expect({rank, -1, -1},
           [&](int* to) { return ncclReduceScatter(from, to, 1, ncclInt, ncclMin, comm, nullptr); });
    expect({20, 21, 22}, [&](int* to) {
      return ncclBroadcast(rank == 2 ? from : unused, to, 3, ncclInt, 2, comm, nullptr);
    });
    expect({0, 10, 20}, [&](int* to) {  // Ranks may describe the same bytes by different types.
      return ncclAllGather(from, to, rank == 0 ? 4 : 1, rank == 0 ? ncclChar : ncclFloat, comm, nullptr);
    });
    expect(rank == 0 ? Three{0, 10, 20} : none,
           [&](int* to) { return ncclGather(from, to, 1, ncclInt, 0, comm, nullptr); });
    expect({10 + rank, -1, -1},
           [&](int* to) { return ncclScatter(rank == 1 ? from : unused, to, 1, ncclInt, 1, comm, nullptr); });
    expect({rank, 10 + rank, 20 + rank}, [&](int* to) {
      std::ranges::copy(own, to);
      return ncclAlltoAll(to, to, 1, ncclInt, comm, nullptr);
    });
  });
}

TEST(Nccl, APremultipliedSumTakesEachRanksScalar) {
  run_three_ranks([](ncclComm_t comm, int rank) {
    const auto sum = [&](auto scalar, auto value, ncclDataType_t type) {
      ncclRedOp_t op{};
      EXPECT_EQ(ncclRedOpCreatePreMulSum(&op, &scalar, type, ncclScalarHostImmediate, comm), ncclSuccess);
      scalar = {};
      EXPECT_EQ(ncclAllReduce(&value, &value, 1, type, op, comm, nullptr), ncclSuccess);
      EXPECT_EQ(ncclRedOpDestroy(op, comm), ncclSuccess);
      expect_refusal(ncclAllReduce(&value, &value, 1, type, op, comm, nullptr), ncclInvalidArgument,
                     "no operator");
      return value;
    };
    EXPECT_EQ(sum(rank / 2.0, 4.0, ncclDouble), 6.0);
    EXPECT_EQ(sum(~std::uint64_t{0}, std::uint64_t{5}, ncclUint64), -std::uint64_t{15});
    EXPECT_EQ(sum(std::uint16_t{0x4000}, std::uint16_t{0x3c00}, ncclHalf), 0x4600);  // 2 * 1 * 3
    EXPECT_EQ(sum(std::uint8_t{0x40}, std::uint8_t{0x38}, ncclFloat8e4m3), 0x4c);    // likewise
  });
}

TEST(Nccl, AGroupRunsItsCallsAtItsOutermostEnd) {
  run_three_ranks([](ncclComm_t comm, int rank) {
    Three inbox{-1, -1, -1};
    int total = 1;
    ncclGroupStart();
    ncclGroupStart();
    for (int peer = 0; peer < 3; ++peer)
      EXPECT_EQ(ncclSend(&rank, 1, ncclInt, peer, comm, nullptr), ncclSuccess);
    EXPECT_EQ(ncclAllReduce(&total, &total, 1, ncclInt, ncclSum, comm, nullptr), ncclSuccess);
    for (int peer = 0; peer < 3; ++peer)
      EXPECT_EQ(ncclRecv(&inbox.at(peer), 1, ncclInt, peer, comm, nullptr), ncclSuccess);
    EXPECT_EQ(ncclGroupEnd(), ncclSuccess);
    EXPECT_EQ(total, 1);
    EXPECT_EQ(ncclGroupEnd(), ncclSuccess);
    EXPECT_EQ(total, 3);
    EXPECT_EQ(inbox, (Three{0, 1, 2}));
  });
}

TEST(Nccl, BadCallsSayWhyAndLeaveTheCommunicatorUsable) {
  run_three_ranks([](ncclComm_t comm, int rank) {
    int value = 1;
    expect_refusal(ncclBcast(&value, 1, ncclInt, 3, comm, nullptr), ncclInvalidArgument,
                   "there is no rank 3");
    expect_refusal(ncclBcast(&value, 1, ncclNumTypes, 0, comm, nullptr), ncclInvalidArgument,
                   "no data type 12");
    expect_refusal(ncclCommCount(reinterpret_cast<ncclComm_t>(&value), &rank), ncclInvalidArgument,
                   "another library");
    expect_refusal(ncclGroupEnd(), ncclInvalidUsage, "has started no group");
    const auto make_window =
        reinterpret_cast<ncclResult_t (*)()>(dlsym(RTLD_DEFAULT, "ncclCommWindowRegister"));
    expect_refusal(make_window(), ncclInvalidUsage, "ncclCommWindowRegister: farheap has no NCCL windows");

    ncclGroupStart();
    EXPECT_EQ(ncclAllReduce(&value, &value, 1, ncclInt, ncclSum, comm, nullptr), ncclSuccess);
    EXPECT_EQ(ncclSend(&value, 1, ncclInt, -1, comm, nullptr), ncclInvalidArgument);
    expect_refusal(ncclGroupEnd(), ncclInvalidArgument, "there is no rank -1");
    EXPECT_EQ(sum_over(comm, value), 3);
  });
}

TEST(Nccl, ASplitOrdersItsRanksByKeyAndEndsByItself) {
  run_three_ranks([](ncclComm_t comm, int rank) {
    for (int round = 0; round < 2; ++round) {
      ncclComm_t part = comm;
      ASSERT_EQ(ncclCommSplit(comm, rank == 1 ? NCCL_SPLIT_NOCOLOR : 7, -rank, &part, nullptr), ncclSuccess);
      ASSERT_EQ(part == nullptr, rank == 1);
      if (part == nullptr) continue;
      int place = -1;
      EXPECT_EQ(ncclCommUserRank(part, &place), ncclSuccess);
      EXPECT_EQ(place, rank == 2 ? 0 : 1);
      EXPECT_EQ(sum_over(part, rank + 1), 4);
      EXPECT_EQ(ncclCommAbort(part), ncclSuccess);
    }
    EXPECT_EQ(sum_over(comm, 1), 3);
  });
}

TEST(Nccl, OneThreadCanDriveAllRanks) {
  const Cluster cluster(1);
  std::deque<cli::Process> processes = cluster.start(1, [](const Options& options) {
    hide_gpus_and_use(options.socket);
    std::array<ncclComm_t, 3> comms{};
    ASSERT_EQ(ncclCommInitAll(comms.data(), 3, nullptr), ncclSuccess);
    Three values{1, 2, 3};
    ncclGroupStart();
    for (int rank = 0; rank < 3; ++rank)
      ncclAllReduce(&values.at(rank), &values.at(rank), 1, ncclInt, ncclProd, comms.at(rank), nullptr);
    EXPECT_EQ(ncclGroupEnd(), ncclSuccess);
    EXPECT_EQ(values, (Three{6, 6, 6}));
    for (ncclComm_t comm : comms) EXPECT_EQ(ncclCommDestroy(comm), ncclSuccess);
  });
  expect_success(processes);
}

TEST(Nccl, SurvivorsSeeAnAsynchronousErrorAndCanShrink) {
  const Cluster cluster(2);
  std::deque<cli::Process> ranks = start_ranks(cluster, 3, [](ncclComm_t comm, int rank) {
    int value = 0;
    if (rank != 0) {
      ncclSend(&value, 1, ncclInt, 0, comm, nullptr);  // The failure may overtake its end.
    } else {
      for (const int peer : {1, 2}) ncclRecv(&value, 1, ncclInt, peer, comm, nullptr);
      raise(SIGKILL);
    }
    ncclResult_t error = ncclSuccess;
    ASSERT_TRUE(eventually(
        [&] { return ncclCommGetAsyncError(comm, &error) == ncclSuccess && error != ncclSuccess; }));
    expect_refusal(error, ncclRemoteError, "rank 0 (node node-0) disconnected");
    int excluded = 0;
    ncclComm_t rest = nullptr;
    ASSERT_EQ(ncclCommShrink(comm, &excluded, 1, &rest, nullptr, NCCL_SHRINK_ABORT), ncclSuccess);
    EXPECT_EQ(sum_over(rest, rank), 3);
    EXPECT_EQ(ncclCommDestroy(rest), ncclSuccess);
  });
  expect_success(ranks[1]);
  expect_success(ranks[2]);
}

TEST(Nccl, AnAbortEndsACallOfAnotherThread) {
  const Cluster cluster(1);
  std::deque<cli::Process> ranks = start_ranks(cluster, 2, [](ncclComm_t comm, int rank) {
    ncclComm_t copy = nullptr;
    ASSERT_EQ(ncclCommSplit(comm, 0, rank, &copy, nullptr), ncclSuccess);
    if (rank == 0) {
      std::array<int, 2> values{};
      const std::jthread caller([&] {
        ncclGroupStart();
        for (int& value : values) ncclSend(&value, 1, ncclInt, 1, copy, nullptr);
        EXPECT_EQ(ncclGroupEnd(), ncclRemoteError);
      });
      sum_over(comm, 0);  // The first send has arrived, and nothing receives the second.
      EXPECT_EQ(ncclCommAbort(copy), ncclSuccess);
    } else {
      EXPECT_EQ(ncclRecv(&rank, 1, ncclInt, 0, copy, nullptr), ncclSuccess);
      sum_over(comm, 0);
    }
    EXPECT_EQ(sum_over(comm, 1), 2);
  });
  expect_success(ranks);
}

}  // namespace
}  // namespace farheap::testing
