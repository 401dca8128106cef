// A rank's share of the grid, and the arithmetic that the host and GPU solvers have in common.
//
// The grid has `size` rows and columns of temperatures inside a border that stays at zero. Each rank owns a
// strip of rows. It stores them between two halo rows, which its neighbours fill with their own edge rows,
// and keeps two copies: a step reads one and writes the other.
#pragma once

#include <cstddef>
#include <cstdint>

#include "anywhere.hpp"
#include "farheap/farheap.hpp"

struct Strip {
  int size;
  int ranks;
  int rank;

  EXAMPLE_ANYWHERE int first_row_of(int owner) const {
    return static_cast<int>(std::int64_t{size} * owner / ranks);
  }
  EXAMPLE_ANYWHERE int rows_of(int owner) const { return first_row_of(owner + 1) - first_row_of(owner); }
  EXAMPLE_ANYWHERE int rows() const { return rows_of(rank); }
  EXAMPLE_ANYWHERE bool has_above() const { return rank > 0; }
  EXAMPLE_ANYWHERE bool has_below() const { return rank + 1 < ranks; }

  /// The size of one copy. It is the same on every rank, because symmetric allocations must be.
  EXAMPLE_ANYWHERE std::size_t cells() const { return at((size + ranks - 1) / ranks + 2); }
  /// Where a row starts in one copy. Row 0 and row `rows() + 1` are the halos.
  EXAMPLE_ANYWHERE std::size_t at(int row) const { return static_cast<std::size_t>(row) * size; }

  /// The next temperature of a cell: the mean of its four neighbours. It has no multiply-add to fuse, so
  /// every processor rounds it alike.
  EXAMPLE_ANYWHERE float relax(const float* grid, int row, int column) const {
    const float* cell = grid + at(row) + column;
    const float left = column > 0 ? cell[-1] : 0.0F;
    const float right = column + 1 < size ? cell[1] : 0.0F;
    return 0.25F * ((left + right) + (cell[-size] + cell[size]));
  }
};

/// The indices of the two counters, which count the halo rows that have arrived from each side.
enum Side { from_above, from_below };

struct Solver {
  Strip strip;
  float* grids;  ///< both copies; step `n` reads copy `n % 2`
  farheap::DeviceCounter halos;

  EXAMPLE_ANYWHERE float* grid(std::uint64_t step) const { return grids + step % 2 * strip.cells(); }
};

/// Both functions run the steps from `first` up to `end`, and return when those are done.
void solve_on_host(const farheap::Job& job, const Solver& solver, std::uint64_t first, std::uint64_t end);
void solve_on_gpu(const farheap::Job& job, const Solver& solver, std::uint64_t first, std::uint64_t end);
