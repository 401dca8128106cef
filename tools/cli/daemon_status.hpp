// Asks a daemon about itself.
#pragma once

#include <string>
#include <vector>

#include "proto/admin.pb.h"

namespace farheap::cli {

struct Status {
  wire::DaemonStatus daemon;
  std::vector<wire::NodeStatus> nodes;
  std::vector<wire::JobStatus> jobs;  ///< the caller's own; root sees all
};

Status fetch_status(const std::string& socket);

}  // namespace farheap::cli
