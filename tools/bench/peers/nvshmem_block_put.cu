// NVSHMEM's side of the block-put comparison: the same work and timing as `farheap bench --tests block-put`.
// It forks into two PEs, and prints a line for each shape: its name, a tab, and GB/s.
#include <nvshmem.h>
#include <nvshmemx.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

constexpr std::size_t kBytes = std::size_t{256} << 20;

void require(bool condition, const char* action) {
  if (condition) return;
  std::fprintf(stderr, "nvshmem_block_put: cannot %s\n", action);
  std::exit(1);
}

__global__ void block_put(char* to, const char* from, std::size_t share) {
  nvshmemx_putmem_block(to + blockIdx.x * share, from + blockIdx.x * share, share, 1);
}

void measure(char* to, const char* from, int blocks, int threads, int skew) {
  std::vector<double> times;
  for (double total = 0; total < 0.2 || times.size() < 5; total += times.back()) {
    const auto start = std::chrono::steady_clock::now();
    block_put<<<blocks, threads>>>(to, from + skew, kBytes / blocks);
    require(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess, "run the kernel");
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  std::printf("%dx%d%s\t%.1f\n", blocks, threads, skew != 0 ? " misaligned" : "",
              kBytes / times[times.size() / 2] / 1e9);
}

}  // namespace

int main() {
  int channel[2];
  require(pipe(channel) == 0, "create a pipe");
  const pid_t child = fork();
  require(child >= 0, "fork");
  const int pe = child == 0 ? 1 : 0;

  int gpus = 0;
  require(cudaGetDeviceCount(&gpus) == cudaSuccess && cudaSetDevice(pe % gpus) == cudaSuccess, "use a GPU");
  nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
  if (pe == 0)
    require(nvshmemx_get_uniqueid(&id) == 0 && write(channel[1], &id, sizeof id) == sizeof id, "share an id");
  if (pe == 1) require(read(channel[0], &id, sizeof id) == sizeof id, "learn the id");
  nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  nvshmemx_set_attr_uniqueid_args(pe, 2, &id, &attributes);
  require(nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes) == 0, "initialise NVSHMEM");
  auto* to = static_cast<char*>(nvshmem_malloc(kBytes));
  auto* from = static_cast<char*>(nvshmem_malloc(kBytes + 1));
  require(to != nullptr && from != nullptr, "allocate");

  // PE 1 waits on the pipe: in an NVSHMEM barrier its kernel would take turns with ours on a shared GPU.
  int done = 0;
  if (pe == 0) {
    measure(to, from, 16, 1024, 0);
    measure(to, from, 16, 128, 0);
    measure(to, from, 128, 1024, 0);
    measure(to, from, 128, 1024, 1);
    require(write(channel[1], &done, sizeof done) > 0, "tell PE 1");
  } else {
    require(read(channel[0], &done, sizeof done) > 0, "hear from PE 0");
  }
  std::fflush(stdout);
  nvshmem_finalize();
  if (pe == 0) waitpid(child, &done, 0);
  return done == 0 ? 0 : 1;
}
