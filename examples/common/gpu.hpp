// The CUDA runtime calls that the examples share. They exist only in a build with the CUDA Toolkit.
#pragma once

#include "farheap/farheap.hpp"

/// Gives the rank a GPU, and returns false if there is none.
bool choose_gpu(const farheap::Job& job);

/// Waits for the kernels launched so far, and throws if one of them or the job has failed.
void finish_kernels(const farheap::Job& job);
