#include "tests/system/script.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <random>

namespace farheap::testing {
namespace {

using Kind = Step::Kind;

// A space starts with a lane for each rank, which only that rank puts to and gets from, again and
// again. The rest of every space is handed out once: as local buffers, and as the targets of signalled data.
constexpr std::size_t kLaneBytes = 1 << 20;
constexpr std::size_t kFreshBytes = 5 << 20;
// After the lanes come words for atomics: a few for each rank, and then some that all ranks add to.
constexpr std::size_t kWordsEach = 8;
constexpr std::size_t kWordBytes = 7 * kWordsEach * 8;
constexpr int kPhases = 4;
constexpr int kMovesPerRank = 60;

class Writer {
 public:
  Writer(std::uint64_t seed, int ranks, bool with_gpu) : random_(seed), with_gpu_(with_gpu), states_(ranks) {
    script_.ranks.resize(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      for (const Space space : {host_heap, gpu_heap, host_plain, gpu_plain}) {
        if (!with_gpu && (space == gpu_heap || space == gpu_plain)) continue;
        states_[rank].fresh.at(space) = ranks * kLaneBytes + kWordBytes;
        script_.ranks[rank].before.at(space) = noise(states_[rank].fresh.at(space) + kFreshBytes, random_());
        std::fill_n(&script_.ranks[rank].before.at(space)[ranks * kLaneBytes], kWordBytes, 0);
      }
      script_.ranks[rank].after = script_.ranks[rank].before;
    }
  }

  Script write(bool with_kernels) && {
    for (int phase = 0; phase < kPhases; ++phase) {
      for (Script::Rank& rank : script_.ranks) rank.phases.push_back({with_kernels && below(3) != 0, {}});
      for (std::size_t move = 0; move < kMovesPerRank * states_.size(); ++move) make_move();
      for (State& state : states_) state.pending.clear();  // the barrier completes them
    }
    return std::move(script_);
  }

 private:
  struct Pending {
    Step step;
    bool fenced;
  };
  struct State {
    std::array<std::size_t, kSpaces> fresh{};
    std::vector<Pending> pending;
  };

  std::size_t below(std::size_t bound) { return random_() % bound; }
  int any_rank() { return static_cast<int>(below(states_.size())); }
  Space any_heap() { return with_gpu_ && below(2) == 0 ? gpu_heap : host_heap; }
  Phase& phase_of(int rank) { return script_.ranks[rank].phases.back(); }
  Byte* at(int rank, Space space, std::size_t offset) {
    return script_.ranks[rank].after.at(space).data() + offset;
  }

  /// Mostly close to a size at which the route of a transfer changes.
  std::size_t any_size() {
    constexpr std::array<std::size_t, 10> kEdges{2, 4, 8, 8, 32, 256, 4096, 8192, 32768, 65536};
    if (below(14) == 0) return below(3) == 0 ? 262142 + below(5) : below(kLaneBytes - 64);
    const std::size_t edge = kEdges.at(below(kEdges.size()));
    return below(3) == 0 ? below(edge) : edge + below(3) - 1;
  }

  /// Room that nothing has used, or false if there is no more.
  bool take_fresh(int rank, Space space, std::size_t bytes, std::size_t& offset) {
    std::size_t& fresh = states_[rank].fresh.at(space);
    offset = (fresh + 31) / 16 * 16 + (below(2) == 0 ? 0 : below(16));
    if (offset + bytes > script_.ranks[rank].after.at(space).size()) return false;
    fresh = offset + bytes;
    return true;
  }

  Step any_step(Kind kind) { return {.kind = kind, .group = static_cast<Step::Group>(below(3))}; }

  bool choose_local(int actor, Step& step) {
    const bool in_kernel = phase_of(actor).in_kernel;
    const Space plain = in_kernel || (with_gpu_ && below(2) == 0) ? gpu_plain : host_plain;
    step.local = below(2) == 0 ? any_heap() : plain;
    if (step.bytes > 65536) step.group = Step::Group::block;
    const bool can_touch = in_kernel || step.local == host_heap || step.local == host_plain;
    step.bounces = can_touch && step.bytes <= Step::kMaxBounceBytes && below(3) == 0;
    step.blocking = step.bounces || below(2) == 0;
    step.scribbles = can_touch && step.blocking && step.kind == Kind::put;
    return take_fresh(actor, step.local, step.bytes, step.local_offset);
  }

  void make_move() {
    const int actor = any_rank();
    if (below(4) == 0) return apply_atomic(actor);
    Step step = any_step(below(3) == 0 ? Kind::get : Kind::put);
    step.target = any_rank();
    step.remote = any_heap();
    step.bytes = any_size();
    if (!choose_local(actor, step)) return;
    if (step.kind == Kind::put && below(3) == 0) return send_and_receive(actor, step);

    if (below(5) == 0) {
      step.remote = static_cast<Space>(step.remote + host_plain);
    } else if (!step.blocking && step.bytes >= Step::kMostRows && below(3) == 0) {
      step.rows = 1 + below(Step::kMostRows);
      step.batched = below(2) == 0;
    }
    // Most steps crowd the start of the lane, so that they overlap.
    const std::size_t slack = kLaneBytes - step.bytes;
    step.remote_offset =
        actor * kLaneBytes + below(below(4) == 0 ? slack : std::min<std::size_t>(slack, 300));
    if (below(2) == 0) step.remote_offset -= step.remote_offset % 8;
    resolve_conflicts(actor, step);
    take(actor, step);
  }

  /// Data and its signal, either as one operation or ordered by a fence; and the target's look at the data.
  void send_and_receive(int actor, Step put) {
    Step look = any_step(Kind::get);
    look.target = put.target;
    look.remote = put.remote;
    look.bytes = put.bytes;
    if (next_counter_ == Script::kCounters ||
        !take_fresh(put.target, put.remote, put.bytes, put.remote_offset) ||
        !choose_local(put.target, look)) {
      return;
    }
    look.remote_offset = put.remote_offset;

    Step signal = put;
    if (below(4) == 0) {  // a flag, which is a word that nothing else uses
      Step flag = any_step(Kind::apply);
      flag.target = put.target;
      flag.remote = any_heap();
      if (!take_fresh(put.target, flag.remote, 16, flag.remote_offset)) return;
      flag.remote_offset += -flag.remote_offset % 8;
      flag.update = {.op = FARHEAP_ATOMIC_SET, .type = FARHEAP_UINT64, .operand = random_()};
      take(actor, put);
      take(actor, any_step(Kind::fence));
      take(actor, flag);
      flag.kind = Kind::watch;
      take(put.target, flag);
      return take(put.target, look);
    }
    if (below(2) == 0) {
      take(actor, put);
      take(actor, any_step(Kind::fence));
      signal.bytes = 0;
    }
    signal.signals = true;
    signal.counters = any_heap();
    signal.counter = next_counter_++;
    signal.amount = 1 + (random_() >> 1U);
    take(actor, signal);

    Step wait = signal;
    wait.kind = Kind::wait;
    take(put.target, wait);
    take(put.target, look);
  }

  void apply_atomic(int actor) {
    constexpr std::array kTypes{FARHEAP_UINT32, FARHEAP_INT64, FARHEAP_FLOAT, FARHEAP_DOUBLE};
    Step step = any_step(Kind::apply);
    step.target = any_rank();
    step.remote = any_heap();
    const bool is_shared = below(3) == 0;
    const std::size_t word = below(kWordsEach);
    const farheap_type type = kTypes.at(word % 4);
    step.remote_offset = states_.size() * kLaneBytes + ((is_shared ? 6 : actor) * kWordsEach + word) * 8;
    if (word >= 4 && impl::size_of(type) == 4) step.remote_offset += 4;

    step.update = {
        .op = static_cast<farheap_atomic>(FARHEAP_ATOMIC_SET + below(7)), .type = type, .operand = random_()};
    if (is_shared || !impl::is_integer(type)) step.update.op = FARHEAP_ATOMIC_ADD;
    // Small whole numbers add up to the same in any order.
    if (type == FARHEAP_FLOAT)
      step.update.operand = std::bit_cast<std::uint32_t>(static_cast<float>(below(100)));
    if (type == FARHEAP_DOUBLE)
      step.update.operand = std::bit_cast<std::uint64_t>(static_cast<double>(below(100)));
    if (below(2) == 0)
      std::memcpy(&step.update.expected, at(step.target, step.remote, step.remote_offset),
                  impl::size_of(type));

    if (!is_shared && below(2) == 0) {
      step.bytes = 16;
      if (!choose_local(actor, step)) return;
      step.local_offset += -step.local_offset % 8;
      step.bytes = impl::size_of(type);
    }
    if (!is_shared) take(actor, any_step(Kind::fence));
    take(actor, step);
  }

  template <class Word>
  static void model_update(Byte* place, const farheap_update& update) {
    Word word{};
    std::memcpy(&word, place, sizeof word);
    const auto operand = impl::reinterpret<Word>(update.operand);
    if (update.op == FARHEAP_ATOMIC_ADD) word += operand;
    if constexpr (std::is_integral_v<Word>) {
      const bool matches =
          update.op == FARHEAP_ATOMIC_COMPARE_SWAP && word == static_cast<Word>(update.expected);
      if (update.op == FARHEAP_ATOMIC_SET || matches) word = operand;
      if (update.op == FARHEAP_ATOMIC_AND) word &= operand;
      if (update.op == FARHEAP_ATOMIC_OR) word |= operand;
      if (update.op == FARHEAP_ATOMIC_XOR) word ^= operand;
    }
    std::memcpy(place, &word, sizeof word);
  }

  void resolve_conflicts(int actor, const Step& step) {
    bool needs_fence = false;
    for (const auto& [earlier, fenced] : states_[actor].pending) {
      if (earlier.target != step.target || earlier.remote != step.remote ||
          earlier.remote_offset >= step.remote_offset + step.bytes ||
          step.remote_offset >= earlier.remote_offset + earlier.bytes) {
        continue;
      }
      if (earlier.kind != step.kind) return take(actor, any_step(Kind::quiet));
      needs_fence |= step.kind == Kind::put && !fenced;
    }
    if (needs_fence) take(actor, any_step(Kind::fence));
  }

  /// Adds the step to the script, and applies it to the model.
  void take(int actor, const Step& step) {
    phase_of(actor).steps.push_back(step);
    std::vector<Pending>& pending = states_[actor].pending;
    if (step.kind == Kind::quiet) pending.clear();
    for (Pending& earlier : pending) earlier.fenced |= step.kind == Kind::fence;
    if (step.kind != Kind::put && step.kind != Kind::get && step.kind != Kind::apply) return;

    Byte* local = at(actor, step.local, step.local_offset);
    Byte* remote = at(step.target, step.remote, step.remote_offset);
    const Byte* from = step.kind == Kind::put ? local : remote;
    Byte* to = step.kind == Kind::put ? remote : local;
    if (step.rows == 0) std::copy_n(from, step.bytes, to);
    for (std::size_t row = 0; row < step.rows; ++row) {
      const std::size_t stride = step.bytes / step.rows;
      std::copy_n(from + row * stride, stride - 1, to + row * stride);
    }
    if (step.kind == Kind::apply) {
      const farheap_type type = step.update.type;
      if (impl::is_integer(type))
        (type == FARHEAP_UINT32 ? model_update<std::uint32_t> : model_update<std::uint64_t>)(remote,
                                                                                             step.update);
      if (!impl::is_integer(type))
        (type == FARHEAP_FLOAT ? model_update<float> : model_update<double>)(remote, step.update);
      return;
    }
    if (step.scribbles) std::fill_n(local, step.bytes, Step::kScribble);
    if (step.kind == Kind::put || !step.blocking) pending.push_back({step, false});
  }

  std::mt19937_64 random_;
  bool with_gpu_;
  std::vector<State> states_;
  std::size_t next_counter_ = 0;
  Script script_;
};

}  // namespace

Script write_script(std::uint64_t seed, int ranks, bool with_gpu, bool with_kernels) {
  return Writer(seed, ranks, with_gpu).write(with_kernels);
}

}  // namespace farheap::testing
