#include "client/src/collectives/host_reduce.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace farheap::client {
namespace {

/// The compiler turns the loops over a tile into vector instructions.
constexpr int kTileElements = 64;

template <class T, class Convert>
void reduce_tiles(const impl::Reduction& reduction) {
  using Tile = std::array<T, kTileElements>;
  const impl::ReduceOp op = reduction.op;
  impl::Accumulator<T, kTileElements, true, Convert> accumulator{};
  Tile tile{};
  for (std::uint64_t start = 0; start < reduction.bytes; start += sizeof tile) {
    const std::size_t bytes = std::min<std::uint64_t>(reduction.bytes - start, sizeof tile);
    const bool is_whole = bytes == sizeof tile;
    for (int i = 0; i < op.operands; ++i) {
      const unsigned char* operand = reduction.operand(i) + start;
      if (!is_whole) std::memcpy(tile.data(), operand, bytes);
      accumulator.add(op, i, is_whole ? reinterpret_cast<const T*>(operand) : tile.data(), tile.data());
    }
    for (int i = 0; i < reduction.result_count; ++i) {
      unsigned char* result = reduction.place_of_result(i) + start;
      is_whole ? std::memcpy(result, tile.data(), sizeof tile) : std::memcpy(result, tile.data(), bytes);
    }
  }
}

#if defined(__x86_64__)

/// Converts halves with the instructions of F16C.
struct X86Conversions {
  static constexpr int kLanes = 8;

  template <int kSize, class T>
  [[gnu::target("avx2,f16c")]] static void widen(impl::Wide<T>* to, const T* from, farheap_type type) {
    if constexpr (std::is_same_v<T, Half>) {
      for (int i = 0; i < kSize; i += kLanes)
        _mm256_storeu_ps(to + i,
                         _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i))));
    } else {
      impl::Conversions::widen<kSize>(to, from, type);
    }
  }

  template <int kSize, class T>
  [[gnu::target("avx2,f16c")]] static void narrow(T* to, const impl::Wide<T>* from, farheap_type type) {
    if constexpr (std::is_same_v<T, Half>) {
      const __m256 nan = _mm256_castsi256_ps(_mm256_set1_epi32(0x7fffffff));  // it gives the NaN of `to_half`
      for (int i = 0; i < kSize; i += kLanes) {
        const __m256 values = _mm256_loadu_ps(from + i);
        const __m256 canonical = _mm256_blendv_ps(values, nan, _mm256_cmp_ps(values, values, _CMP_UNORD_Q));
        _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i),
                         _mm256_cvtps_ph(canonical, _MM_FROUND_TO_NEAREST_INT));
      }
    } else {
      impl::Conversions::narrow<kSize>(to, from, type);
    }
  }
};

template <class T>
[[gnu::target("avx2,f16c"), gnu::flatten]] void reduce_with_avx2(const impl::Reduction& reduction) {
  reduce_tiles<T, X86Conversions>(reduction);
}

#endif

}  // namespace

void reduce_on_host(const impl::Reduction& reduction) {
  impl::with_element_type(reduction.op.type, [&]<class T>(T /*any*/) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2")) return reduce_with_avx2<T>(reduction);  // every such CPU has F16C
#endif
    reduce_tiles<T, impl::Conversions>(reduction);
  });
}

}  // namespace farheap::client
