// An OpenSHMEM program that ends badly, or early, in the way that its argument names. The last PE is the
// cause.
#include <dlfcn.h>
#include <shmem.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>
#include <utility>

#include "farheap/farheap.h"
#include "tests/harness/delay.hpp"

namespace {

long never = 0;
const long kConstant = 7;

/// Its destructor runs after `main` has returned without finalising.
struct Keeper {
  ~Keeper() { shmem_free(memory); }
  void* memory = nullptr;
} keeper;

void misbehave(std::string_view how) {
  long local = 0;
  if (how == "killed") raise(SIGKILL);
  if (how == "exits") exit(7);
  if (how == "ends-all-well") shmem_global_exit(0);
  if (how == "ends-all-badly") shmem_global_exit(9);
  if (how == "bad-pe") shmem_long_p(&never, 1, shmem_n_pes());
  if (how == "bad-pe-of-constant") shmem_long_g(&kConstant, shmem_n_pes());
  if (how == "bad-pe-of-constant-rows") shmem_long_iget(&local, &kConstant, 1, 1, 1, -1);
  if (how == "bad-address") shmem_long_p(&local, 1, 0);
  if (how == "bad-free") shmem_free(&local);
  if (how == "bad-context") shmem_ctx_long_p(SHMEM_CTX_INVALID, &never, 1, 0);
  if (how == "bad-comparison") shmem_long_wait_until(&never, 77, 0);
  if (how == "bad-set") shmem_barrier(0, 0, 1, &never);
  if (how == "bad-unlock") shmem_clear_lock(&never);
}

/// The other PEs are each somewhere else when it happens.
void be_busy() {
  if (shmem_my_pe() == 0) shmem_barrier_all();
  if (shmem_my_pe() == 1) shmem_long_wait_until(&never, SHMEM_CMP_NE, 0);
  while (*static_cast<volatile long*>(&never) == 0) usleep(1000);
}

/// The last PE dies. The others' way out is held up by a stream, and meanwhile they come to the end of
/// `main`.
int finish_late() {
  shmem_barrier_all();
  if (shmem_my_pe() == shmem_n_pes() - 1) raise(SIGKILL);
  flockfile(stdout);
  farheap::testing::let_time_pass(std::chrono::milliseconds(300));
  shmem_finalize();
  std::puts("carried on");
  std::fflush(stdout);
  return 0;
}

int fork_and_use() {
  const pid_t child = fork();
  if (child == 0) shmem_barrier_all();
  if (child == 0) exit(0);
  int status = 0;
  waitpid(child, &status, 0);
  shmem_barrier_all();
  return WEXITSTATUS(status) == 1 ? 0 : 2;
}

void (*after_release)() = nullptr;

/// Allocates in the midst of a free, as another thread could, and is given the same address.
int allocate_while_freeing() {
  static void* second = nullptr;
  constexpr std::size_t kBytes = 20 << 20;  // too many for a slab, so the space is reused at once
  void* first = shmem_malloc(kBytes);
  after_release = [] { second = shmem_malloc(kBytes); };
  shmem_free(first);
  shmem_free(second);
  return second == first ? 0 : 2;
}

int split_whole(shmem_team_t parent, shmem_team_t* team) {
  return shmem_team_split_strided(parent, 0, 1, shmem_n_pes(), nullptr, 0, team);
}

/// Two threads split teams of the same PEs, and start in an order that differs between adjacent PEs.
int split_on_threads() {
  static std::array<long, 2> sums;
  std::array<shmem_team_t, 2> parents{};
  for (shmem_team_t& parent : parents) split_whole(SHMEM_TEAM_WORLD, &parent);
  std::atomic<int> wrong = 0;
  const auto work = [&](int which) {
    for (int round = 0; round < 10; ++round) {
      if (which == (shmem_my_pe() + round) % 2) farheap::testing::let_time_pass(std::chrono::milliseconds(2));
      shmem_team_t team = SHMEM_TEAM_INVALID;
      wrong += split_whole(parents[which], &team);
      sums[which] = which + 1;
      shmem_long_sum_reduce(team, &sums[which], &sums[which], 1);
      if (sums[which] != (which + 1L) * shmem_n_pes()) ++wrong;
      shmem_team_destroy(team);
    }
  };
  std::thread other(work, 1);
  work(0);
  other.join();
  shmem_finalize();
  return wrong == 0 ? 0 : 2;
}

/// PE 0 alone reaches the limit.
int make_too_many_teams() {
  shmem_team_t alone = SHMEM_TEAM_INVALID;
  shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 1, nullptr, 0, &alone);
  shmem_team_t team = SHMEM_TEAM_INVALID;
  shmem_team_t last = SHMEM_TEAM_INVALID;
  while (shmem_my_pe() == 0 && shmem_team_split_strided(alone, 0, 1, 1, nullptr, 0, &team) == 0) last = team;
  if (split_whole(SHMEM_TEAM_WORLD, &team) == 0 || team != SHMEM_TEAM_INVALID) return 2;
  shmem_team_destroy(last);
  if (split_whole(SHMEM_TEAM_WORLD, &team) != 0) return 2;
  shmem_team_sync(team);
  shmem_finalize();
  return 0;
}

}  // namespace

farheap_status farheap_release(farheap_job* job, void* pointer) {
  const auto real = reinterpret_cast<decltype(&farheap_release)>(dlsym(RTLD_NEXT, "farheap_release"));
  const farheap_status status = real(job, pointer);
  if (after_release != nullptr) std::exchange(after_release, nullptr)();
  return status;
}

int main(int argc, char** argv) {
  const std::string_view how = argc > 1 ? argv[1] : "";
  if (how == "too-early") shmem_barrier_all();
  shmem_init();
  std::printf("PE %d was here\n", shmem_my_pe());
  if (how == "killed-late") return finish_late();
  if (how == "forks") return fork_and_use();
  if (how == "allocates-while-freeing") return allocate_while_freeing();
  if (how == "splits-on-threads") return split_on_threads();
  if (how == "too-many-teams") return make_too_many_teams();
  if (how == "mismatch") return shmem_malloc(100 + shmem_my_pe() / 3) == nullptr ? 0 : 2;
  if (how == "no-finalize") return (keeper.memory = shmem_malloc(8)) != nullptr ? 0 : 2;
  if (how == "again") {
    never = 5;
    shmem_finalize();
    shmem_init();
    return shmem_long_g(&never, 0) == 5 ? 0 : 2;
  }
  if (how == "disagree") shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &never, &never, shmem_my_pe() % 2);
  if (static double real = 0; how == "unlike-types") {
    shmem_my_pe() % 2 == 0 ? shmem_long_collect(SHMEM_TEAM_WORLD, &never, &never, 0)
                           : shmem_double_collect(SHMEM_TEAM_WORLD, &real, &real, 0);
  }
  if (how == "bad-root-of-constant")
    shmem_long_broadcast(SHMEM_TEAM_WORLD, &never, &kConstant, 1, shmem_n_pes());
  shmem_barrier_all();
  shmem_my_pe() == shmem_n_pes() - 1 ? misbehave(how) : be_busy();
  std::puts("carried on");
}
