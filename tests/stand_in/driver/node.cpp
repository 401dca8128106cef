#include "tests/stand_in/driver/node.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "common/environment.hpp"

namespace farheap::stand_in {

Node Node::read() {
  Node node;
  node.folder = variable(kFolderVariable).value();
  const nlohmann::json description = nlohmann::json::parse(std::ifstream(node.folder / "node.json"));
  const auto take = [&](const char* key, auto& member) { member = description.value(key, member); };
  take("links", node.links);
  take("peer_limit", node.peer_limit);
  take("driver_version", node.driver_version);
  take("memory", node.memory);
  take("granularity", node.granularity);
  take("loads_kernels", node.loads_kernels);
  take("has_64_bit_operations", node.has_64_bit_operations);
  take("is_mig", node.is_mig);
  take("faults_spread", node.faults_spread);
  take("sick_gpus", node.sick_gpus);
  return node;
}

}  // namespace farheap::stand_in
