// The solver for host memory. gpu_solver.cu explains the exchange.
#include "strip.hpp"

void solve_on_host(const farheap::Job& job, const Solver& solver, std::uint64_t first, std::uint64_t end) {
  const Strip strip = solver.strip;
  const int last = strip.rows();
  for (std::uint64_t step = first; step < end; ++step) {
    const float* now = solver.grid(step);
    float* next = solver.grid(step + 1);
    const auto relax_row = [&](int row) {
      for (int column = 0; column < strip.size; ++column)
        next[strip.at(row) + column] = strip.relax(now, row, column);
    };

    if (strip.has_above()) job.wait(solver.halos[from_above], step);
    if (strip.has_below()) job.wait(solver.halos[from_below], step);
    relax_row(1);
    relax_row(last);
    if (strip.has_above()) {
      float* halo = next + strip.at(strip.rows_of(strip.rank - 1) + 1);
      job.put_signal(halo, next + strip.at(1), strip.size, solver.halos[from_below], strip.rank - 1);
    }
    if (strip.has_below())
      job.put_signal(next, next + strip.at(last), strip.size, solver.halos[from_above], strip.rank + 1);
    for (int row = 2; row < last; ++row) relax_row(row);  // while the edges travel
  }
}
