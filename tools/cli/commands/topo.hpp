// `farheap topo`: GPUs, NICs and NUMA nodes, and the reason for each pairing.
#pragma once

#include <string>

#include "proto/admin.pb.h"

namespace farheap::cli {

/// With none of these but `socket`, it asks the daemon, or else looks at this machine.
struct TopoOptions {
  std::string socket;
  bool needs_daemon = false;
  std::string xml_file;
  std::string interface;
  std::string gpu_nics;
};

std::string show_topology(const TopoOptions& options, bool json);

/// As a daemon with no settings would use it.
wire::Topology topology_of_this_machine();

}  // namespace farheap::cli
