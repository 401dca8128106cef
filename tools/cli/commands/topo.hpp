// `farheap topo`: GPUs, NICs and NUMA nodes, and the reason for each pairing.
#pragma once

#include <string>

#include "proto/admin.pb.h"
#include "tools/terminal/table.hpp"

namespace farheap::cli {

/// The arguments of `farheap topo`. If `xml_file`, `interface` and `gpu_nics` are empty, the command asks the
/// daemon. If no daemon answers, it examines this machine itself, unless `needs_daemon` is set.
struct TopoOptions {
  std::string socket;
  bool needs_daemon = false;
  std::string xml_file;
  std::string interface;
  std::string gpu_nics;
};

/// Returns the report to print.
std::string show_topology(const TopoOptions& options, bool json);

/// Returns the GPUs, NICs and NUMA nodes as that report has them.
Json topology_as_json(const wire::Topology& topology);

/// Returns this machine's topology as a daemon with default settings would use it.
wire::Topology topology_of_this_machine();

}  // namespace farheap::cli
