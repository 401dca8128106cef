// A job's proxy driven by hand, for what real daemons cannot show: which frame goes first, and frames that no
// daemon would send.
#include "daemon/proxy/proxy_job.hpp"
#include "farheap/impl/rma/ring_writer.hpp"
#include "tests/harness/cluster.hpp"

namespace farheap::daemon {
namespace {

using frame::Action;
using frame::Record;
using impl::Region;

constexpr Incarnation kSelf{7};

/// One rank on one node, whose frames come back to it.
class Channel : public ::testing::Test {
 protected:
  Channel() { start_job(); }

  void start_job() {
    const std::vector<RankDesc> ranks{{Rank{0}, {}, std::make_shared<Traffic>(1, 0)}};
    job_ = std::make_unique<ProxyJob>(JobLayout{JobId{1}, {{"here", {kSelf, 0}, {}}}, 0, {0}}, ranks, pool_,
                                      link_table_);
    job_->install_rank(Rank{0}, {.host_heap = {chunk_}, .host_ring = ring_});
  }

  std::uint64_t word(std::uint64_t offset) const { return load<std::uint64_t>(chunk_->at(offset)); }

  void push(const impl::Command& command) {
    impl::store_slot(&ring_->ring().slots[tickets_++], impl::pack(command, impl::Ring::mark(0)), true);
  }

  void round(const TimeSlice& slice = {}) {
    job_->progress(slice);
    std::vector<Incoming> frames;
    link_table_.progress(frames, Clock::now());
    for (Incoming& incoming : frames) {
      const auto header = load<frame::Header>(incoming.frame.data());
      job_->receive(header, std::move(incoming));
      ++frames_;
    }
  }

  /// Starts a 32 MiB put and then an 8-byte one. Returns whether the long one had landed when the short one
  /// did.
  bool long_put_lands_first(bool fenced) {
    store<std::uint64_t>(chunk_->at(32 * kMiB - 8), 1);
    push({.opcode = impl::Opcode::put,
          .payload_mode = impl::PayloadMode::region,
          .remote = {Region::host_heap, 32 * kMiB},
          .bytes = 32 * kMiB,
          .local_region = Region::host_heap});
    if (fenced) push({.opcode = impl::Opcode::fence});
    push({.opcode = impl::Opcode::put, .remote = {Region::host_heap, 64 * kMiB}, .bytes = 8, .local = 1});
    for (int rounds = 0; word(64 * kMiB) == 0 && rounds < 1000; ++rounds) round();
    EXPECT_EQ(word(64 * kMiB), 1);
    return word(64 * kMiB - 8) == 1;
  }

  /// Delivers a request with one record, whose operand is `operand`.
  void receive(std::uint64_t sequence, const Record& record, std::uint64_t operand,
               std::uint32_t reply_bytes = sizeof(frame::Header)) {
    const frame::Header header{
        frame::kVersion, frame::Kind::request, Producer::gpu, Rank{0}, JobId{1}, kSelf, kSelf, sequence, 0,
        reply_bytes};
    Buffer request = pool_.take(sizeof header + sizeof record + sizeof(frame::Operands));
    store(request.data() + sizeof header, record);
    store(request.data() + sizeof header + sizeof record, frame::Operands{operand, 0});
    job_->receive(header, {std::move(request), 0});
    job_->progress();
  }

  BufferPool pool_{frame::kMaxBytes};
  LinkTable link_table_{{kSelf, 0}, pool_, 0, std::chrono::seconds(1), nullptr};
  std::shared_ptr<SharedRing> ring_ = std::make_shared<SharedRing>(Producer::host);
  std::shared_ptr<Chunk> chunk_ = std::make_shared<Chunk>(0, 66 * kMiB, nullptr);
  std::unique_ptr<ProxyJob> job_;
  std::size_t tickets_ = 0;
  int frames_ = 0;
};

TEST_F(Channel, ASmallPutPassesABulkOne) { EXPECT_FALSE(long_put_lands_first(false)); }

TEST_F(Channel, AFenceKeepsItBehind) { EXPECT_TRUE(long_put_lands_first(true)); }

TEST_F(Channel, SmallCommandsShareAFrame) {
  for (std::uint64_t i = 0; i < 200; ++i)
    push({.opcode = impl::Opcode::put, .remote = {Region::host_heap, 16 * i}, .bytes = 8, .local = i});
  for (int rounds = 0; rounds < 3; ++rounds) round();
  EXPECT_EQ(ring_->ring().completed, 200);
  EXPECT_EQ(word(std::uint64_t{16} * 199), 199);
  EXPECT_EQ(frames_, 2) << "one request and one reply";
}

TEST_F(Channel, ARunOfValuesEndsAtACommandThatDiffersInAnyOtherField) {
  constexpr std::uint64_t kValue = 0xf1f2f3f4f5f6f7f8;
  const auto is_short = [](std::uint64_t i) { return i % 50 == 49; };
  for (std::uint64_t i = 0; i < 200; ++i) {
    push({.opcode = impl::Opcode::put,
          .remote = {Region::host_heap, 16 * i},
          .bytes = is_short(i) ? 4U : 8U,
          .local = i % 2 == 0 ? kValue : i});
  }
  push({.opcode = impl::Opcode::put,
        .remote = {Region::host_heap, 8},
        .bytes = 8,
        .update = {Operator::add, 8, {Region::host_heap, 24}, 5}});
  store(chunk_->at(std::uint64_t{16} * 49), ~std::uint64_t{0});
  for (int rounds = 0; rounds < 4; ++rounds) round();
  EXPECT_EQ(ring_->ring().completed, 201);
  EXPECT_EQ(ring_->ring().consumed, 201);
  for (std::uint64_t i = 50; i < 200; ++i) EXPECT_EQ(word(16 * i), i % 2 == 0 ? kValue : i);
  EXPECT_EQ(word(std::uint64_t{16} * 49), 0xffffffff00000000 + 49);
  EXPECT_EQ(word(24), 5);
}

TEST_F(Channel, EachStageStopsSoonAfterItsTimeSliceAndGoesOnInTheNext) {
  constexpr std::uint64_t kWords = 200;
  const TimeSlice over = TimeSlice::shared();
  while (!over.is_over()) continue;
  const auto count_from = [&](std::uint64_t start) {
    std::uint64_t copied = 0;
    while (copied < kWords && word(start + 16 * copied) == copied + 1) ++copied;
    return copied;
  };
  const auto push_all = [&](impl::Opcode verb, std::uint64_t remote, std::uint64_t local) {
    for (std::uint64_t i = 0; i < kWords; ++i) {
      push({.opcode = verb,
            .payload_mode = impl::PayloadMode::region,
            .remote = {Region::host_heap, remote + 16 * i},
            .bytes = 16,
            .local_region = Region::host_heap,
            .local = local + 16 * i});
    }
  };
  const auto expect_short_steps = [&](std::uint64_t start) {
    for (std::uint64_t rounds = 0, before = 0; before < kWords; ++rounds) {
      ASSERT_LT(rounds, kWords);
      round(over);
      const std::uint64_t after = count_from(start);
      EXPECT_LE(after - before, 8);
      before = after;
    }
  };
  for (std::uint64_t i = 0; i < kWords; ++i) store(chunk_->at(16 * i), i + 1);

  push_all(impl::Opcode::put, kMiB, 0);
  round();  // all in one frame
  expect_short_steps(kMiB);

  push_all(impl::Opcode::get, 0, 2 * kMiB);
  for (int rounds = 0; rounds < 2; ++rounds) round();  // and in one reply
  expect_short_steps(2 * kMiB);

  push_all(impl::Opcode::put, 3 * kMiB, 0);
  round(over);
  EXPECT_EQ(ring_->ring().taken, 2 * kWords + 8);
  expect_short_steps(3 * kMiB);
}

TEST_F(Channel, OnlyTheFirstRecordAfterAFenceIsFenced) {
  const impl::Command put{.opcode = impl::Opcode::put, .remote = {Region::gpu_heap, 0}, .bytes = 8};
  const impl::Command fence{.opcode = impl::Opcode::fence};
  for (const auto& command : {put, put, fence, put, put, fence, fence, put, put}) push(command);
  job_->progress();
  std::vector<Incoming> frames;
  link_table_.progress(frames, Clock::now());
  ASSERT_EQ(frames.size(), 1);
  std::string flags;
  for (std::size_t at = sizeof(frame::Header); at < frames[0].frame.size(); at += frame::kValueBytes)
    flags += std::to_string(load<Record>(frames[0].frame.data() + at).is_fenced);
  EXPECT_EQ(flags, "001010");
}

TEST_F(Channel, FramesAreAppliedInSequenceAndOnce) {
  const Record add{.action = Action::update, .op = Operator::add, .region = Region::host_heap, .bytes = 8};
  Record set = add;
  set.op = Operator::set;
  receive(1, add, 5);
  receive(1, add, 5);
  EXPECT_EQ(word(0), 0);
  receive(0, set, 100);
  receive(1, add, 5);
  receive(0, set, 100);
  EXPECT_EQ(word(0), 105);
}

TEST_F(Channel, MalformedFramesAreRefused) {
  const auto expect_refusal = [&](const std::string& word, std::uint64_t sequence, const Record& record,
                                  std::uint32_t reply_bytes) {
    start_job();
    try {
      receive(sequence, record, 0, reply_bytes);
      ADD_FAILURE() << word;
    } catch (const Failure& failure) {
      testing::expect_words(failure.what(), {word});
    }
  };
  const Record good{.action = Action::write, .region = Region::host_heap, .bytes = 16};
  const auto changed = [&](auto Record::*field, auto value) {
    Record record = good;
    record.*field = value;
    return record;
  };
  constexpr std::uint32_t kEmpty = sizeof(frame::Header);
  expect_refusal("no credit", frame::kWindow, good, kEmpty);
  expect_refusal("impossible size", 0, good, UINT32_MAX);
  expect_refusal("reads less than its reply holds", 0, good, kEmpty + 8);
  expect_refusal("does not fit", 0, changed(&Record::bytes, 17U), kEmpty);
  expect_refusal("does not fit", 0, changed(&Record::action, Action::read), kEmpty);
  expect_refusal("ends inside a record", 0, changed(&Record::bytes, 8U), kEmpty);
  expect_refusal("unknown kind", 0, changed(&Record::action, Action{0}), kEmpty);
  expect_refusal("unknown or misaligned", 0, changed(&Record::action, Action::update), kEmpty);
  expect_refusal("does not take", 0, changed(&Record::action, Action::pull), kEmpty);
  expect_refusal("rank of another node", 0, changed(&Record::rank, Rank{1}), kEmpty);
  expect_refusal("not within", 0, changed(&Record::offset, UINT64_MAX - 8), kEmpty);
}

}  // namespace
}  // namespace farheap::daemon
