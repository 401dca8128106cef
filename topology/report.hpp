// What `farheap topo` shows, whether a daemon or the command itself has worked it out.
#pragma once

#include "proto/admin.pb.h"
#include "topology/pairing.hpp"

namespace farheap::topology {

/// Describes the machine and the choice of NICs. `choices` has an entry for each GPU, whose NICs are
/// positions in `selection`.
wire::Topology report(const Machine& machine, const Selection& selection, const std::vector<Choice>& choices);

}  // namespace farheap::topology
