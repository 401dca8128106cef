// Random collectives on random teams, against a model. Each rank picks for itself whether its host, a stream
// or a kernel makes a call, and all must get the model's bits.
#include <algorithm>
#include <cstring>
#include <map>
#include <random>

#include "farheap/impl/collectives/team_table.hpp"
#include "tests/harness/bytes.hpp"
#include "tests/harness/fabric.hpp"
#include "tests/harness/seeds.hpp"
#include "tests/system/collective_kernel.hpp"

namespace farheap::testing {
namespace {

constexpr std::size_t kRoom = 6 << 20;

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

/// By rank within each node, and then by node.
Bytes reduced(const farheap_collective& call, const std::map<std::string, std::vector<const Byte*>>& nodes) {
  Bytes result(call.count * call.element_bytes);
  with_type(call.type, [&]<class T>(T value) {
    for (std::size_t at = 0; at < result.size(); at += sizeof value) {
      std::optional<decltype(widened(value))> total;
      for (const auto& [name, sources] : nodes) {
        decltype(total) partial;
        for (const Byte* source : sources) {
          std::memcpy(&value, source + at, sizeof value);
          partial = partial ? combined(call.reduce, *partial, widened(value)) : widened(value);
        }
        const auto rounded = widened(narrowed<T>(partial.value_or(0)));
        total = total ? combined(call.reduce, *total, rounded) : rounded;
      }
      value = narrowed<T>(total.value_or(0));
      std::memcpy(&result[at], &value, sizeof value);
    }
  });
  return result;
}

class RandomCall {
 public:
  RandomCall(const Job& job, const Team& team, std::uint64_t seed)
      : job_(job), team_(team), seed_(seed), random_(seed) {
    call_.pattern =
        static_cast<farheap_pattern>(std::min<std::size_t>(FARHEAP_BROADCAST + below(8), FARHEAP_ALL_REDUCE));
    call_.type = below(3) == 0   ? FARHEAP_BFLOAT16
                 : below(3) == 0 ? FARHEAP_INT32
                                 : static_cast<farheap_type>(below(12));
    call_.reduce = static_cast<farheap_reduce>(below(impl::is_integer(call_.type) ? 7 : 4));
    call_.element_bytes = impl::size_of(call_.type);
    const std::size_t longest = call_.pattern == FARHEAP_ALL_REDUCE ? 2500000 : 2500000 / team.size();
    call_.count = below(below(7) == 0 ? longest : std::size_t{2} << below(16)) / call_.element_bytes;
    if (call_.pattern == FARHEAP_BROADCAST) call_.root = static_cast<int>(below(team.size()));
  }

  void run(Byte* from, Byte* to, std::size_t* counts, bool on_gpu) {
    from += call_.element_bytes * below(3);
    to += call_.element_bytes * below(3);
    const bool in_place =
        (call_.pattern == FARHEAP_ALL_REDUCE || call_.pattern == FARHEAP_BROADCAST) && below(3) == 0;
    if (in_place) to = from;
    Bytes expected = model(counts);
    write_plainly(to, Bytes(expected.size() + 16, 0x5a));
    write_plainly(from, source(team_.rank()));
    expected.resize(expected.size() + 16, 0x5a);
    call_.to = to;
    call_.from = from;

    const std::size_t caller = on_gpu ? (random_() >> 8U * team_.rank()) % 5 : 0;
    SCOPED_TRACE(cat("seed ", seed_, ": pattern ", call_.pattern, " of ", call_.count, " of type ",
                     call_.type, ", caller ", caller));
    const bool kernel_can = (call_.type == FARHEAP_INT32 || call_.type == FARHEAP_BFLOAT16 ||
                             call_.pattern < FARHEAP_REDUCE_SCATTER);
    if (caller == 0) team_.run(call_);
    if constexpr (kHasKernels) {
      const int threads = caller == 2 && call_.count < 5000 ? 1 : caller == 3 ? 32 : 200;
      if (caller != 0)
        caller > 1 && kernel_can ? run_in_kernel(team_, call_, threads) : run_on_a_stream(team_, call_);
    }
    job_.check();
    expect_bytes(to, expected, "the destination");
    for (int rank = 0; call_.received_counts != nullptr && rank < team_.size(); ++rank) {
      EXPECT_EQ(call_.received_counts[rank], uneven(rank, team_.rank()));
    }
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }
  std::size_t block_bytes() const { return each_ * call_.element_bytes; }
  std::size_t uneven(int from, int to) const {
    return each_ * ((seed_ + from * std::size_t{5} + to * std::size_t{7}) % 4) / 3;
  }

  Bytes source(int rank) const {
    const bool has_blocks = call_.pattern >= FARHEAP_ALL_TO_ALL && call_.pattern <= FARHEAP_REDUCE_SCATTER;
    return operands(call_.type, block_bytes() * (has_blocks ? team_.size() : 1), seed_ * 8 + rank);
  }

  Bytes model(std::size_t* counts) {
    each_ = call_.count;
    if (call_.pattern == FARHEAP_BROADCAST) return source(call_.root);
    Bytes expected;
    std::vector<Bytes> sources(team_.size());
    std::map<std::string, std::vector<const Byte*>> nodes;
    for (int rank = 0; rank < team_.size(); ++rank) {
      sources[rank] = source(rank);
      const Byte* mine =
          sources[rank].data() + (sources[rank].size() > block_bytes() ? team_.rank() * block_bytes() : 0);
      std::size_t bytes = block_bytes();
      if (call_.pattern == FARHEAP_ALL_TO_ALL_UNEVEN) {
        mine = sources[rank].data();
        for (int before = 0; before < team_.rank(); ++before)
          mine += uneven(rank, before) * call_.element_bytes;
        bytes = uneven(rank, team_.rank()) * call_.element_bytes;
        counts[rank] = uneven(team_.rank(), rank);
      }
      expected.insert(expected.end(), mine, mine + bytes);
      nodes[job_.node_of(team_.job_rank(rank))].push_back(mine);
    }
    if (call_.pattern == FARHEAP_ALL_TO_ALL_UNEVEN) {
      call_.count = expected.size() / call_.element_bytes;
      call_.sent_counts = counts;
      call_.received_counts = counts + team_.size();
    }
    return call_.pattern >= FARHEAP_REDUCE_SCATTER ? reduced(call_, nodes) : expected;
  }

  const Job& job_;
  const Team& team_;
  std::uint64_t seed_;
  std::mt19937_64 random_;  // every rank of the team draws the same
  farheap_collective call_{};
  std::size_t each_ = 0;
};

class Collectives : public FabricTest {};

TEST_P(Collectives, RandomCallsOnRandomTeamsMatchTheModel) {
  for (const auto& [ranks, nodes] : {std::pair(1, 1), std::pair(2, 2), std::pair(3, 2), std::pair(6, 3)}) {
    run({ranks, nodes}, [](Job& job) {
      const std::uint64_t calls = 4 * seed_count(10);
      const Team world = job.world();
      const auto [row, column] = world.split_2d(3);
      const std::array teams{world, world,  world.split(job.size() - 1, -1, job.size()),
                             row,   column, world.split_by_node()};
      const auto counts = job.allocate<std::size_t>(12, Memory::host);
      const auto buffers = job.allocate<Byte>(2 * kRoom, memory());
      for (std::uint64_t call = 0; call < calls && !HasFailure(); ++call) {
        RandomCall(job, teams.at(call % teams.size()), call * 7 + job.size())
            .run(buffers.data(), &buffers[kRoom], counts.data(), memory() == Memory::gpu && kHasKernels);
      }
    });
  }
}

// Twice the scratch, so that each of its slots is used again. On a GPU the ranks differ in who calls.
TEST_P(Collectives, ReductionsOfManyRoundsAreRightInPlaceAndOut) {
  for (const int ranks : {2, 3}) {
    run(ranks, [](Job& job) {
      const std::size_t block = 2 * impl::TeamTable{.nodes = 2}.scratch_bytes() / 8 / job.size() + 3;
      const auto from = job.allocate<std::uint64_t>(block * job.size(), memory());
      const auto to = job.allocate<std::uint64_t>(from.size(), memory());
      const auto multiples = [](std::size_t first, std::size_t count, std::uint64_t factor) {
        Bytes bytes(8 * count);
        for (std::uint64_t i = 0, word = first * factor; i < count; ++i, word += factor)
          std::memcpy(&bytes[8 * i], &word, 8);
        return bytes;
      };
      const auto expect_sums = [&](const Collective<std::uint64_t>& call, std::size_t first) {
        const bool on_stream = kHasKernels && memory() == Memory::gpu && job.rank() < 2;
        if (!on_stream) job.world().run(call);
        if constexpr (kHasKernels) {
          if (on_stream) run_on_a_stream(job.world(), call);
        }
        expect_bytes(static_cast<Byte*>(call.to), multiples(first, call.count, (1U << job.size()) - 1),
                     "the sums");
      };
      write_plainly(reinterpret_cast<Byte*>(from.data()), multiples(0, from.size(), 1U << job.rank()));
      expect_sums(reduce_scatter(to.data(), from.data(), block, Reduce::sum), block * job.rank());
      expect_sums(all_reduce(to.data(), from.data(), from.size(), Reduce::sum), 0);
      expect_sums(all_reduce(from.data(), from.data(), from.size(), Reduce::sum), 0);
    });
  }
}

TEST_P(Collectives, AShortAllReduceWaitsForContributionsThatItsBarrierHasPassed) {
  run(4, [](Job& job) {
    const auto data = job.allocate<std::uint64_t>(1000, memory());
    for (std::uint64_t round = 1; round <= (memory() == Memory::gpu ? 10 : 200) && !HasFailure(); ++round) {
      std::vector<std::uint64_t> words(round % 2 == 0 ? data.size() : 1, round << job.rank());
      job.put(data.data(), words.data(), words.size(), job.rank());
      job.world().run(all_reduce(data.data(), data.data(), words.size(), Reduce::sum));
      job.get(words.data(), data.data(), words.size(), job.rank());
      EXPECT_EQ(std::ranges::count(words, 15 * round), std::ssize(words)) << "round " << round;
    }
  });
}

TEST_P(Collectives, AnAllGatherWorksInPlace) {
  run(3, [](Job& job) {
    constexpr std::size_t kEach = 5001;
    const Bytes whole = noise(3 * kEach, 7);
    const auto data = job.allocate<Byte>(whole.size(), memory());
    const std::size_t start = job.rank() * kEach;
    write_plainly(&data[start], Bytes(&whole[start], &whole[start] + kEach));
    job.world().run(all_gather(data.data(), &data[start], kEach));
    expect_bytes(data.data(), whole, "the gathered blocks");
  });
}

TEST_P(Collectives, RanksThatDisagreeAllLearnEveryCallAndCanGoOn) {
  run(3, [](Job& job) {
    const Team world = job.world();
    const auto data = job.allocate<float>(100000, memory());
    const bool is_odd_one = job.rank() == 1;
    expect_error(
        FARHEAP_DISAGREEMENT,
        {"ranks 0, 2 called all-reduce of 40 bytes (sum of float)",
         "rank 1 called all-reduce of 400000 bytes"},
        [&] { world.run(all_reduce(data.data(), data.data(), is_odd_one ? 100000 : 10, Reduce::sum)); });
    expect_error(FARHEAP_DISAGREEMENT,
                 {"rank 1 called barrier", "ranks 0, 2 called broadcast of 4 bytes with root 2"},
                 [&] { is_odd_one ? job.barrier() : world.run(broadcast(data.data(), data.data(), 1, 2)); });
    expect_error(
        is_odd_one ? FARHEAP_INVALID_ARGUMENT : FARHEAP_DISAGREEMENT,
        {is_odd_one ? "no such reduction" : "rank 1 called all-reduce with a bad argument"}, [&] {
          world.run(all_reduce(data.data(), data.data(), 1, is_odd_one ? Reduce::bit_or : Reduce::sum));
        });
    const std::array<std::size_t, 3> sent{1, 5, 1};
    std::array<std::size_t, 3> received{};
    expect_error(FARHEAP_DISAGREEMENT, {"rank 1 would get 60 bytes with room for 40"},
                 [&] { world.run(all_to_all(&data[50], 10, received.data(), data.data(), sent.data())); });

    float value = 1.5;
    job.put(data.data(), &value, 1, job.rank());
    world.run(all_reduce(data.data(), data.data(), 1, Reduce::sum));
    job.get(&value, data.data(), 1, job.rank());
    EXPECT_EQ(value, 4.5);
  });
}

ON_FABRICS(Collectives, Label::kernels, every_fabric());

}  // namespace
}  // namespace farheap::testing
