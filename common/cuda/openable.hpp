// Finds which GPUs this process may open. A container that lacks a GPU's device file cannot map that GPU's
// memory, whereas CUDA_VISIBLE_DEVICES does not prevent the mapping.
#pragma once

#include <string>
#include <vector>

namespace farheap::cuda {

/// Returns their PCI addresses, or none if the driver does not list its GPUs. Tests pass another `root`.
std::vector<std::string> openable_gpus(const std::string& root = "/");

}  // namespace farheap::cuda
