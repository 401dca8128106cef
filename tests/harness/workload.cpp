#include "tests/harness/workload.hpp"

#include <algorithm>
#include <fstream>
#include <random>

#include "tests/harness/programs.hpp"

namespace farheap::testing {
namespace {

constexpr std::size_t kMostBytes = 192 * kKiB;
constexpr std::uint64_t kAddsOfRound = 8;

/// What one rank does in a round. All ranks draw the same numbers.
class Rounds {
 public:
  Rounds(Job& job, Memory memory)
      : job_(job),
        memory_(memory),
        next_((job.rank() + 1) % job.size()),
        previous_((job.rank() + job.size() - 1) % job.size()),
        source_(job.allocate<Byte>(kMostBytes, memory)),
        arrived_(job.counter(Memory::host)),
        words_(job.allocate<std::uint64_t>(3, Memory::host)),
        handles_(job.allocate<Remote>(1, Memory::host)) {}

  /// Returns whether any rank wants to stop.
  bool play(bool wants_to_stop) {
    ++round_;
    bytes_ = 1 + random_() % kMostBytes;
    write_plainly(source_.data(), data_of(job_.rank()));
    add_everywhere();
    pass_through_the_heap();
    if (random_() % 2 == 0) pass_through_a_region();
    if (random_() % 4 == 0) reduce_in_a_team();

    words_[2] = wants_to_stop || ::testing::Test::HasFailure() ? 1 : 0;
    job_.barrier();
    EXPECT_EQ(words_[0], round_ * kAddsOfRound * job_.size()) << "an addition was lost or repeated";
    EXPECT_EQ(job_.read(arrived_), round_) << "a signal was repeated";
    job_.world().run(all_reduce(&words_[2], &words_[2], 1, Reduce::max));
    job_.barrier();
    return words_[2] != 0;
  }

 private:
  Bytes data_of(int rank) const { return noise(bytes_, round_ << 16U | static_cast<std::uint64_t>(rank)); }

  void add_everywhere() {
    for (std::uint64_t i = 0; i < kAddsOfRound * job_.size(); ++i)
      job_.apply(atomic::add(&words_[0], 1), static_cast<int>(i % job_.size()));
    EXPECT_EQ(job_.fetch(atomic::add(&words_[1], 1), next_), round_ - 1);
  }

  /// Some allocations outlive others, and some make the heap grow, so an offset given out twice would show.
  void pass_through_the_heap() {
    auto inbox = job_.allocate<Byte>(bytes_ + (random_() % 8 == 0 ? 3 * kMiB : 0), memory_);
    job_.get(source_.data(), inbox.data(), bytes_, next_);
    expect_bytes(source_.data(), Bytes(bytes_), "new memory");
    write_plainly(source_.data(), data_of(job_.rank()));
    job_.put_signal_nbi(inbox.data(), source_.data(), bytes_, arrived_, next_);
    job_.wait(arrived_, round_);
    auto& [kept, contents] = kept_.at(random_() % kept_.size());
    if (!contents.empty()) expect_bytes(kept.data(), contents, "an earlier allocation");
    expect_bytes(inbox.data(), contents = data_of(previous_), "a put");
    kept = std::move(inbox);
  }

  /// The region of the last time stays registered until now.
  void pass_through_a_region() {
    std::shared_ptr<Byte> own = allocate_shareably(bytes_, memory_);
    Registration registration = job_.register_memory(own.get(), bytes_);
    job_.put(handles_.data(), &registration.remote(), 1, previous_);
    job_.barrier();
    if (last_bytes_ > 0) {
      Bytes echo(last_bytes_);
      job_.get(echo.data(), far_region_, 0, echo.size());
      EXPECT_TRUE(echo == last_data_) << "an earlier region";
    }
    job_.put(far_region_ = handles_[0], 0, source_.data(), last_bytes_ = bytes_);
    last_data_ = data_of(job_.rank());
    job_.barrier();
    expect_bytes(own.get(), data_of(previous_), "a region");
    registration_.deregister();
    registration_ = std::move(registration);
    own_ = std::move(own);
  }

  void reduce_in_a_team() {
    std::vector<int> ranks;
    for (int rank = job_.rank() % 2; rank < job_.size(); rank += 2) ranks.push_back(rank);
    const Team team = job_.form_team(ranks);
    const auto sum = team.allocate<std::uint64_t>(1, Memory::host);
    sum[0] = round_;
    team.run(all_reduce(sum.data(), sum.data(), 1, Reduce::sum));
    EXPECT_EQ(sum[0], round_ * ranks.size());
  }

  Job& job_;
  Memory memory_;
  int next_;
  int previous_;
  Array<Byte> source_;
  Counter arrived_;
  Array<std::uint64_t> words_;
  Array<Remote> handles_;
  std::array<std::pair<Array<Byte>, Bytes>, 4> kept_;
  std::shared_ptr<Byte> own_;
  Registration registration_;
  Remote far_region_{};
  std::size_t last_bytes_ = 0;
  Bytes last_data_;
  std::mt19937_64 random_{7};
  std::uint64_t round_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace

void Workload::work(Job& job) const {
  for (Rounds rounds(job, memory_); !rounds.play(shared_[kStop] != 0);) {
    if (job.rank() == 0) ++shared_[kRounds];
  }
}

void Workload::await_progress(std::deque<cli::Process>& ranks) const {
  const std::uint64_t goal = shared_[kRounds] + 2;
  const auto has_ended = [](cli::Process& rank) { return rank.wait().has_value(); };
  EXPECT_TRUE(eventually([&] { return shared_[kRounds] >= goal || std::ranges::any_of(ranks, has_ended); }));
}

std::size_t memory_held_by(pid_t process) {
  const auto is_of_a_job = [](const std::string& name) {
    return name.find("/memfd:") != std::string::npos && name.find("farheap-secret") == std::string::npos;
  };
  std::size_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(cat("/proc/", process, "/fd"))) {
    std::error_code closed_meanwhile;
    count += is_of_a_job(std::filesystem::read_symlink(entry, closed_meanwhile)) ? 1 : 0;
  }
  std::ifstream mappings(cat("/proc/", process, "/maps"));
  for (std::string line; std::getline(mappings, line);) count += is_of_a_job(line) ? 1 : 0;
  return count;
}

}  // namespace farheap::testing
