// Embeds the compiled kernels.cu, if there was a CUDA Toolkit to compile it.
#include "client/src/kernel_calls.hpp"

#ifdef FARHEAP_IMAGE
asm(".pushsection .rodata\n"
    ".balign 64\n"
    ".hidden embedded_kernels\n"
    ".global embedded_kernels\n"
    "embedded_kernels: .incbin \"" FARHEAP_IMAGE
    "\"\n"
    ".popsection");
extern "C" const unsigned char embedded_kernels[];

const void* farheap::client::kernel_image() { return embedded_kernels; }
#else
const void* farheap::client::kernel_image() { return nullptr; }
#endif
