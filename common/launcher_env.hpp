// How a rank tells a launcher inside `farheap run` from one around it, though it has the variables of both.
#pragma once

#include <string>

#include "common/environment.hpp"

namespace farheap::client {

/// `farheap run` sets it to its own `launcher_env`, followed by the job's name if it made that up.
inline constexpr const char* kRunVariable = "FARHEAP_RUN";

/// Text that any other launcher changes for the processes that it starts.
inline std::string launcher_env() {
  std::string values;
  for (const char* name : {"WORLD_SIZE", "TORCHELASTIC_RUN_ID", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "RANK",
                           "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMI_ID", "SLURM_STEP_ID"})
    values += variable(name).value_or("") + ';';
  return values;
}

}  // namespace farheap::client
