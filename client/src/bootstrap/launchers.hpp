// The launchers that farheap knows: which one started this process, and how it tells its launches apart.
#pragma once

#include <optional>
#include <string>

namespace farheap::client {

struct Launcher {
  const char* name;
  const char* rank_variable;
  const char* size_variable;
  const char* advice;  ///< what to do if one of the two is not set
  /// The same on all ranks of a launch, and in no other that runs meanwhile. Throws if there is none.
  std::string (*job_name)() = nullptr;
  /// False unless it says that all ranks of the launch are.
  bool (*is_on_one_machine)() = [] { return false; };
};

/// The innermost, if there is any. A process inherits the variables of those around it too.
std::optional<Launcher> find_launcher();

}  // namespace farheap::client
