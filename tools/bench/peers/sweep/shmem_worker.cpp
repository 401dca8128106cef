// The sweep's worker for OpenSHMEM, in host memory. This one source is built against Open MPI and against
// farheap.
#include <shmem.h>

#include "calls.hpp"
#include "worker.hpp"

namespace peers {
namespace {

/// Strided transfers have elements of 8 bytes.
struct OnHost {
#if SHMEM_MAJOR_VERSION > 1 || SHMEM_MINOR_VERSION >= 5
  static constexpr Offers kOffers = kCopies | kWords | kStrided | kSignals | kRoundTrips;

  void put_signal(const Copy& copy, const Signal& signal) const {
    const int op = signal.adds ? SHMEM_SIGNAL_ADD : SHMEM_SIGNAL_SET;
    shmem_putmem_signal_nbi(copy.to, copy.from, copy.bytes, signal.word, signal.value, op, copy.rank);
  }
  void signal(const Signal& signal, int rank) const {
    if (signal.adds) {
      shmem_uint64_atomic_add(signal.word, signal.value, rank);
    } else {
      shmem_uint64_atomic_set(signal.word, signal.value, rank);
    }
  }
  void wait(Word* word, Word value) const { shmem_signal_wait_until(word, SHMEM_CMP_GE, value); }
#else
  static constexpr Offers kOffers = kCopies | kWords | kStrided;
#endif

  void put(const Copy& copy) const { shmem_putmem_nbi(copy.to, copy.from, copy.bytes, copy.rank); }
  void get(const Copy& copy) const { shmem_getmem_nbi(copy.to, copy.from, copy.bytes, copy.rank); }
  void put_value(Word* to, Word value, int rank) const { shmem_uint64_p(to, value, rank); }
  Word get_value(const Word* from, int rank) const { return shmem_uint64_g(from, rank); }
  void add(Word* word, int rank) const { shmem_ulong_atomic_add(word, 1, rank); }
  Word fetch_add(Word* word, int rank) const { return shmem_ulong_atomic_fetch_add(word, 1, rank); }
  void put_strided(const Copy& first, unsigned count, std::size_t to_stride, std::size_t from_stride) const {
    shmem_iput64(first.to, first.from, to_stride / 8, from_stride / 8, count, first.rank);
  }
  void get_strided(const Copy& first, unsigned count, std::size_t to_stride, std::size_t from_stride) const {
    shmem_iget64(first.to, first.from, to_stride / 8, from_stride / 8, count, first.rank);
  }
  void quiet() const { shmem_quiet(); }
  std::shared_ptr<char> allocate(std::size_t bytes) const {
    return {static_cast<char*>(shmem_align(256, bytes)), shmem_free};
  }
};

/// The PEs, with the methods of `Group`. They wait in barriers, which lets Open MPI serve the other PEs'
/// calls.
class Pes {
 public:
  Pes() { shmem_init(); }
  Pes(const Pes&) = delete;
  Pes& operator=(const Pes&) = delete;
  ~Pes() { shmem_finalize(); }

  int rank() const { return shmem_my_pe(); }
  int size() const { return shmem_n_pes(); }
  bool leads() const { return rank() == 0; }
  void meet() const { shmem_barrier_all(); }
  template <class Value>
  Value of_leader(Value own) const {
    static Word symmetric = 0;
    symmetric = own;
    meet();
    const Word value = shmem_uint64_g(&symmetric, 0);
    meet();
    return static_cast<Value>(value);
  }
};

class ShmemBackend {
 public:
  ShmemBackend(const Trial&, std::size_t extent)
      : extent_(extent), source_(OnHost().allocate(extent)), target_(OnHost().allocate(extent)) {
    require(source_ && target_, "allocate");
  }

  const Pes& group() const { return pes_; }
  void write_source(const char* data) const { std::memcpy(source_.get(), data, extent_); }
  void prepare(const Shape& shape) const { std::memset(target_.get(), 0, shape.extent()); }
  double time(const Shape& shape, Word run) const {
    const Work work{shape, target_.get(), source_.get(), pes_.rank(), run};
    return seconds_of([&] { make_calls(OnHost(), work); });
  }
  const char* read_target(std::size_t) const { return target_.get(); }

 private:
  Pes pes_;
  std::size_t extent_;
  std::shared_ptr<char> source_;
  std::shared_ptr<char> target_;
};

}  // namespace
}  // namespace peers

int main(int argc, char** argv) { peers::run_trial(argc, argv, peers::run_shapes<peers::ShmemBackend>); }
