#include "tests/harness/fabric.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "common/environment.hpp"
#include "tests/harness/netns_cluster.hpp"
#include "tests/harness/process_pool.hpp"

namespace farheap::testing {
namespace {

/// Daemons that are connected by one kind of link.
class LinkedCluster {
 public:
  enum class Use { shared, one_test };

  LinkedCluster(Link link, int nodes, const std::vector<std::string>& flags, Use use) : link_(link) {
    std::vector<std::string> all = flags_for(link);
    all.insert(all.end(), flags.begin(), flags.end());
    const bool uses_nics =
        link == Link::ucx || link == Link::ucx_rma || link == Link::libfabric || link == Link::libfabric_rma;
    const auto nics = variable("FARHEAP_TEST_INTERFACE");
    if (uses_nics && nics) all.insert(all.end(), {"--insecure", "--interface=" + *nics});
    if (uses_nics && !nics && NetnsCluster::is_possible()) netns_.emplace(nodes);
    const auto adapt = [&](int node, cli::Launch& launch) {
      if (netns_) netns_->hosting()(node, launch);
      launch.variables["FARHEAP_TEST_GPU_LINKS"] = gpu_links_for(link);
      if (use == Use::shared) launch.variables[kGpuQueuesVariable] = "";
    };
    cluster_.emplace(nodes, all, link == Link::chaos ? "farheapd-chaos" : "farheapd", adapt);
  }

  /// Nodes beyond those that a test asks for stay idle.
  bool suits(Link link, int nodes) const { return link == link_ && nodes <= cluster_->size(); }
  Cluster& cluster() { return *cluster_; }

 private:
  static std::vector<std::string> flags_for(Link link) {
    switch (link) {
      case Link::direct:
        return {"--gpu-peers=true"};
      case Link::ucx:
        return {"--transport=ucx", "--bulk=messages"};
      case Link::ucx_rma:
        return {"--transport=ucx", "--bulk=rma"};
      case Link::libfabric:
        return {"--transport=libfabric", "--bulk=messages"};
      case Link::libfabric_rma:
        return {"--transport=libfabric", "--bulk=rma"};
      case Link::chaos:
        return {"--transport=ucx", "--bulk=rma", "--tcp-threads=2"};
      case Link::unmapped:
        return {"--gpu-peers=false"};
      default:
        return {};
    }
  }

  static std::string gpu_links_for(Link link) {
    const std::map<Link, std::string> matrices{
        {Link::pcie, "-P,P-"}, {Link::islands, "-.,.-"}, {Link::one_way, "-N,.-"}};
    return matrices.contains(link) ? matrices.at(link) : "";
  }

  Link link_;
  std::optional<NetnsCluster> netns_;
  std::optional<Cluster> cluster_;
};

// These are never destroyed, or a forked child that calls `exit` would stop its parent's processes.
std::optional<LinkedCluster>& shared_daemons = *new std::optional<LinkedCluster>;
ProcessPool& shared_processes = *new ProcessPool;

/// Each job gets a name of its own, because processes meet only if they have joined a name equally often.
int jobs_started = 0;

const Cluster& shared_cluster(Link link, int nodes) {
  // An idle daemon creates no context, whereas replacing the daemons when a test wants a third would.
  constexpr int kNodesForGpuTests = 3;
  if (nodes > 1 && current_label() != Label::none) nodes = std::max(nodes, kNodesForGpuTests);
  if (!shared_daemons || !shared_daemons->suits(link, nodes))
    shared_daemons.emplace(link, nodes, std::vector<std::string>(), LinkedCluster::Use::shared);
  return shared_daemons->cluster();
}

/// A failure may have left anything behind in the daemons, so the next test gets new ones.
template <class Task>
void run_shared(const std::vector<Task>& tasks) {
  shared_processes.run(tasks);
  if (::testing::Test::HasFailure()) shared_daemons.reset();
}

/// The path of a socket, in a form that a task can carry.
using SocketPath = std::array<char, 108>;

SocketPath socket_of(const Cluster& cluster, int node) {
  SocketPath path{};
  cluster.socket(node).copy(path.data(), path.size() - 1);
  return path;
}

/// The daemon may not yet have released the name that an endpoint of the last test had.
Endpoint attach_once_free(const SocketPath& socket, const std::string& name) {
  std::optional<Endpoint> endpoint;
  eventually([&] {
    try {
      endpoint = attach({socket.data(), name});
    } catch (const Error& error) {
      if (error.status() != FARHEAP_NAME_TAKEN) throw;
    }
    return endpoint.has_value();
  });
  return std::move(endpoint).value();
}

}  // namespace

std::vector<Fabric> every_fabric() {
  std::vector<Fabric> fabrics;
  for (const Memory memory : {Memory::host, Memory::gpu}) {
    for (const Link link :
         {Link::direct, Link::ucx, Link::ucx_rma, Link::libfabric, Link::libfabric_rma, Link::chaos})
      fabrics.push_back({link, memory});
  }
  // Over TCP only UCX can register GPU memory, and `chaos` covers RMA that is staged.
  std::erase_if(fabrics, [](Fabric fabric) {
    return fabric.link == Link::libfabric_rma && fabric.memory == Memory::gpu;
  });
  fabrics.push_back({Link::unmapped, Memory::gpu});
  return fabrics;
}

std::vector<Fabric> every_fabric_and_mix() {
  std::vector<Fabric> fabrics = every_fabric();
  for (const Link link : {Link::pcie, Link::islands, Link::one_way}) fabrics.push_back({link, Memory::gpu});
  return fabrics;
}

std::ostream& operator<<(std::ostream& out, const Fabric& fabric) {
  constexpr std::array kLinks{"direct",   "ucx",     "ucx_rma", "libfabric", "libfabric_rma", "chaos",
                              "unmapped", "proxied", "pcie",    "islands",   "one_way"};
  return out << kLinks.at(static_cast<std::size_t>(fabric.link))
             << (fabric.memory == Memory::gpu ? "_gpu" : "_host");
}

std::string label_fabric(const char* suite, const Fabric& fabric, Label label) {
  return label_parameter(suite, ::testing::PrintToString(fabric),
                         fabric.memory == Memory::gpu ? label : Label::none);
}

void FabricTest::stop_shared_processes() {
  shared_processes.clear();
  shared_daemons.reset();
}

template <class Body>
void FabricTest::run_ranks(const Layout& layout, const Body& body) {
  const int number = ++jobs_started;
  const int nodes = spans_nodes() ? layout.nodes : 1;
  std::optional<LinkedCluster> own;
  if (!layout.flags.empty()) own.emplace(link(), nodes, layout.flags, LinkedCluster::Use::one_test);
  const Cluster& cluster = own ? own->cluster() : shared_cluster(link(), nodes);
  const auto task_of = [&](int rank) {
    const SocketPath socket = socket_of(cluster, rank * nodes / layout.ranks);
    return [fabric = fabric_, socket, number, rank, ranks = layout.ranks, body] {
      fabric_ = fabric;
      run_rank({.socket = socket.data(), .name = cat("test-", number), .rank = rank, .size = ranks}, body);
    };
  };
  std::vector<decltype(task_of(0))> tasks;
  tasks.reserve(layout.ranks);
  for (int rank = 0; rank < layout.ranks; ++rank) tasks.push_back(task_of(rank));
  run_shared(tasks);
}

void FabricTest::run(const Layout& layout, void (*body)(Job&)) { run_ranks(layout, body); }

void FabricTest::run(const Layout& layout, std::uint64_t seed, void (*body)(Job&, std::uint64_t)) {
  run_ranks(layout, [seed, body](Job& job) { body(job, seed); });
}

void FabricTest::with_pair(void (*body)(const Endpoint& near, const Endpoint& far)) {
  const int nodes = spans_nodes() ? 2 : 1;
  const Cluster& cluster = shared_cluster(link(), nodes);
  const auto task = [fabric = fabric_, near = socket_of(cluster, 0), far = socket_of(cluster, nodes - 1),
                     body] {
    fabric_ = fabric;
    body(attach_once_free(near, "near"), attach_once_free(far, "far"));
  };
  run_shared(std::vector{task});
}

void FabricTest::with_cluster(int nodes, const std::vector<std::string>& flags,
                              const std::function<void(Cluster&)>& use) {
  LinkedCluster own(link(), spans_nodes() ? nodes : 1, flags, LinkedCluster::Use::one_test);
  use(own.cluster());
}

}  // namespace farheap::testing
