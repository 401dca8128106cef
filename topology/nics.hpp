// The NICs that this process can see, as the kernel describes them.
#pragma once

#include "topology/machine.hpp"

namespace farheap::topology {

/// Returns all NICs, sorted by name. Each location has only its PCI address filled in.
std::vector<Nic> list_nics();

/// Asks the kernel whether the NIC's link is up. This is quick enough to call every second.
bool is_link_up(const Nic& nic);

}  // namespace farheap::topology
