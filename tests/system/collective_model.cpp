#include "tests/system/collective_model.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <random>

#include "common/cuda/memory.hpp"
#include "tests/harness/cluster.hpp"
#include "tests/system/collective_kernel.hpp"

namespace farheap::testing {
namespace {

constexpr std::size_t kMargin = 64;
constexpr std::size_t kLargestGroup = 16;

/// Calls `action` with a value of the type.
template <class Action>
void with_type(farheap_type type, Action action) {
  const auto each = [&](auto... values) {
    ((impl::type_of<decltype(values)>() == type ? action(values) : void()), ...);
  };
  each(std::int8_t(), std::uint8_t(), std::int16_t(), std::uint16_t(), std::int32_t(), std::uint32_t(),
       std::int64_t(), std::uint64_t(), float(), double(), Half(), BFloat16());
}

template <class T>
auto widened(T value) {
  if constexpr (std::is_class_v<T>) {
    return to_float(value);
  } else {
    return value;
  }
}

template <class T, class Wide>
T narrowed(Wide value) {
  if constexpr (std::is_same_v<T, Half>) {
    return to_half(static_cast<float>(value));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return to_bfloat16(static_cast<float>(value));
  } else {
    return static_cast<T>(value);
  }
}

template <class Wide>
Wide combined(farheap_reduce reduce, Wide a, Wide b) {
  if (reduce == FARHEAP_MIN) return std::min(a, b);
  if (reduce == FARHEAP_MAX) return std::max(a, b);
  if constexpr (std::is_integral_v<Wide>) {
    const std::uint64_t x = static_cast<std::make_unsigned_t<Wide>>(a);
    const std::uint64_t y = static_cast<std::make_unsigned_t<Wide>>(b);
    return static_cast<Wide>(std::array{x + y, x * y, x, x, x & y, x | y, x ^ y}.at(reduce));
  } else {
    return reduce == FARHEAP_SUM ? a + b : a * b;
  }
}

/// Floats are kept near 1, where no reduction overflows and every rounding shows.
Bytes operands(farheap_type type, std::size_t bytes, std::uint64_t seed) {
  Bytes data = noise(bytes, seed);
  with_type(type, [&]<class T>(T value) {
    for (std::size_t at = 0; !std::is_integral_v<T> && at < bytes; at += sizeof value) {
      value = narrowed<T>((data[at] * 256 + data[at + 1] - 20000) / 17001.0);
      std::memcpy(&data[at], &value, sizeof value);
    }
  });
  return data;
}

/// The ranks of each group, in the order in which docs/collectives.md says that they are combined.
std::vector<std::vector<int>> groups_of(const Job& job, const Team& team) {
  std::vector<std::string> nodes;  // in the order of the job's ranks
  for (int rank = 0; rank < job.size(); ++rank) {
    if (std::ranges::count(nodes, job.node_of(rank)) == 0) nodes.push_back(job.node_of(rank));
  }
  std::vector<std::vector<int>> groups;
  for (const std::string& node : nodes) {
    std::vector<int> members;
    for (int rank = 0; rank < team.size(); ++rank) {
      if (job.node_of(team.job_rank(rank)) == node) members.push_back(rank);
    }
    const std::size_t parts = (members.size() + kLargestGroup - 1) / kLargestGroup;
    for (std::size_t part = 0; part < parts; ++part)
      groups.emplace_back(members.data() + members.size() * part / parts,
                          members.data() + members.size() * (part + 1) / parts);
  }
  return groups;
}

double factor_of(int rank, bool is_whole) { return is_whole ? rank % 5 : 0.25 + rank % 5 / 3.0; }

/// Returns one element of a reduction. `operand(rank)` gives that rank's.
template <class T, class Operand>
T reduced(farheap_reduce reduce, const std::vector<std::vector<int>>& groups, int ranks, Operand operand) {
  using Wide = decltype(widened(T()));
  const farheap_reduce basic = reduce > FARHEAP_XOR ? FARHEAP_SUM : reduce;
  std::optional<Wide> total;
  for (const std::vector<int>& group : groups) {
    std::optional<Wide> partial;
    for (const int rank : group) {
      Wide value = widened(operand(rank));
      const auto factor = static_cast<Wide>(factor_of(rank, std::is_integral_v<T>));
      if (reduce == FARHEAP_PREMULTIPLIED_SUM)
        value = widened(narrowed<T>(combined(FARHEAP_PRODUCT, value, factor)));
      partial = partial ? combined(basic, *partial, value) : value;
    }
    Wide rounded = partial.value_or(0);
    if (reduce == FARHEAP_AVERAGE && !std::is_integral_v<T>)
      rounded = static_cast<Wide>(rounded / static_cast<Wide>(ranks));
    rounded = widened(narrowed<T>(rounded));
    total = total ? combined(basic, *total, rounded) : rounded;
  }
  const bool divides = reduce == FARHEAP_AVERAGE && std::is_integral_v<T>;
  return narrowed<T>(divides ? total.value_or(0) / static_cast<Wide>(ranks) : total.value_or(0));
}

/// One call, whose random numbers are the same on every rank.
class RandomCall {
 public:
  RandomCall(const Job& job, const Team& team, const CallPlan& plan)
      : team_(team), groups_(groups_of(job, team)), seed_(plan.seed), random_(plan.seed) {
    call_.pattern = plan.pattern;
    draw_operator();
    call_.element_bytes = impl::size_of(call_.type);
    const bool has_blocks = !is(FARHEAP_ALL_REDUCE, FARHEAP_REDUCE, FARHEAP_BROADCAST);
    const std::size_t most =
        std::max<std::size_t>(plan.most_bytes / (has_blocks ? team.size() : 1) / call_.element_bytes, 1);
    each_ = most - below(most / 2 + 1);
    call_.count = each_;
    if (is(FARHEAP_BROADCAST, FARHEAP_REDUCE, FARHEAP_GATHER, FARHEAP_SCATTER))
      call_.root = static_cast<int>(below(team.size()));
  }

  std::size_t below(std::size_t bound) { return random_() % bound; }
  /// Returns a number that differs between ranks if `differs`.
  std::size_t own_below(std::size_t bound, bool differs) {
    return std::mt19937_64(random_() + (differs ? team_.rank() : 0))() % bound;
  }

  /// Fills in the buffers, and returns what the destination must hold afterwards, with a margin.
  Bytes prepare(Byte* from, Byte* to, std::size_t* counts, bool in_place) {
    Bytes expected = model(counts);
    const Bytes own = source(team_.rank());
    const std::size_t own_block = team_.rank() * block_bytes();
    const bool has_result = !is(FARHEAP_REDUCE, FARHEAP_GATHER) || team_.rank() == call_.root;
    in_place = in_place && has_result && !is(FARHEAP_ALL_TO_ALL) && call_.sent_counts == nullptr;
    if (in_place && is(FARHEAP_ALL_GATHER, FARHEAP_GATHER)) from = to + own_block;
    if (in_place && !is(FARHEAP_ALL_GATHER, FARHEAP_GATHER))
      to = from + (is(FARHEAP_REDUCE_SCATTER, FARHEAP_SCATTER) ? own_block : 0);
    const std::size_t result_bytes = expected.size();
    write_plainly(to, Bytes(result_bytes + kMargin, 0x5a));
    write_plainly(from, own);
    for (std::size_t i = result_bytes; i < result_bytes + kMargin; ++i) {
      const std::size_t in_source =
          reinterpret_cast<std::uintptr_t>(to + i) - reinterpret_cast<std::uintptr_t>(from);
      expected.push_back(in_source < own.size() ? own[in_source] : 0x5a);
    }
    call_.to = to;
    call_.from = from;
    return expected;
  }

  const farheap_collective& call() const { return call_; }
  std::size_t uneven(int from, int to) const {
    const std::size_t receiver = is(FARHEAP_ALL_GATHER_UNEVEN) ? 0 : to;
    return each_ * ((seed_ + from * std::size_t{5} + receiver * 7) % 4) / 3;
  }

 private:
  template <class... Patterns>
  bool is(Patterns... patterns) const {
    return ((call_.pattern == patterns) || ...);
  }
  bool reduces() const { return is(FARHEAP_REDUCE_SCATTER, FARHEAP_ALL_REDUCE, FARHEAP_REDUCE); }
  std::size_t block_bytes() const { return each_ * call_.element_bytes; }

  /// Beyond 16 groups the order of a sum of floats depends on the algorithm, so the model takes integers
  /// there.
  void draw_operator() {
    call_.type = below(3) == 0   ? FARHEAP_BFLOAT16
                 : below(3) == 0 ? FARHEAP_INT32
                                 : static_cast<farheap_type>(below(12));
    if (groups_.size() > kLargestGroup) call_.type = static_cast<farheap_type>(below(FARHEAP_FLOAT));
    if (!reduces()) return;
    do {
      call_.reduce = static_cast<farheap_reduce>(below(FARHEAP_PREMULTIPLIED_SUM + 1));
    } while (!impl::has_reduction(call_.type, call_.reduce) ||
             (call_.reduce == FARHEAP_PRODUCT && team_.size() > 8));
    call_.factor = factor_of(team_.rank(), impl::is_integer(call_.type));
  }

  Bytes block(int from, int to) const {
    const bool differs =
        is(FARHEAP_ALL_TO_ALL, FARHEAP_ALL_TO_ALL_UNEVEN, FARHEAP_REDUCE_SCATTER, FARHEAP_SCATTER);
    const bool is_uneven = is(FARHEAP_ALL_TO_ALL_UNEVEN, FARHEAP_ALL_GATHER_UNEVEN);
    const std::size_t bytes = is_uneven ? uneven(from, to) * call_.element_bytes : block_bytes();
    return operands(call_.type, bytes, (seed_ * 128 + from) * 128 + (differs ? to : 0));
  }

  Bytes source(int rank) const {
    const bool has_blocks =
        is(FARHEAP_ALL_TO_ALL, FARHEAP_ALL_TO_ALL_UNEVEN, FARHEAP_REDUCE_SCATTER, FARHEAP_SCATTER);
    Bytes all;
    for (int to = 0; to < (has_blocks ? team_.size() : 1); ++to)
      std::ranges::copy(block(rank, to), std::back_inserter(all));
    return all;
  }

  Bytes model(std::size_t* counts) {
    const int own = team_.rank();
    if (is(FARHEAP_BROADCAST, FARHEAP_SCATTER)) return block(call_.root, own);
    if (is(FARHEAP_REDUCE, FARHEAP_GATHER) && own != call_.root) return {};
    Bytes all;
    for (int rank = 0; rank < team_.size(); ++rank) {
      const Bytes next = block(rank, own);
      all.insert(all.end(), next.begin(), next.end());
    }
    if (is(FARHEAP_ALL_TO_ALL_UNEVEN, FARHEAP_ALL_GATHER_UNEVEN)) {
      for (int rank = 0; rank < team_.size(); ++rank) counts[rank] = uneven(own, rank);
      call_.count = all.size() / call_.element_bytes;
      call_.sent_counts = counts;
      call_.received_counts = counts + team_.size();
    }
    return reduces() ? reduce_blocks(all) : all;
  }

  Bytes reduce_blocks(const Bytes& all) const {
    Bytes result(block_bytes());
    with_type(call_.type, [&]<class T>(T value) {
      for (std::size_t at = 0; at < result.size(); at += sizeof value) {
        const T element = reduced<T>(call_.reduce, groups_, team_.size(), [&](int rank) {
          std::memcpy(&value, &all[rank * block_bytes() + at], sizeof value);
          return value;
        });
        std::memcpy(&result[at], &element, sizeof element);
      }
    });
    return result;
  }

  const Team& team_;
  std::vector<std::vector<int>> groups_;
  std::uint64_t seed_;
  std::mt19937_64 random_;
  farheap_collective call_{};
  std::size_t each_ = 0;
};

enum class Caller { host, started, stream, thread, warp, block };

void make_call(const Team& team, const farheap_collective& call, Caller caller) {
  if (caller == Caller::host) return team.run(call);
  if (caller == Caller::started) return team.start(call).wait();
  if constexpr (kHasKernels) {
    const bool reduces = call.pattern == FARHEAP_REDUCE_SCATTER || call.pattern == FARHEAP_ALL_REDUCE ||
                         call.pattern == FARHEAP_REDUCE;
    const bool kernel_can = !reduces || call.type == FARHEAP_INT32 || call.type == FARHEAP_BFLOAT16;
    if (caller == Caller::stream || !kernel_can) return run_on_a_stream(team, call);
    run_in_kernel(team, call,
                  caller == Caller::thread && call.count < 5000 ? 1
                  : caller == Caller::warp                      ? 32
                                                                : 200);
  }
}

std::shared_ptr<Byte> allocate_own(Memory memory, std::size_t bytes) {
  if (memory == Memory::host) {
    const auto owner = std::make_shared<Bytes>(bytes);
    return {owner, owner->data()};
  }
  struct Owner {
    explicit Owner(std::size_t size) : memory(gpu, size) {}
    cuda::Gpu gpu{cuda::Gpu::current()};
    cuda::PrivateMemory memory;
  };
  const auto owner = std::make_shared<Owner>(bytes);
  return {owner, reinterpret_cast<Byte*>(owner->memory.data())};
}

}  // namespace

CollectiveModel::CollectiveModel(Job& job, Memory memory, std::size_t most_bytes)
    : job_(job),
      uses_kernels_(memory == Memory::gpu && kHasKernels),
      room_(round_up(most_bytes + std::size_t{8} * job.size() + 2 * kMargin, 256)),
      counts_(job.allocate<std::size_t>(std::size_t{2} * job.size(), Memory::host)),
      heap_(job.allocate<Byte>(2 * room_, memory)),
      own_(allocate_own(memory, 2 * room_)) {}

void CollectiveModel::check(const Team& team, const CallPlan& plan) {
  RandomCall random(job_, team, plan);
  const auto place = [&](std::size_t start) {
    const bool is_own = random.own_below(2, true) == 0 && !plan.is_symmetric;
    return (is_own ? own_.get() : heap_.data()) + start +
           random.call().element_bytes * random.own_below(3, !plan.is_symmetric);
  };
  Byte* from = place(0);
  Byte* to = place(room_);
  const Bytes expected =
      random.prepare(from, to, counts_.data(), random.own_below(3, !plan.is_symmetric) == 0);
  const auto drawn = static_cast<Caller>(random.own_below(uses_kernels_ ? 6 : 2, plan.mixes_callers));
  const Caller caller = team.rank() < plan.ranks_on_streams ? Caller::stream : drawn;
  const farheap_collective& call = random.call();
  SCOPED_TRACE(cat("seed ", plan.seed, ": pattern ", call.pattern, " of ", call.count, " of type ", call.type,
                   ", operator ", call.reduce, ", ", team.size(), " ranks, caller ", caller));
  make_call(team, call, caller);
  job_.check();
  expect_bytes(static_cast<Byte*>(call.to), expected, "the destination");
  for (int rank = 0; call.received_counts != nullptr && rank < team.size(); ++rank)
    EXPECT_EQ(call.received_counts[rank], random.uneven(rank, team.rank()));
}

}  // namespace farheap::testing
