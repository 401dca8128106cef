// The solver for GPU memory. The host only launches steps: the kernel exchanges its halos by itself.
#include "farheap/device.cuh"
#include "gpu.hpp"
#include "strip.hpp"

namespace {

// Each block computes one row. The first two blocks take the strip's top and bottom rows, so that those rows
// travel to the neighbours while the other blocks compute.
//
// Before step `n`, each of those two blocks waits until its neighbour has sent `n` rows. That also proves
// that the neighbour has finished with the halo row that this step will overwrite, so no barrier is needed.
__global__ void relax_and_exchange(farheap::Device fabric, Solver solver, std::uint64_t step) {
  const Strip strip = solver.strip;
  const int last = strip.rows();
  const int row = blockIdx.x == 0 ? 1 : blockIdx.x == 1 ? last : static_cast<int>(blockIdx.x);
  const bool faces_above = row == 1 && strip.has_above();
  const bool faces_below = row == last && strip.has_below();
  if (faces_above && !fabric.wait(farheap::block, solver.halos[from_above], step)) return;
  if (faces_below && !fabric.wait(farheap::block, solver.halos[from_below], step)) return;

  float* next = solver.grid(step + 1);
  float* edge = next + strip.at(row);
  for (int column = threadIdx.x; column < strip.size; column += blockDim.x) {
    edge[column] = strip.relax(solver.grid(step), row, column);
  }

  if (faces_above) {
    float* halo = next + strip.at(strip.rows_of(strip.rank - 1) + 1);
    fabric.put_signal(farheap::block, halo, edge, strip.size, solver.halos[from_below], strip.rank - 1);
  }
  if (faces_below)
    fabric.put_signal(farheap::block, next, edge, strip.size, solver.halos[from_above], strip.rank + 1);
}

}  // namespace

void solve_on_gpu(const farheap::Job& job, const Solver& solver, std::uint64_t first, std::uint64_t end) {
  for (std::uint64_t step = first; step < end; ++step) {
    relax_and_exchange<<<solver.strip.rows(), 256>>>(job.device(), solver, step);
  }
  finish_kernels(job);
}
