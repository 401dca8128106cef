// Embeds the compiled kernels.cu, if there was a CUDA Toolkit to compile it.
#include "client/src/gpu/kernel_calls.hpp"
#include "common/cuda/kernels.hpp"

#ifdef FARHEAP_IMAGE
FARHEAP_EMBED_IMAGE(embedded_kernels, FARHEAP_IMAGE);

const void* farheap::client::kernel_image() { return embedded_kernels; }
#else
const void* farheap::client::kernel_image() { return nullptr; }
#endif
