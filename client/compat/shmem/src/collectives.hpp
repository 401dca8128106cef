// The collective routines. An active set becomes a team at its first use, so both kinds share the code.
#pragma once

#include <atomic>
#include <cmath>
#include <limits>

#include "client/compat/shmem/src/handles.hpp"

namespace farheap::shmem {

/// The PEs `start`, `start + 2^log_stride` and so on, as OpenSHMEM's deprecated collectives name them.
struct ActiveSet {
  int start;
  int log_stride;
  int size;
};

/// Gives one call exclusive use of an active set's team, and forms that team on first use.
class SetInUse {
 public:
  explicit SetInUse(ActiveSet set);
  SetInUse(const SetInUse&) = delete;
  SetInUse& operator=(const SetInUse&) = delete;
  ~SetInUse() { is_busy_->clear(); }

  farheap_team* team() const { return team_; }

 private:
  farheap_team* team_;
  std::atomic_flag* is_busy_;
};

/// Allocates what a new team's collectives need. It is collective over the team, and ignores null. The
/// allocation cannot wait until the first collective, because threads may start the collectives of different
/// teams in any order.
void prepare_team(farheap_team* team);
/// Releases what `prepare_team` allocated, for a team that is being destroyed.
void forget_team(farheap_team* team);
/// Forgets the teams and active sets of an earlier job.
void forget_all_teams();

// The functions below accept pointers to the program's static variables.
/// Runs a collective on the calling thread.
void run_on(farheap_team* team, farheap_collective collective);
/// An all-gather whose count may differ between ranks.
void collect_blocks(farheap_team* team, const farheap_collective& gather);
/// Carries out `exchange`, of which `rows` describes the first rank's block.
void exchange_rows(farheap_team* team, const farheap_collective& exchange, const Strided& rows);
/// Combines `count` operands into as many results, element by element.
using ReduceFunction = void (*)(void* results, const void* operands, std::size_t count);
/// Runs an all-reduce with `combine`, for a type that farheap itself cannot reduce.
void reduce_with(farheap_team* team, const farheap_collective& reduction, ReduceFunction combine);

/// Returns the minimum or the maximum by the library's rules: a NaN wins, and -0 is less than +0.
template <Reduce kHow>
long double extreme_of(long double a, long double b) {
  if (std::isnan(a) || std::isnan(b)) return std::numeric_limits<long double>::quiet_NaN();
  const bool is_less = a < b || (a == b && std::signbit(a));
  return is_less == (kHow == Reduce::min) ? a : b;
}

template <Reduce kHow, class T>
void combine(void* results, const void* operands, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    T& result = static_cast<T*>(results)[i];
    const T operand = static_cast<const T*>(operands)[i];
    if constexpr (kHow == Reduce::sum) result += operand;
    if constexpr (kHow == Reduce::product) result *= operand;
    if constexpr (kHow == Reduce::min || kHow == Reduce::max) result = extreme_of<kHow>(result, operand);
  }
}

template <Reduce kHow, class T>
void reduce(farheap_team* team, T* to, const T* from, std::size_t count) {
  if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, long double>) {
    run_on(team, all_reduce(to, from, count, kHow));
  } else {
    farheap_collective reduction = impl::moving(FARHEAP_ALL_REDUCE, to, from, count);
    reduction.reduce = static_cast<farheap_reduce>(kHow);
    reduce_with(team, reduction, combine<kHow, T>);
  }
}

namespace routines {

/// The routines on teams return non-zero for the invalid team. Any other error ends the job.
template <class Call>
int on_team(shmem_team_t team, Call call) {
  if (team == SHMEM_TEAM_INVALID) return 1;
  call(native(team));
  return 0;
}

inline void barrier_all() { must(farheap_barrier(job())); }
inline void sync_all() { run_on(farheap_world(job()), farheap::sync()); }
inline int team_sync(shmem_team_t team) {
  return on_team(team, [](farheap_team* all) { run_on(all, farheap::sync()); });
}

template <class T>
int broadcast(shmem_team_t team, T* to, const T* from, std::size_t count, int root) {
  return on_team(team, [&](farheap_team* all) { run_on(all, farheap::broadcast(to, from, count, root)); });
}
template <class T>
int fcollect(shmem_team_t team, T* to, const T* from, std::size_t count) {
  return on_team(team, [&](farheap_team* all) { run_on(all, all_gather(to, from, count)); });
}
template <class T>
int collect(shmem_team_t team, T* to, const T* from, std::size_t count) {
  return on_team(team, [&](farheap_team* all) { collect_blocks(all, all_gather(to, from, count)); });
}
template <class T>
int alltoall(shmem_team_t team, T* to, const T* from, std::size_t count) {
  return on_team(team, [&](farheap_team* all) { run_on(all, all_to_all(to, from, count)); });
}
template <class T>
int alltoalls(shmem_team_t team, T* to, const T* from, std::ptrdiff_t to_stride, std::ptrdiff_t from_stride,
              std::size_t count) {
  return on_team(team, [&](farheap_team* all) {
    exchange_rows(all, all_to_all(to, from, count), strided(to, to_stride, from, from_stride, 1, count, 0));
  });
}

template <Reduce kHow>
inline constexpr auto kReducing = []<class T>(shmem_team_t team, T* to, const T* from, std::size_t count) {
  return on_team(team, [&](farheap_team* all) { reduce<kHow>(all, to, from, count); });
};
inline constexpr auto and_reduce = kReducing<Reduce::bit_and>;
inline constexpr auto or_reduce = kReducing<Reduce::bit_or>;
inline constexpr auto xor_reduce = kReducing<Reduce::bit_xor>;
inline constexpr auto min_reduce = kReducing<Reduce::min>;
inline constexpr auto max_reduce = kReducing<Reduce::max>;
inline constexpr auto sum_reduce = kReducing<Reduce::sum>;
inline constexpr auto prod_reduce = kReducing<Reduce::product>;

// The routines on active sets. A team has its own workspace, so they need none of the program's.

inline void barrier_on_set(ActiveSet active, long* /*sync*/) { run_on(SetInUse(active).team(), barrier()); }
inline void sync_on_set(ActiveSet active, long* /*sync*/) {
  run_on(SetInUse(active).team(), farheap::sync());
}

/// It leaves the root's destination alone.
template <class T>
void broadcast_on_set(ActiveSet active, long* /*sync*/, T* to, T* from, std::size_t count, int root) {
  const SetInUse all(active);
  run_on(all.team(),
         farheap::broadcast(farheap_team_rank(all.team()) == root ? from : to, from, count, root));
}
template <class T>
void fcollect_on_set(ActiveSet active, long* /*sync*/, T* to, const T* from, std::size_t count) {
  run_on(SetInUse(active).team(), all_gather(to, from, count));
}
template <class T>
void collect_on_set(ActiveSet active, long* /*sync*/, T* to, const T* from, std::size_t count) {
  collect_blocks(SetInUse(active).team(), all_gather(to, from, count));
}
template <class T>
void alltoall_on_set(ActiveSet active, long* /*sync*/, T* to, const T* from, std::size_t count) {
  run_on(SetInUse(active).team(), all_to_all(to, from, count));
}
template <class T>
void alltoalls_on_set(ActiveSet active, long* /*sync*/, T* to, const T* from, std::ptrdiff_t to_stride,
                      std::ptrdiff_t from_stride, std::size_t count) {
  exchange_rows(SetInUse(active).team(), all_to_all(to, from, count),
                strided(to, to_stride, from, from_stride, 1, count, 0));
}
template <Reduce kHow, class T>
void to_all(ActiveSet active, long* /*sync*/, T* /*work*/, T* to, const T* from, int count) {
  if (count < 0) throw Failure(Code::invalid_argument, "the number of elements is ", count);
  reduce<kHow>(SetInUse(active).team(), to, from, count);
}

}  // namespace routines
}  // namespace farheap::shmem
