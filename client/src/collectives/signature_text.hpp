// Puts into words how the ranks of a team differ in a collective call.
#pragma once

#include <span>
#include <string>

#include "farheap/impl/collectives/signature.hpp"

namespace farheap::client {

/// Says what each rank called, and what to change. `signatures[i]` is that of `ranks[i]`.
std::string describe_mismatch(std::span<const impl::Signature> signatures, std::span<const int> ranks);

}  // namespace farheap::client
