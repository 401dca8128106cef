// An NVSHMEM program that ends badly, or early, in the way that its argument names. The last PE is the cause.
#include <nvshmem.h>
#include <unistd.h>

#include <csignal>
#include <string_view>

namespace {

enum Act { waits, polls, ends_all, bad_pe, bad_team };

__global__ void act(Act what, int* never) {
  if (what == waits) nvshmem_int_wait_until(never, NVSHMEM_CMP_NE, 0);
  while (what == polls && nvshmem_int_test(never, NVSHMEM_CMP_NE, 0) == 0) continue;
  if (what == ends_all) nvshmem_global_exit(9);
  if (what == bad_pe) nvshmem_int_p(never, 1, nvshmem_n_pes());
  if (what == bad_team) nvshmem_barrier(NVSHMEM_TEAM_INVALID);
}

void misbehave(std::string_view how, int* never) {
  if (how == "killed") raise(SIGKILL);
  if (how == "exits-while-waiting") {
    act<<<1, 1>>>(waits, never + 1);
    exit(7);
  }
  if (how == "terminated-while-waiting") {
    act<<<1, 1>>>(waits, never + 1);
    raise(SIGTERM);
  }
  if (how == "ignores-the-launcher") {
    act<<<1, 1>>>(waits, never + 1);
    signal(SIGTERM, SIG_IGN);
    kill(getppid(), SIGTERM);
    for (;;) pause();
  }
  if (how == "host-ends-all") nvshmem_global_exit(0);
  if (how == "kernel-ends-all") act<<<1, 1>>>(ends_all, never);
  if (how == "kernel-bad-pe") act<<<1, 1>>>(bad_pe, never);
  if (how == "host-bad-pe") nvshmem_int_p(never, 1, -1);
  if (how == "kernel-bad-team") act<<<1, 1>>>(bad_team, never);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view how = argc > 1 ? argv[1] : "";
  if (how == "too-early") {
    act<<<1, 1>>>(waits, nullptr);
    return cudaDeviceSynchronize() == cudaSuccess ? 0 : 3;
  }
  nvshmem_init();
  auto* never = static_cast<int*>(nvshmem_malloc(2 * sizeof(int)));
  if (how == "no-finalize") return 0;
  const int pe = nvshmem_my_pe();
  if (pe == nvshmem_n_pes() - 1) {
    nvshmem_int_wait_until(never, NVSHMEM_CMP_EQ, pe);
    misbehave(how, never);
  } else {
    // The other PEs are each somewhere else when it happens.
    if (pe == 0) nvshmemx_barrier_all_on_stream(nullptr);
    if (pe > 0) act<<<1, 1>>>(pe == 1 ? waits : polls, never);
    nvshmem_int_atomic_inc(never, nvshmem_n_pes() - 1);
  }
  if (cudaDeviceSynchronize() != cudaSuccess) return 3;
  puts("carried on");
}
