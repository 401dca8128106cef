// Chooses the NICs that carry data, and those of them that each GPU or set of CPUs uses. These are pure
// functions, so a choice is the same every time and can be worked out for a machine that is elsewhere.
#pragma once

#include <map>
#include <string_view>

#include "topology/machine.hpp"

namespace farheap::topology {

/// The most NICs that one rank uses. No GPU's bus outruns four NICs, so more would only add connections.
inline constexpr std::size_t kMostStripes = 4;
/// The most NICs that one daemon uses.
inline constexpr std::size_t kMostNics = 64;

/// A set of NICs that a daemon could use together.
struct Selection {
  std::vector<Nic> nics;  ///< All have one medium. One that is down is used once it comes up.
  std::map<std::string, std::string> skipped;  ///< Why each other NIC is left out, by its name.
};

/// Returns the selections that could carry data, the best first: RDMA, and then TCP. `named` is the setting
/// `interface`. `last_resort` is an interface to take if no other is fit.
std::vector<Selection> select_nics(const Machine& machine, const std::string& named,
                                   const std::string& last_resort);

/// Splits `names` at `separator`, and returns the position of each in `nics`. For an unknown name it throws
/// an error that starts with `source`.
std::vector<std::size_t> find_nics(const std::vector<Nic>& nics, std::string_view names, char separator,
                                   std::string_view source);

/// The NICs of one GPU or rank, and why they were chosen.
struct Choice {
  /// Positions of NICs that are up. The first takes small operations, and all share long ones.
  std::vector<std::size_t> nics;
  std::string reason;
};

/// Returns a choice for each GPU. Each gets its nearest NICs, and GPUs that have the same ones share them
/// out. `overrides` is the setting `gpu_nics`.
std::vector<Choice> pair_gpus(const std::vector<Gpu>& gpus, const std::vector<Nic>& nics,
                              std::string_view overrides);

/// Chooses NICs for a rank that has no GPU. If several are equally near, `turn` decides which comes first.
Choice pair_cpus(const Cpus& cpus, std::size_t turn, const std::vector<Nic>& nics);

/// Whether the two are joined below their host bridge.
bool share_switch(const Location& a, const Location& b);

/// Returns a list such as "mlx5_0, mlx5_1".
std::string name_nics(const std::vector<Nic>& nics, const std::vector<std::size_t>& positions);

}  // namespace farheap::topology
