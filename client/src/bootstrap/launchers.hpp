// The launchers that farheap knows. It finds which one started this process, and how that one tells its
// launches apart.
#pragma once

#include <optional>
#include <string>

namespace farheap::client {

/// How to read the variables of one launcher.
struct Launcher {
  const char* name;
  const char* rank_variable;
  const char* size_variable;
  const char* advice;  ///< What the user should do if one of the two variables is not set.
  /// Returns a name that is the same on all ranks of a launch, and differs from that of any other running
  /// launch. Throws if the launcher offers nothing to make such a name from.
  std::string (*job_name)() = nullptr;
  /// Returns true only if the launcher says that all ranks of the launch are on one machine.
  bool (*is_on_one_machine)() = [] { return false; };
};

/// Returns the innermost launcher, if there is one. A process also inherits the variables of the launchers
/// around that one.
std::optional<Launcher> find_launcher();

}  // namespace farheap::client
