// How short operations from other nodes reach GPU memory while the target's kernels run, whichever way the
// daemon chooses for them.
#include <algorithm>
#include <numeric>
#include <random>

#include "farheap/device.cuh"
#include "tests/harness/bytes.hpp"
#include "tests/harness/fabric.hpp"
#include "tests/harness/kernels.cuh"
#include "tests/harness/programs.hpp"
#include "tests/harness/seeds.hpp"

namespace farheap::testing {
namespace {

using Word = std::uint64_t;

/// Ranks 0 and 1 are on another node than the target, and rank 2 is its neighbour.
constexpr int kTarget = 3;
constexpr unsigned kTokens = 1500;  // of each sender
constexpr unsigned kAllTokens = kTarget * kTokens;

/// One put, and the way in which its sender signals it.
struct Token {
  enum Signal { by_add, by_set, after_fence };

  std::size_t offset;
  std::size_t bytes;
  Signal signal;
};

std::vector<Token> draw_tokens(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  // Fences leave little to batch, so only some seeds have them.
  const unsigned signals = seed % 2 == 0 ? 3 : 2;
  std::vector<Token> tokens;
  for (std::size_t end = 0; tokens.size() < kAllTokens; end = tokens.back().offset + tokens.back().bytes) {
    const std::size_t most = std::size_t{1} << random() % 17;
    tokens.push_back(
        {end + random() % 3, 1 + random() % most, static_cast<Token::Signal>(random() % signals)});
  }
  return tokens;
}

/// The symmetric memory of the test.
struct Places {
  const Byte* source;
  Byte* target;
  Word* signals;   // one for each token
  Word* tickets;   // what each token's fetch-add has returned, on its sender
  Word* total;     // which those add to
  unsigned* sums;  // two words in one cell, which the tokens add to in turn
};

__global__ void send_tokens(Device fabric, const Token* tokens, Places places) {
  const unsigned warps = gridDim.x * blockDim.x / 32;
  for (unsigned i = (blockIdx.x * blockDim.x + threadIdx.x) / 32; i < kTokens; i += warps) {
    const unsigned index = fabric.rank() * kTokens + i;
    const auto [offset, bytes, signal] = tokens[index];
    Word* word = places.signals + index;
    if (signal == Token::after_fence) {
      fabric.put_nbi(warp, places.target + offset, places.source + offset, bytes, kTarget);
      fabric.fence(warp);
      if (threadIdx.x % 32 == 0) fabric.put_value(word, 1, kTarget);
    } else {
      fabric.put_signal_nbi(warp, places.target + offset, places.source + offset, bytes,
                            signal == Token::by_add ? atomic::add(word, 1) : atomic::set(word, 1), kTarget);
    }
    if (threadIdx.x % 32 != 0) continue;
    fabric.apply(atomic::add(places.sums + index % 2, index), kTarget);
    fabric.fetch_nbi(places.tickets + index, atomic::add(places.total, 1), kTarget);
  }
}

void send_tokens_from_host(const Job& job, const std::vector<Token>& tokens, Places places) {
  for (unsigned index = job.rank() * kTokens; index < (job.rank() + 1) * kTokens; ++index) {
    const auto [offset, bytes, signal] = tokens[index];
    Word* word = places.signals + index;
    if (signal == Token::after_fence) {
      job.put_nbi(places.target + offset, places.source + offset, bytes, kTarget);
      job.fence();
      job.put_value(word, 1, kTarget);
    } else {
      job.put_signal_nbi(places.target + offset, places.source + offset, bytes,
                         signal == Token::by_add ? atomic::add(word, 1) : atomic::set(word, 1), kTarget);
    }
    job.apply(atomic::add(places.sums + index % 2, index), kTarget);
    job.fetch_nbi(places.tickets + index, atomic::add(places.total, 1), kTarget);
  }
}

/// Each warp checks a token's data as soon as its signal has come.
__global__ void check_tokens(Device fabric, const Token* tokens, Places places, unsigned* wrong) {
  const unsigned warps = gridDim.x * blockDim.x / 32;
  for (unsigned i = (blockIdx.x * blockDim.x + threadIdx.x) / 32; i < kAllTokens; i += warps) {
    if (!fabric.wait(warp, until(places.signals + i, Compare::at_least, 1))) return;
    const Token token = tokens[i];
    for (std::size_t at = token.offset + threadIdx.x % 32; at < token.offset + token.bytes; at += 32) {
      if (places.target[at] != places.source[at]) atomicAdd(wrong, 1);
    }
  }
}

/// Returns the tickets of all the senders.
std::vector<Word> gather_tickets(const Job& job, const Word* tickets) {
  std::vector<Word> all(kAllTokens);
  for (int rank = 0; rank < kTarget; ++rank)
    job.get(&all[rank * kTokens], tickets + rank * kTokens, kTokens, rank);
  return all;
}

void exchange_tokens(Job& job, std::uint64_t seed) {
  const std::vector<Token> tokens = draw_tokens(seed);
  const Bytes data = noise(tokens.back().offset + tokens.back().bytes, seed);
  const auto source = job.allocate<Byte>(data.size(), Memory::gpu);
  const auto target = job.allocate<Byte>(data.size(), Memory::gpu);
  const auto words = job.allocate<Word>(2 * kAllTokens + 1, Memory::gpu);
  const auto sums = job.allocate<unsigned>(2, Memory::gpu);
  const Places places{source.data(),      target.data(),          words.data(),
                      &words[kAllTokens], &words[2 * kAllTokens], sums.data()};
  write_plainly(source.data(), data);
  const auto listed = upload(tokens);
  const auto wrong = upload(std::vector<unsigned>(1));
  job.barrier();

  if (job.rank() == 1) {
    send_tokens_from_host(job, tokens, places);
  } else if (job.rank() == kTarget) {
    check_tokens<<<16, 256>>>(job.device(), listed.get(), places, wrong.get());
  } else {
    send_tokens<<<8, 256>>>(job.device(), listed.get(), places);
  }
  finish_kernels();
  job.barrier();

  Bytes expected(data.size());
  std::vector<unsigned> expected_sums(2);
  for (unsigned index = 0; index < kAllTokens; ++index) {
    std::copy_n(&data[tokens[index].offset], tokens[index].bytes, &expected[tokens[index].offset]);
    expected_sums[index % 2] += index;
  }
  if (job.rank() == kTarget) {
    EXPECT_EQ(download(wrong.get(), 1)[0], 0) << "bytes came after their signal";
    expect_bytes(target.data(), expected, "the tokens");
    EXPECT_EQ(download(places.signals, kAllTokens), std::vector<Word>(kAllTokens, 1));
    EXPECT_EQ(download(sums.data(), 2), expected_sums);
    std::vector<Word> tickets = gather_tickets(job, places.tickets);
    std::sort(tickets.begin(), tickets.end());
    std::vector<Word> each_once(kAllTokens);
    std::iota(each_once.begin(), each_once.end(), 0);
    EXPECT_EQ(tickets, each_once);
  } else if (job.rank() == 0) {
    for (const Token& token : tokens)
      job.get_nbi(&target[token.offset], &target[token.offset], token.bytes, kTarget);
    job.quiet();
    expect_bytes(target.data(), expected, "the tokens that came back");
  }
  job.barrier();
}

KERNEL_TEST(Delivery, RandomTokensOfFarRanksAndANeighbourTakeEffectOnceAndBeforeTheirSignals) {
  for (const char* scatter : {"kernel", "writes"}) {
    SCOPED_TRACE(scatter);
    Cluster(2, {"--scatter", scatter}).run(kTarget + 1, [](Job& job) {
      for_each_seed(1, 2, [&](std::uint64_t seed) { exchange_tokens(job, seed); });
    });
  }
}

/// Leaves no room for another kernel, and waits outside farheap's calls. Its own atomic asks the daemon to
/// leave the heap's atomics to kernels.
__global__ void __launch_bounds__(1024, 2)
    fill_gpu(Device fabric, Word* total, Word goal, DeviceCounter started, int rank) {
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    fabric.fetch(atomic::add(total, 1), fabric.rank());
    fabric.signal(thread, started, rank);
  }
  if (threadIdx.x == 0) {
    while (*static_cast<volatile Word*>(total) < goal) __nanosleep(1000);
  }
  __syncthreads();
}

WHOLE_GPU_TEST(Delivery, PutsAndAtomicsReachAKernelThatFillsTheGpu) {
  Cluster(2).run(2, [](Job& job) {
    constexpr Word kPuts = 2000;
    constexpr std::size_t kBytes = 100;
    const Bytes data = noise(kPuts * kBytes, 1);
    const auto target = job.allocate<Byte>(data.size(), Memory::gpu);
    const auto total = job.allocate<Word>(1, Memory::gpu);
    const Counter started = job.counter(Memory::host);
    if (job.rank() == 0) {
      job.wait(started, 1);
      for (std::size_t at = 0; at < data.size(); at += kBytes)
        job.put_signal_nbi(&target[at], &data[at], kBytes, atomic::add(total.data(), 1), 1);
      job.quiet();
    } else {
      int processors = 0;
      check_cuda(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
      fill_gpu<<<4 * processors, 1024>>>(job.device(), total.data(), kPuts + 1, started, 0);
      finish_kernels();
      expect_bytes(target.data(), data, "the puts");
      EXPECT_EQ(download(total.data(), 1)[0], kPuts + 1);
    }
    job.barrier();
  });
}

__global__ void trap_at(const volatile Word* word, Word count) {
  while (*word < count) continue;
  __trap();
}

/// It is not repeated under MPS, where the fault would end the other tests' kernels too.
GPU_TEST(Delivery, AFaultOfTheTargetsKernelLeavesNoPeerWaiting) {
  const Cluster cluster(2);
  auto ranks = cluster.start(2, [](const Options& options) {
    Job job = join(options);
    constexpr Word kAdds = 200000;
    const auto words = job.allocate<Word>(1024, Memory::gpu);
    if (job.rank() == 1) trap_at<<<1, 1>>>(words.data(), kAdds / 2048);
    try {
      for (Word i = 0; i < kAdds && job.rank() == 0; ++i) job.apply(atomic::add(&words[i % 1024], 1), 1);
      job.barrier();  // which passes if the delivery kernel was not running at the fault
    } catch (const Error& error) {
      expect_words(error.what(), {"gave up"});
    }
    job.abandon("the test is over");
  });
  expect_success(ranks);
}

/// Adds to the word until `stop` is set, and counts how often.
__global__ void add_until_stopped(Device fabric, Word* word, const volatile Word* stop, Word* count) {
  for (; *stop == 0; ++*count) fabric.fetch(atomic::add(word, 1), fabric.rank());
}

KERNEL_TEST(Delivery, AtomicsOfAKernelAndOfAFarRankStayAtomicAcrossARestart) {
  constexpr Word kAdds = 40;
  Cluster cluster(2, {"--scatter", "kernel", "--restart-grace=120s"});
  const Scratch scratch;
  auto ranks = cluster.start(2, [&](const Options& options) {
    run_rank(options, [&](Job& job) {
      const auto words = job.allocate<Word>(3, Memory::gpu);
      if (job.rank() == 1) {
        add_until_stopped<<<1, 1>>>(job.device(), &words[0], &words[1], &words[2]);
        finish_kernels();
        const std::vector<Word> found = download(words.data(), 3);
        EXPECT_EQ(found[0], found[2] + kAdds);
      } else {
        ASSERT_TRUE(eventually([&] { return job.fetch(atomic::read(words.data()), 1) > 1; }));
        scratch.write("adding", "");
        ASSERT_TRUE(eventually([&] { return std::filesystem::exists(scratch.path("restarted")); }));
        for (Word i = 0; i < kAdds; ++i) job.fetch(atomic::add(words.data(), 1), 1);
        job.put_value(&words[1], 1, 1);
      }
      job.barrier();
    });
  });
  ASSERT_TRUE(eventually([&] { return std::filesystem::exists(scratch.path("adding")); }));
  cluster.restart_daemon(1);
  scratch.write("restarted", "");
  expect_success(ranks);
}

}  // namespace
}  // namespace farheap::testing
