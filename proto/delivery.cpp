#include "proto/delivery.hpp"

#include "common/cuda/kernels.hpp"

#ifdef FARHEAP_IMAGE
FARHEAP_EMBED_IMAGE(farheap_delivery_image, FARHEAP_IMAGE);
#endif

namespace farheap::delivery {

const void* kernel_image() {
#ifdef FARHEAP_IMAGE
  return farheap_delivery_image;
#else
  return nullptr;
#endif
}

}  // namespace farheap::delivery
