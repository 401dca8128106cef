// After a boot, links come up in any order, and an InfiniBand port only once its subnet manager has found it.
// So a daemon waits a little before it chooses its NICs, and later notices if it could choose better.
#pragma once

#include <string>
#include <vector>

#include "common/units.hpp"
#include "topology/pairing.hpp"

namespace farheap::daemon {

/// Returns the names of the NICs that a daemon which starts should wait for, or "". `named` is the setting
/// `interface`, and `uptime` is the machine's. Throws if `named` has a NIC that is not there.
std::string find_awaited_nics(const std::vector<topology::Nic>& nics, const std::string& named,
                              Duration uptime);

/// Blocks until there is no such NIC, or for `limit`.
void await_links(const std::string& named, Duration limit);

/// Watches the NICs that were passed over only because they were down.
class LateLinks {
 public:
  LateLinks() = default;
  /// `chosen` is what the daemon has selected from `machine`, with `last_resort` as for `select_nics`.
  LateLinks(const topology::Machine& machine, const topology::Selection& chosen, std::string last_resort);

  /// Asks the kernel about those NICs. Call it regularly.
  void tick();
  /// A NIC that has come up, and that a new daemon would prefer. It is empty while there is none.
  const std::string& better_nic() const { return better_nic_; }

 private:
  std::vector<topology::Nic> watched_;
  std::string last_resort_;
  std::string better_nic_;
};

}  // namespace farheap::daemon
