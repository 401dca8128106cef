#include "tools/cli/doctor/link_test.hpp"

#include <algorithm>
#include <numeric>

#include "common/cuda/driver.hpp"
#include "common/differences.hpp"
#include "tools/cli/commands/pair_transfers.hpp"

namespace farheap::cli {
namespace {

constexpr Payload kLongPayload{.bytes = 16 * kMiB, .count = 3};
constexpr std::size_t kSignalledBytes = 256 * kKiB;
constexpr int kSignals = 8;
constexpr std::uint64_t kAdditions = 128;
constexpr Duration kLongestSignal = std::chrono::seconds(10);

void finish_default_stream() {
  cuda::check(cuda::driver().synchronize_stream(nullptr), "run farheap's kernels");
}

/// One rank's part. All ranks send to the rank at the same distance at once.
class SignalTester {
 public:
  SignalTester(const Job& job, Memory memory)
      : job_(job),
        outbox_(job.allocate<char>(kSignalledBytes, memory)),
        inbox_(job.allocate<char>(kSignalledBytes, memory)),
        on_arrival_(job.allocate<char>(kSignalledBytes, memory)),
        sums_(job.allocate<std::uint64_t>(job.size(), memory)),
        arrivals_(job.counter(memory, job.size())),
        uses_kernels_(memory == Memory::gpu && find_kernel_problem(job).empty()) {}

  bool maps(int rank) const { return job_.peer_pointer(inbox_.data(), rank) != nullptr; }

  /// Sends data with a signal, and checks what is there as soon as the signal from `received.from` is.
  void exchange(int target, int pass, LinkResult& received) const {
    const std::vector<char> sent = make_pattern(kSignalledBytes, job_.rank(), target, pass);
    job_.put(outbox_.data(), sent.data(), sent.size(), job_.rank());
    job_.barrier();
    const DeviceCounter arrived = arrivals_[received.from];
    if (uses_kernels_) {
      const Stream stream = job_.on(nullptr);
      stream.put_signal(inbox_.data(), outbox_.data(), kSignalledBytes, arrivals_[job_.rank()], target);
      stream.wait(arrived, pass);
      stream.get(on_arrival_.data(), inbox_.data(), kSignalledBytes, job_.rank());
    } else {
      job_.put_signal(inbox_.data(), outbox_.data(), kSignalledBytes, arrivals_[job_.rank()], target);
    }
    if (!job_.wait(arrived, pass, kLongestSignal)) {
      ++received.lost_signals;
      job_.signal(arrived, job_.rank());  // which ends the stream's wait
    }
    if (uses_kernels_) finish_default_stream();
    std::vector<char> found(kSignalledBytes);
    job_.get(found.data(), (uses_kernels_ ? on_arrival_ : inbox_).data(), found.size(), job_.rank());
    received.wrong_bytes +=
        count_differences(found, make_pattern(kSignalledBytes, received.from, job_.rank(), pass));
  }

  /// The origin and the owner of a word add to it at the same time.
  void contend(int target, LinkResult& received) const {
    job_.barrier();
    for (std::uint64_t i = 0; i < kAdditions; ++i) {
      add_one(&sums_[job_.rank()], target);
      add_one(&sums_[received.from], job_.rank());
    }
    if (uses_kernels_) finish_default_stream();
    job_.barrier();
    std::uint64_t sum = 0;
    job_.get(&sum, &sums_[received.from], 1, job_.rank());
    received.lost_atomics = std::max(sum, 2 * kAdditions) - std::min(sum, 2 * kAdditions);
  }

 private:
  void add_one(std::uint64_t* word, int rank) const {
    uses_kernels_ ? job_.on(nullptr).apply(atomic::add(word, 1), rank)
                  : job_.apply(atomic::add(word, 1), rank);
  }

  const Job& job_;
  Array<char> outbox_;
  Array<char> inbox_;
  Array<char> on_arrival_;
  Array<std::uint64_t> sums_;  // by origin, as are the counters
  Counter arrivals_;
  bool uses_kernels_;
};

}  // namespace

std::vector<LinkResult> test_links(const Job& job, Memory memory) {
  const int size = job.size();
  Payload payload = kLongPayload;
  payload.memory = memory;
  const PairResults transfers = measure_pairs(job, payload, false);

  const SignalTester tester(job, memory);
  std::vector<char> maps(size);
  for (int rank = 0; rank < size; ++rank) maps[rank] = tester.maps(rank) ? 1 : 0;
  std::vector<char> all_maps(maps.size() * size);
  job.world().run(all_gather(all_maps.data(), maps.data(), maps.size()));

  std::vector<LinkResult> received;
  for (int distance = 1; distance < size; ++distance) {
    const int target = (job.rank() + distance) % size;
    const int origin = (job.rank() + size - distance) % size;
    const PairResult& transfer = transfers[origin][job.rank()];
    LinkResult result{origin, job.rank(), all_maps[origin * size + job.rank()] != 0,
                      transfer.bytes_per_second, transfer.wrong_bytes};
    for (int pass = 1; pass <= kSignals; ++pass) tester.exchange(target, pass, result);
    tester.contend(target, result);
    received.push_back(result);
  }
  std::vector<LinkResult> all(received.size() * size);
  job.world().run(all_gather(all.data(), received.data(), received.size()));
  std::ranges::sort(all, {}, [](const LinkResult& link) { return std::pair(link.from, link.to); });
  return all;
}

std::string find_kernel_problem(const Job& job) {
  try {
    job.on(nullptr).quiet();
  } catch (const Error& error) {
    if (error.status() != FARHEAP_UNAVAILABLE) throw;
    return error.what();
  }
  finish_default_stream();
  return "";
}

}  // namespace farheap::cli
