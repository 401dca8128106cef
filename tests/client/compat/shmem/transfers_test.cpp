// Every transfer, of every type and width, with a context and without.
#include <cstring>

#include "tests/client/compat/shmem/world.hpp"

namespace farheap::testing {
namespace {

using Bytes = std::vector<unsigned char>;
constexpr std::size_t kCount = 3;
constexpr std::size_t kRoom = 160;

/// What a PE's source holds. As a `long double`, each 16 bytes of it are a normal number.
Bytes source_of(int pe) {
  Bytes bytes(kRoom);
  for (std::size_t i = 0; i < kRoom; ++i) bytes[i] = static_cast<unsigned char>(0x80 | (i + 29L * pe) % 127);
  return bytes;
}

/// The memory of one call of a routine, which moves `kCount` elements to or from the next PE.
class Buffers {
 public:
  explicit Buffers(std::size_t width) : width_(width) {
    std::memcpy(source, source_of(me()).data(), kRoom);
    shmem_barrier_all();
  }

  /// Nothing but the elements may have changed.
  void expect(const char* routine, int from, std::size_t dst = 1, std::size_t sst = 1) const {
    Bytes wanted(kRoom);
    for (std::size_t i = 0; i < kCount; ++i)
      std::memcpy(&wanted[i * dst * width_], &source_of(from)[i * sst * width_], width_);
    EXPECT_EQ(dest.values(), wanted) << routine << " of width " << width_;
    std::memset(dest, 0, kRoom);
    shmem_barrier_all();
  }
  void expect_put(const char* routine, std::size_t dst = 1, std::size_t sst = 1) const {
    shmem_barrier_all();
    expect(routine, previous(), dst, sst);
  }

  const Shared<unsigned char> source{kRoom};
  const Shared<unsigned char> dest{kRoom};
  const Shared<uint64_t> signal{1};

 private:
  std::size_t width_;
};

template <class T>
struct Transfers {
  Routine<void, T*, const T*, size_t> put, put_nbi, get, get_nbi;
  Routine<void, T*, const T*, size_t, uint64_t*, uint64_t, int> put_signal, put_signal_nbi;
  Routine<void, T*, const T*, ptrdiff_t, ptrdiff_t, size_t> iput, iget;
};

template <class T>
void check(const char* name, std::size_t width, const Transfers<T>& routines) {
  SCOPED_TRACE(name);
  const Buffers buffers(width);
  T* dest = static_cast<T*>(static_cast<void*>(buffers.dest));
  const T* source = static_cast<T*>(static_cast<void*>(buffers.source));
  for (const bool in_context : {false, true}) {
    routines.put(in_context, dest, source, kCount, next());
    buffers.expect_put("put");
    routines.put_nbi(in_context, dest, source, kCount, next());
    buffers.expect_put("put_nbi");
    routines.get(in_context, dest, source, kCount, next());
    buffers.expect("get", next());
    routines.get_nbi(in_context, dest, source, kCount, next());
    shmem_quiet();
    buffers.expect("get_nbi", next());

    routines.put_signal(in_context, dest, source, kCount, buffers.signal, 5, SHMEM_SIGNAL_SET, next());
    EXPECT_EQ(shmem_signal_wait_until(buffers.signal, SHMEM_CMP_EQ, 5), 5);
    buffers.expect("put_signal", previous());
    routines.put_signal_nbi(in_context, dest, source, kCount, buffers.signal, 2, SHMEM_SIGNAL_ADD, next());
    EXPECT_EQ(shmem_signal_wait_until(buffers.signal, SHMEM_CMP_NE, 5), 7);
    EXPECT_EQ(shmem_signal_fetch(buffers.signal), 7);
    buffers.expect("put_signal_nbi", previous());

    if (routines.iput.plain == nullptr) continue;
    routines.iput(in_context, dest, source, 3, 2, kCount, next());
    buffers.expect_put("iput", 3, 2);
    routines.iget(in_context, dest, source, 2, 3, kCount, next());
    buffers.expect("iget", next(), 2, 3);
  }
}

template <class T>
void check_elements(const char* name, Routine<void, T*, T> p, Routine<T, const T*> g) {
  const Shared<T> words(3);
  for (const bool in_context : {false, true}) {
    const long long base = in_context ? 50 : 10;
    p(in_context, &words[1], static_cast<T>(base + me()), next());
    shmem_barrier_all();
    EXPECT_TRUE(words.values() == (std::vector<T>{0, static_cast<T>(base + previous()), 0})) << name;
    EXPECT_TRUE(g(in_context, &words[1], next()) == static_cast<T>(base + me())) << name;
    shmem_barrier_all();
  }
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CONTIGUOUS(FORMS, before, width)                                                 \
  FORMS(before##put##width), FORMS(before##put##width##_nbi), FORMS(before##get##width), \
      FORMS(before##get##width##_nbi), FORMS(before##put##width##_signal),               \
      FORMS(before##put##width##_signal_nbi)
#define CHECK_TYPED(FORMS, before, T)                                                                       \
  check<T>(#before #T, sizeof(T), {CONTIGUOUS(FORMS, before, ), FORMS(before##iput), FORMS(before##iget)}); \
  check_elements<T>(#before #T, FORMS(before##p), FORMS(before##g));
#define CHECK_NAMED(N, T) CHECK_TYPED(BOTH, N##_, T)
#define CHECK_OVERLOADED(N, T) CHECK_TYPED(OVERLOADS, , T)
#define CHECK_SIZED(W) check<void>(#W, W / 8, {CONTIGUOUS(BOTH, , W), BOTH(iput##W), BOTH(iget##W)});
// NOLINTEND(bugprone-macro-parentheses)

TEST(Transfers, OfEveryType) { REAL_TYPES(CHECK_NAMED); }

TEST(Transfers, ByOverload) { REAL_TYPES(CHECK_OVERLOADED); }

TEST(Transfers, OfEveryWidth) {
  CHECK_SIZED(8) CHECK_SIZED(16) CHECK_SIZED(32) CHECK_SIZED(64) CHECK_SIZED(128);
  check<void>("mem", 1, {CONTIGUOUS(BOTH, , mem)});
}

TEST(Transfers, OfNothingTakeNullPointers) {
  const Shared<uint64_t> signal(1);
  shmem_putmem(nullptr, nullptr, 0, next());
  shmem_getmem(nullptr, nullptr, 0, next());
  shmem_int_iput(nullptr, nullptr, 1, 1, 0, next());
  shmem_putmem_signal(nullptr, nullptr, 0, signal, 3, SHMEM_SIGNAL_ADD, next());
  EXPECT_EQ(shmem_signal_wait_until(signal, SHMEM_CMP_GT, 0), 3);
}

TEST(Transfers, AFenceKeepsAFlagBehindItsData) {
  constexpr std::size_t kLong = 1 << 20;
  const Shared<int> data(2 * kLong);
  const Shared<int> flag(1);
  for (int round = 1; round <= 4; ++round) {
    std::fill(&data[kLong], &data[2 * kLong], round);
    shmem_int_put_nbi(data, &data[kLong], kLong, next());
    round % 2 == 0 ? shmem_fence() : shmem_ctx_fence(backwards());
    shmem_int_p(flag, round, next());
    shmem_int_wait_until(flag, SHMEM_CMP_EQ, round);
    EXPECT_EQ(data[kLong - 1], round);
    shmem_ctx_quiet(backwards());
    shmem_sync_all();
  }
}

}  // namespace
}  // namespace farheap::testing
