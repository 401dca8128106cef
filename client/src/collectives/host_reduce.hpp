// Reduces on the CPU, with the vector instructions that it turns out to have.
#pragma once

#include "farheap/impl/collectives/reduce.hpp"

namespace farheap::client {

/// The thread must be in the default floating-point environment.
void reduce_on_host(const impl::Reduction& reduction);

}  // namespace farheap::client
