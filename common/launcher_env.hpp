// Lets a rank tell whether another launcher runs inside `farheap run` or around it. In both cases the rank
// has the variables of both launchers.
#pragma once

#include <map>
#include <string>

#include "common/environment.hpp"

namespace farheap::client {

/// `farheap run` sets this variable to its own `launcher_env`, followed by the job's name if it generated
/// that.
inline constexpr const char* kRunVariable = "FARHEAP_RUN";
/// It sets this one to its values of PyTorch's RANK and WORLD_SIZE, with a slash between them.
inline constexpr const char* kRunTorchVariable = "FARHEAP_RUN_TORCH";

/// Returns the values of the variables that other launchers set, so the text changes inside any such
/// launcher. `changes` has values that take the place of this process's.
inline std::string launcher_env(const std::map<std::string, std::string>& changes = {}) {
  std::string values;
  for (const char* name : {"WORLD_SIZE", "TORCHELASTIC_RUN_ID", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "RANK",
                           "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMI_ID", "SLURM_STEP_ID"})
    values += (changes.contains(name) ? changes.at(name) : variable(name).value_or("")) + ';';
  return values;
}

}  // namespace farheap::client
