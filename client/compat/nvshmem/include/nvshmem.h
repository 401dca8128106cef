// NVSHMEM's interface on farheap. NVSHMEM's documentation says what each call does, nvshmem/calls.h lists
// them, and docs/porting.md says what is particular to farheap.
//
// nvshmem.h, nvshmemx.h and nvshmem_host.h all give the whole of it. The calls for kernels are left out
// unless the compiler is nvcc and NVSHMEM_HOSTLIB_ONLY is not defined.
#pragma once

#if !defined(__cplusplus) || __cplusplus < 201703L
#error "farheap's nvshmem.h needs C++17; pass -std=c++17 or later"
#endif

// Programs are built with -maxrregcount=32, or launch 1,024 threads to a block without saying so.
#ifndef FARHEAP_REGISTERS
#define FARHEAP_REGISTERS 32
#endif

// Programs count on getting these.
#include <assert.h>
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cstdio>
#include <cstring>
#include <string>

#include "nvshmem/calls.h"
#include "nvshmem/launch.h"
#include "nvshmem/unsupported.h"
