// Jacobi's method with no ranks and no halos, to check the example against.
#pragma once

#include <vector>

namespace farheap::testing {

/// `grid` has `size + 2` rows and columns, and its border stays as it is.
using PlainSolver = void (*)(std::vector<float>& grid, int size, int steps);

void solve_plainly_on_gpu(std::vector<float>& grid, int size, int steps);

}  // namespace farheap::testing
