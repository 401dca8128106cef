#include "tests/harness/kernels.cuh"
#include "tests/system/plain_jacobi.hpp"

namespace farheap::testing {
namespace {

__global__ void relax(const float* grid, float* next, int width) {
  for (int column = 1 + threadIdx.x; column < width - 1; column += blockDim.x) {
    const int i = (blockIdx.x + 1) * width + column;
    next[i] = 0.25F * ((grid[i - 1] + grid[i + 1]) + (grid[i - width] + grid[i + width]));
  }
}

}  // namespace

void solve_plainly_on_gpu(std::vector<float>& grid, int size, int steps) {
  auto now = upload(grid);
  auto next = upload(grid);
  for (int step = 0; step < steps; ++step, now.swap(next))
    relax<<<size, 128>>>(now.get(), next.get(), size + 2);
  finish_kernels();
  grid = download(now.get(), grid.size());
}

}  // namespace farheap::testing
