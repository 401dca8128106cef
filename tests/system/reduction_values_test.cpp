// The values that reductions must get right whatever their algorithm: NaNs, zeros, subnormals, bools and
// complex numbers. Every rank must get the same bits.
#include <bit>
#include <cfenv>
#include <complex>
#include <cstring>
#include <limits>

#include "tests/harness/bytes.hpp"
#include "tests/harness/cluster.hpp"
#include "tests/system/collective_kernel.hpp"

namespace farheap::testing {
namespace {

constexpr int kValueRanks = 4;

/// Each rank's operand, and their reduction.
template <class T>
struct Example {
  std::array<T, kValueRanks> operands;
  T result;
};

/// Reduces the examples side by side, in a short call and a long one. On a GPU the ranks differ in who calls.
template <class T>
void expect_reduced(Job& job, Memory memory, Reduce reduce, const std::vector<Example<T>>& examples) {
  for (const std::size_t count : {examples.size(), 10'000 / sizeof(T) + 1}) {
    const auto data = job.allocate<T>(count, memory);
    Bytes own(count * sizeof(T));
    Bytes expected(own.size());
    for (std::size_t i = 0; i < count; ++i) {
      const Example<T>& example = examples[i % examples.size()];
      std::memcpy(&own[i * sizeof(T)], &example.operands.at(job.rank()), sizeof(T));
      std::memcpy(&expected[i * sizeof(T)], &example.result, sizeof(T));
    }
    write_plainly(reinterpret_cast<Byte*>(data.data()), own);
    const farheap_collective call = all_reduce(data.data(), data.data(), count, reduce);
    const bool on_host = !kHasKernels || memory == Memory::host || job.rank() == 0;
    if (on_host) job.world().run(call);
    if constexpr (kHasKernels) {
      const bool in_kernel = job.rank() == 1 && call.type == FARHEAP_BFLOAT16;
      if (!on_host) in_kernel ? run_in_kernel(job.world(), call, 200) : run_on_a_stream(job.world(), call);
    }
    SCOPED_TRACE(cat("reduction ", call.reduce, " of ", count, " of type ", call.type));
    expect_bytes(reinterpret_cast<Byte*>(data.data()), expected, "the result");
  }
}

/// Numbers of a floating-point type, as their bits.
template <class T, class Bits>
struct Format {
  Bits one;
  Bits infinity;
  Bits result_nan;

  static T of(unsigned long long bits) { return std::bit_cast<T>(static_cast<Bits>(bits)); }

  void expect_special_values(Job& job, Memory memory) const {
    const Bits minus = Bits{1} << (8 * sizeof(Bits) - 1);
    std::vector<Example<T>> with_nan;
    std::vector<Example<T>> least;
    std::vector<Example<T>> greatest;
    for (int holder = 0; holder < kValueRanks; ++holder) {
      const auto example = [&](unsigned long long held, unsigned long long others,
                               unsigned long long result) {
        Example<T> made{{of(others), of(others), of(others), of(others)}, of(result)};
        made.operands.at(holder) = of(held);
        return made;
      };
      with_nan.push_back(example(infinity + 1 + holder, one, result_nan));
      with_nan.push_back(example(minus | (result_nan - 1) | infinity, infinity, result_nan));
      least.insert(least.end(), {example(minus, 0, minus), example(0, minus, minus), example(1, 2, 1)});
      greatest.insert(greatest.end(), {example(minus, 0, 0), example(0, minus, 0), example(2, 1, 2)});
    }
    for (const Reduce reduce : {Reduce::sum, Reduce::product, Reduce::min, Reduce::max})
      expect_reduced(job, memory, reduce, with_nan);
    expect_reduced(job, memory, Reduce::min, least);
    expect_reduced(job, memory, Reduce::max, greatest);
    expect_reduced<T>(job, memory, Reduce::sum,
                      {{{of(infinity), of(one), of(minus | infinity), of(one)}, of(result_nan)},
                       {{of(1), of(2), of(3), of(4)}, of(10)}});
    expect_reduced<T>(job, memory, Reduce::product, {{{of(3), of(one), of(one), of(one)}, of(3)}});
  }
};

/// The subnormal operands are the integers 1 to 4, as bits.
void expect_special_values_of_all_formats(Job& job, Memory memory) {
  Format<float, std::uint32_t>{0x3f800000, 0x7f800000, 0x7fc00000}.expect_special_values(job, memory);
  Format<double, std::uint64_t>{0x3ffULL << 52U, 0x7ffULL << 52U, 0xfffULL << 51U}.expect_special_values(
      job, memory);
  Format<Half, std::uint16_t>{0x3c00, 0x7c00, 0x7fff}.expect_special_values(job, memory);
  Format<BFloat16, std::uint16_t>{0x3f80, 0x7f80, 0x7fff}.expect_special_values(job, memory);
}

void expect_bools_and_complex_numbers(Job& job, Memory memory) {
  const std::array<bool, kValueRanks> none{};
  const std::array two{true, false, false, true};
  const std::array all{true, true, true, true};
  for (const Reduce reduce : {Reduce::sum, Reduce::max, Reduce::bit_or})
    expect_reduced<bool>(job, memory, reduce, {{none, false}, {two, true}, {all, true}});
  for (const Reduce reduce : {Reduce::product, Reduce::min, Reduce::bit_and})
    expect_reduced<bool>(job, memory, reduce, {{none, false}, {two, false}, {all, true}});
  expect_reduced<std::complex<float>>(job, memory, Reduce::sum,
                                      {{{{{1, 2}, {3, 4}, {5, 6}, {7, -8}}}, {16, 4}}});
  expect_reduced<std::complex<double>>(job, memory, Reduce::sum,
                                       {{{{{1, 2}, {3, 4}, {5, 6}, {7, -8}}}, {16, 4}}});
}

void expect_averages_and_8_bit_floats(Job& job, Memory memory) {
  const Half largest{0x7bff};
  expect_reduced<Half>(job, memory, Reduce::average, {{{largest, largest, largest, largest}, largest}});
  expect_reduced<int>(job, memory, Reduce::average, {{{1, 1, 1, 1}, 1}, {{-1, -2, -2, -2}, -1}});
  // These are 1, 448, the smallest subnormal and a NaN. Sums saturate.
  const std::array<Float8E4M3, 4> e4m3{{{0x38}, {0x7e}, {0x01}, {0xff}}};
  expect_reduced<Float8E4M3>(job, memory, Reduce::sum,
                             {{{e4m3[0], e4m3[0], e4m3[0], e4m3[0]}, {0x48}},
                              {{e4m3[1], e4m3[1], e4m3[1], e4m3[0]}, {0x7e}},
                              {{e4m3[2], e4m3[2], e4m3[2], e4m3[2]}, {0x04}},
                              {{e4m3[0], e4m3[0], e4m3[3], e4m3[0]}, {0x7f}}});
  // These are 1, infinity and -2.
  const std::array<Float8E5M2, 3> e5m2{{{0x3c}, {0x7c}, {0xc0}}};
  expect_reduced<Float8E5M2>(
      job, memory, Reduce::product,
      {{{e5m2[0], e5m2[2], e5m2[2], e5m2[2]}, {0xc8}}, {{e5m2[0], e5m2[1], e5m2[2], e5m2[0]}, {0xfc}}});
}

void on_one_node_and_two(const std::function<void(Job&)>& body) {
  for (const int nodes : {1, 2}) Cluster(nodes).run(kValueRanks, body);
}

TEST(ReductionValues, NansWinAndZerosHaveAnOrder) {
  on_one_node_and_two([](Job& job) { expect_special_values_of_all_formats(job, Memory::host); });
}

TEST(ReductionValues, BoolsAndComplexNumbersReduce) {
  on_one_node_and_two([](Job& job) {
    expect_bools_and_complex_numbers(job, Memory::host);
    const auto data = job.allocate<std::complex<float>>(1, Memory::host);
    expect_error(FARHEAP_INVALID_ARGUMENT, {"the all-reduce is refused", "no such reduction"},
                 [&] { job.world().run(all_reduce(data.data(), data.data(), 1, Reduce::product)); });
  });
}

TEST(ReductionValues, AveragesDoNotOverflowAnd8BitFloatsSaturate) {
  on_one_node_and_two([](Job& job) { expect_averages_and_8_bit_floats(job, Memory::host); });
}

TEST(ReductionValues, AThreadsFloatingPointModesChangeNoResultAndAreKept) {
  on_one_node_and_two([](Job& job) {
    const float tiny = std::numeric_limits<float>::epsilon() / 8;
    const std::vector<Example<float>> inexact{{{1, tiny, tiny, tiny}, 1}, {{1, -tiny, -tiny, -tiny}, 1}};
    const int rounding = std::array{FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TONEAREST}.at(job.rank());
    std::fesetround(rounding);
#if defined(__x86_64__)
    constexpr unsigned kFlushToZero = 0x8040;
    if (job.rank() == 3) __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | kFlushToZero);
#endif
    if (job.rank() == 0) feenableexcept(FE_INVALID);
    expect_reduced(job, Memory::host, Reduce::sum, inexact);
    Format<float, std::uint32_t>{0x3f800000, 0x7f800000, 0x7fc00000}.expect_special_values(job, Memory::host);
    EXPECT_EQ(std::fegetround(), rounding);
  });
}

// The kernel is compiled with --use_fast_math.
KERNEL_TEST(ReductionValues, HostsStreamsAndKernelsGetTheSameBits) {
  on_one_node_and_two([](Job& job) {
    expect_special_values_of_all_formats(job, Memory::gpu);
    expect_bools_and_complex_numbers(job, Memory::gpu);
    expect_averages_and_8_bit_floats(job, Memory::gpu);
  });
}

}  // namespace
}  // namespace farheap::testing
