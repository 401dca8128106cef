// Every transfer of many elements, of every type and width, in every form.
#include <cstring>

#include "tests/client/compat/nvshmem/world.cuh"

namespace farheap::testing {
namespace {

using Bytes = std::vector<unsigned char>;
constexpr std::size_t kCount = 70;
constexpr std::size_t kRoom = 3 * 16 * kCount;

enum Kind { put, get, put_strided, get_strided, put_setting, put_adding };

struct Arguments {
  Pointer dest;
  Pointer source;
  uint64_t* signal;
  int pe;
};

// clang-format off
#define CONTIGUOUS(X, T, N, W) \
  X(put, T, N##put##W, a.dest, a.source, kCount, a.pe) X(put, T, N##put##W##_nbi, a.dest, a.source, kCount, a.pe) \
  X(get, T, N##get##W, a.dest, a.source, kCount, a.pe) X(get, T, N##get##W##_nbi, a.dest, a.source, kCount, a.pe) \
  X(put_setting, T, N##put##W##_signal, a.dest, a.source, kCount, a.signal, 5, NVSHMEM_SIGNAL_SET, a.pe) \
  X(put_adding, T, N##put##W##_signal_nbi, a.dest, a.source, kCount, a.signal, 2, NVSHMEM_SIGNAL_ADD, a.pe)
#define STRIDED(X, T, N, W) CONTIGUOUS(X, T, N, W) \
  X(put_strided, T, N##iput##W, a.dest, a.source, 3, 2, kCount, a.pe) \
  X(get_strided, T, N##iget##W, a.dest, a.source, 3, 2, kCount, a.pe)
#define TYPED(X, N, T) STRIDED(X, T, N##_, )
#define SIZED(X, W) STRIDED(X, char[W / 8], , W)
#define TRANSFERS(X) \
  ALL_TYPES(TYPED, X) SIZED(X, 8) SIZED(X, 16) SIZED(X, 32) SIZED(X, 64) SIZED(X, 128) CONTIGUOUS(X, char, , mem)
#define DESCRIBE(kind, T, name, ...) {kind, sizeof(T), #name},
// clang-format on

IN_EVERY_FORM(TRANSFERS, Arguments)

struct Call {
  Kind kind;
  std::size_t width;
  const char* name;
};

Bytes source_of(int pe) {
  Bytes bytes(kRoom);
  for (std::size_t i = 0; i < kRoom; ++i) bytes[i] = static_cast<unsigned char>(1 + (i + 29 * pe) % 251);
  return bytes;
}

class Transfers : public ::testing::TestWithParam<Form> {};

TEST_P(Transfers, MoveTheirElementsAndNothingElse) {
  const Shared<unsigned char> source(kRoom);
  const Shared<unsigned char> dest(kRoom);
  const Shared<uint64_t> signal(1);
  source.fill(source_of(me()));
  int which = 0;
  for (const auto [kind, width, name] : std::vector<Call>{TRANSFERS(DESCRIBE)}) {
    dest.fill({});
    signal.fill({3});
    nvshmem_barrier_all();
    make_call(GetParam(), which++, {dest.any(), source.any(), signal, next()});
    const bool signals = kind == put_setting || kind == put_adding;
    if (signals) EXPECT_EQ(nvshmem_signal_wait_until(signal, NVSHMEM_CMP_NE, 3), 5) << name;
    if (!signals) nvshmem_barrier_all();

    const Bytes sent = source_of(kind == get || kind == get_strided ? next() : previous());
    const bool strides = kind == put_strided || kind == get_strided;
    Bytes wanted(kRoom);
    for (std::size_t i = 0; i < kCount; ++i)
      std::memcpy(&wanted[i * (strides ? 3 : 1) * width], &sent[i * (strides ? 2 : 1) * width], width);
    EXPECT_TRUE(dest.values() == wanted) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(By, Transfers, kEveryForm, ::testing::PrintToStringParamName());

}  // namespace
}  // namespace farheap::testing
