// How NVSHMEM's calls are made inside a kernel, and how kernels come to know the job without being passed it.
#pragma once

#include "farheap/device.cuh"
#include "on_host.h"

// Each module has its own state. Without -rdc a module is one translation unit; with it, all that are linked
// into a program or a shared library. The name is the same in both, which is how `nvshmemx_cumodule_init`
// finds it.
#ifdef __CUDACC_RDC__
extern "C" {
inline __constant__ __attribute__((visibility("hidden"))) farheap_nvshmem_kernel_state farheap_nvshmem_state;
}
#else
static __constant__ farheap_nvshmem_kernel_state farheap_nvshmem_state;
#endif

/// The system call of PTX that `assert` makes.
extern "C" __device__ void __assertfail(const char*, const char*, unsigned, const char*, size_t);

namespace farheap::nvshmem {
namespace {

/// Registers this translation unit's module with the library while the module is loaded. The copy is made
/// here because only the CUDA runtime that the module is linked with can find the module's state.
const struct ModuleRegistration {
  ModuleRegistration() { farheap_nvshmem_enrol(FARHEAP_LAYOUT, upload); }
  ~ModuleRegistration() { farheap_nvshmem_withdraw(upload); }

  static bool upload(const farheap_nvshmem_kernel_state* state, cudaStream_t stream) {
    const cudaError_t error = cudaMemcpyToSymbolAsync(farheap_nvshmem_state, state, sizeof *state, 0,
                                                      cudaMemcpyHostToDevice, stream);
    if (error != cudaSuccess) cudaGetLastError();
    return error == cudaSuccess;
  }
} module_registration;

}  // namespace

/// Stops a kernel's thread after the job has failed. A host thread of the library is about to print the
/// reason and end the process. If the kernel returned or trapped, the program could continue without its data
/// meanwhile. So the kernel exits only when the library says that it has suspended the program's threads.
[[noreturn]] __device__ __forceinline__ void halt() {
  static_assert(offsetof(impl::Ring, ends_kernels) ==
                offsetof(impl::Ring, status) + 2 * sizeof(std::uint64_t));
  for (;;) {
    __nanosleep(1'000'000);
    if (impl::load_relaxed(farheap_nvshmem_state.table.status + 2) != 0) asm volatile("exit;");
  }
}

/// Reports a call that was made without a job as a failed assertion, which CUDA prints. NDEBUG does not
/// disable it.
[[noreturn]] __device__ __noinline__ inline void stop_unprepared() {
  __assertfail(
      "this kernel was launched before NVSHMEM had a GPU, or after nvshmem_finalize; after nvshmem_init, "
      "cudaSetDevice or dlopen, call nvshmem_barrier_all or nvshmem_malloc",
      "farheap", 0, "nvshmem", sizeof(char));
  halt();
}

__device__ __forceinline__ Device fabric() {
  const impl::JobContext& table = farheap_nvshmem_state.table;
  if (table.size == 0) stop_unprepared();
  return DeviceHandle{&table, table.rank, table.size};
}

/// Returns the team with that number, or a team of size 0 if there is none.
__device__ __forceinline__ DeviceTeam find_team(nvshmem_team_t team) {
  fabric();
  return team >= 0 && team < FARHEAP_NVSHMEM_TEAMS ? farheap_nvshmem_state.teams[team] : DeviceTeamHandle{};
}

/// Single words, atomics, waits, barriers and transfers on the direct path are inlined. The rest is long, and
/// is compiled once for all the types.
template <class Group>
class InKernel {
 public:
  __device__ explicit InKernel(Group) {}

  /// If `reason` were not volatile, the compiler would load all of it at once, into as many registers.
  [[noreturn]] __device__ __noinline__ static void refuse(const volatile char* reason) {
    const Device job = fabric();
    volatile char* message = farheap_nvshmem_state.kernel_error;
    FARHEAP_ROLLED
    for (int i = 0; i < FARHEAP_NVSHMEM_ERROR_BYTES && reason[i] != 0; ++i) message[i] = reason[i];
    job.abandon();  // a release, which pairs with the daemon's look at the status
    halt();
  }

  __device__ static int my_pe() { return fabric().rank(); }
  __device__ static int n_pes() { return fabric().size(); }
  __device__ static int team_my_pe(nvshmem_team_t number) {
    const DeviceTeam team = find_team(number);
    return team.size() > 0 ? team.rank() : -1;
  }
  __device__ static int team_n_pes(nvshmem_team_t number) {
    const DeviceTeam team = find_team(number);
    return team.size() > 0 ? team.size() : -1;
  }
  __device__ static int translate(nvshmem_team_t from, int pe, nvshmem_team_t to) {
    const int rank = find_team(from).job_rank(pe);
    if (to == NVSHMEM_TEAM_WORLD) return rank;
    const DeviceTeam other = find_team(to);
    int index = other.size() - 1;
    while (index >= 0 && other.job_rank(index) != rank) --index;
    return index;
  }
  __device__ static void* peer_pointer(const void* pointer, int pe) {
    return fabric().peer_pointer(const_cast<void*>(pointer), pe);
  }
  [[noreturn]] __device__ static void exit_all(int status) {
    for (int turn = 0; turn < n_pes(); ++turn) {
      put_value(farheap_nvshmem_state.exit_word, FARHEAP_NVSHMEM_EXIT | static_cast<unsigned>(status),
                (my_pe() + turn) % n_pes());
    }
    quiet();
    fabric().abandon();
    halt();
  }

  __device__ static void put(Transfer data) { move<true, true>(data); }
  __device__ static void get(Transfer data) { move<false, true>(data); }
  __device__ static void put_nbi(Transfer data) { move<true, false>(data); }
  __device__ static void get_nbi(Transfer data) { move<false, false>(data); }
  template <class T>
  __device__ static void put_value(T* place, T value, int pe) {
    if (is_private(place, pe)) {
      *place = value;
    } else {
      must(fabric().put_value(place, value, pe));
    }
  }
  template <class T>
  __device__ static T get_value(const T* place, int pe) {
    if (is_private(place, pe)) return *place;
    T value;
    must(fabric().get_value(&value, place, pe));
    return value;
  }
  FARHEAP_OUTLINE static void put_rows(Strided rows) {
    must(fabric().put_nbi(Group(), rows));
    quiet();
  }
  FARHEAP_OUTLINE static void get_rows(Strided rows) {
    must(fabric().get_nbi(Group(), rows));
    quiet();
  }
  __device__ static void put_signal(Transfer data, Update<std::uint64_t> signal) {
    put_and_signal<true>(data, signal);
  }
  __device__ static void put_signal_nbi(Transfer data, Update<std::uint64_t> signal) {
    put_and_signal<false>(data, signal);
  }

  template <class Word>
  __device__ static void apply(const Update<Word>& update, int pe) {
    must(fabric().apply(update, pe));
  }
  template <class Word>
  __device__ static Word fetch(const Update<Word>& update, int pe) {
    Word old{};
    must(fabric().fetch(&old, update, pe));
    return old;
  }

  __device__ static std::uint64_t read_signal(const std::uint64_t* word) {
    const std::uint64_t value = *static_cast<const volatile std::uint64_t*>(word);
    impl::fence_acquire();  // pairs with the release of the signal, which follows its data
    return value;
  }
  /// Waits for a condition on one signal, and returns the value that met it.
  __device__ static std::uint64_t await_signal(const Watch& watch) {
    std::uint64_t seen = 0;
    const auto is_met = [&] {
      seen = impl::load_relaxed(static_cast<const std::uint64_t*>(watch.words));
      return holds(static_cast<Compare>(watch.compare), seen, watch.value);
    };
    must(impl::await<Group>(context(), FARHEAP_FOREVER, is_met) == impl::WaitResult::ready);
    impl::fence_acquire();  // as in `read_signal`
    return seen;
  }
  __device__ static std::size_t wait(const Watch& watch) {
    std::size_t met = 0;
    must(fabric().wait(Group(), watch, FARHEAP_FOREVER, &met));
    return met;
  }
  __device__ static std::size_t test(const Watch& watch) {
    std::size_t met = 0;
    if (fabric().wait(Group(), watch, 0, &met)) return met;
    // A loop of tests must halt too. The status word is across the bus, so it is read only now and then.
    constexpr unsigned kPeriodCycles = 1U << 23U;
    constexpr unsigned kWindowCycles = 4096;
    if (static_cast<unsigned>(clock64()) % kPeriodCycles < kWindowCycles)
      must(!impl::has_failed(farheap_nvshmem_state.table));
    return kUnmet;
  }

  __device__ static void fence() { must(fabric().fence(Group())); }
  __device__ static void quiet() { must(fabric().quiet(Group())); }
  __device__ static int run_barrier(nvshmem_team_t team, const Collective<>& collective) {
    must(valid(team).run(Group(), collective));
    return NVSHMEMX_SUCCESS;
  }
  /// The pattern is a constant wherever this is inlined, so one of the calls remains.
  template <class T>
  FARHEAP_INLINE static int run(nvshmem_team_t team, Collective<T> collective) {
    if constexpr (std::is_void_v<T>) {
      if (collective.pattern == FARHEAP_BROADCAST) return run_as<FARHEAP_BROADCAST>(team, collective);
      if (collective.pattern == FARHEAP_ALL_GATHER) return run_as<FARHEAP_ALL_GATHER>(team, collective);
      return run_as<FARHEAP_ALL_TO_ALL>(team, collective);
    } else {
      if (collective.pattern == FARHEAP_ALL_REDUCE) return run_as<FARHEAP_ALL_REDUCE>(team, collective);
      return run_as<FARHEAP_REDUCE_SCATTER>(team, collective);
    }
  }

 private:
  __device__ static const impl::JobContext& context() {
    fabric();
    return farheap_nvshmem_state.table;
  }

  /// With a constant pattern and type, most of a call's checks and branches compile to nothing.
  template <farheap_pattern kPattern, class T>
  FARHEAP_OUTLINE static int run_as(nvshmem_team_t team, Collective<T> collective) {
    collective.pattern = kPattern;
    if constexpr (!std::is_void_v<T>) {
      collective.type = impl::element_type_of<T>();
      collective.element_bytes = sizeof(T);
      collective.root = 0;
    }
    must(valid(team).run(Group(), collective));
    return NVSHMEMX_SUCCESS;
  }

  template <bool kBlocks>
  __device__ static void put_and_signal(Transfer data, Update<std::uint64_t> signal) {
    if (!impl::try_direct_put(Group(), context(), data, impl::atomic_for(signal)))
      put_and_signal_anyhow<kBlocks>(data, signal);
  }
  template <bool kBlocks>
  FARHEAP_OUTLINE static void put_and_signal_anyhow(Transfer data, Update<std::uint64_t> signal) {
    if (copies_locally(data, data.to)) data.bytes = 0;
    const impl::Copy copy{data.to, data.from, data.bytes, data.rank, kBlocks};
    must(impl::put(Group(), farheap_nvshmem_state.table, copy, impl::atomic_for(signal)));
  }

  template <bool kPuts, bool kBlocks>
  __device__ static void move(Transfer data) {
    const bool is_done = kPuts ? impl::try_direct_put(Group(), context(), data)
                               : impl::try_direct_get(Group(), context(), data);
    if (!is_done) move_anyhow<kPuts, kBlocks>(data);
  }
  template <bool kPuts, bool kBlocks>
  FARHEAP_OUTLINE static void move_anyhow(Transfer data) {
    if (copies_locally(data, kPuts ? data.to : data.from)) return;
    const impl::Copy copy{data.to, data.from, data.bytes, data.rank, kBlocks};
    const impl::JobContext& table = farheap_nvshmem_state.table;
    must(kPuts ? impl::put(Group(), table, copy) : impl::get(Group(), table, copy));
  }

  /// In NVSHMEM a PE's transfers to itself work on memory that is not symmetric, and programs count on it.
  __device__ static bool is_private(const void* remote, int pe) {
    return pe == my_pe() && peer_pointer(remote, pe) == nullptr;
  }
  __device__ static bool copies_locally(const Transfer& data, const void* remote) {
    if (!is_private(remote, data.rank)) return false;
    copy(Group(), to(data), from(data), data.bytes);
    return true;
  }
  __device__ static DeviceTeam valid(nvshmem_team_t number) {
    const DeviceTeam team = find_team(number);
    if (team.size() == 0) refuse("the team is NVSHMEM_TEAM_INVALID, or has been destroyed");
    return team;
  }
  __device__ static void must(bool is_well) {
    if (!is_well) halt();
  }
  __device__ static char* to(const Transfer& data) { return static_cast<char*>(data.to); }
  __device__ static const char* from(const Transfer& data) { return static_cast<const char*>(data.from); }
};

}  // namespace farheap::nvshmem
