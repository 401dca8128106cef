// The limit on a GPU's peers, which holds for all processes of the node together.
#pragma once

#include "common/descriptor.hpp"
#include "tests/stand_in/driver/node.hpp"

namespace farheap::stand_in {

/// Makes two GPUs peers until the result is closed. Throws a `Refusal` if either would have too many.
Descriptor connect_peers(const Node& node, int one, int other);

}  // namespace farheap::stand_in
