// Marks a function that host threads and kernels share.
#pragma once

#ifdef __CUDACC__
#define EXAMPLE_ANYWHERE __host__ __device__
#else
#define EXAMPLE_ANYWHERE
#endif
