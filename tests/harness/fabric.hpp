// The fixture of the suites that run on every path, transport and kind of memory.
#pragma once

#include <cstdint>
#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "farheap/endpoint.hpp"
#include "tests/harness/cluster.hpp"
#include "tests/harness/labels.hpp"

namespace farheap::testing {

/// How two ranks are connected. The named transports cross two links between network namespaces where those
/// can be made, and else loopback. FARHEAP_TEST_INTERFACE gives them other NICs.
enum class Link {
  direct,         ///< They are on one node.
  ucx,            ///< UCX carries everything in messages.
  ucx_rma,        ///< UCX carries long transfers by RMA.
  libfabric,      ///< libfabric carries everything in messages.
  libfabric_rma,  ///< libfabric carries long transfers by RMA.
  chaos,          ///< The transport refuses, delays, reorders and repeats what it is given.
  unmapped,       ///< They are on one node, and may not map each other's GPU memory.
  proxied,        ///< They are on two nodes whose daemons have the default settings.
  // On one node, these have worse links between even and odd ranks than within each kind.
  pcie,     ///< The GPU memory is mapped, without native atomics.
  islands,  ///< It is not mapped.
  one_way,  ///< Only the even ranks map it.
};

/// The parameter of a `FabricTest`.
struct Fabric {
  Link link;
  Memory memory;
};

/// The combinations that ON_EVERY_FABRIC runs a suite on.
std::vector<Fabric> every_fabric();
/// Those, and GPU memory on the mixes of links that nodes of several GPUs have.
std::vector<Fabric> every_fabric_and_mix();
std::ostream& operator<<(std::ostream& out, const Fabric& fabric);

/// Names a parameter of `suite`, and gives it `label` if its memory is a GPU's.
std::string label_fabric(const char* suite, const Fabric& fabric, Label label);

/// Consecutive tests on the same link share their daemons, and all tests share the processes of their ranks.
/// A body therefore captures nothing, and must leave the daemons and its process as it found them. A test
/// that cannot keep to this uses `with_cluster`.
class FabricTest : public ::testing::TestWithParam<Fabric> {
 public:
  /// Expects the shared daemons to stop cleanly. `main` calls this after the last test.
  static void stop_shared_processes();

 protected:
  FabricTest() { fabric_ = GetParam(); }

  /// The shape of a job. Its first rank and its last are connected as the parameter says.
  struct Layout {
    int ranks;
    int nodes = 2;                        ///< This counts unless the link is within one node.
    std::vector<std::string> flags = {};  ///< With these, the job gets daemons of its own.
  };

  /// Has each rank of a new job join, run `body` and leave, and expects all of them to succeed.
  static void run(const Layout& layout, void (*body)(Job&));
  static void run(int ranks, void (*body)(Job&)) { run(Layout{ranks}, body); }
  /// Likewise, for a body that takes a seed.
  static void run(const Layout& layout, std::uint64_t seed, void (*body)(Job&, std::uint64_t));

  /// Runs `body` in one process with two endpoints, named "near" and "far", that are connected as the
  /// parameter says. The body must remove the named regions that it publishes.
  static void with_pair(void (*body)(const Endpoint& near, const Endpoint& far));

  /// Gives `use` daemons of its own, which are connected as the parameter says and have `flags` too.
  static void with_cluster(int nodes, const std::vector<std::string>& flags,
                           const std::function<void(Cluster&)>& use);

  static Link link() { return fabric_.link; }
  static Memory memory() { return fabric_.memory; }
  static bool spans_nodes() {
    return link() != Link::direct && link() != Link::unmapped && link() < Link::pcie;
  }

 private:
  // In a shared process, this would return the parameter of an earlier test.
  using ::testing::TestWithParam<Fabric>::GetParam;

  template <class Body>
  static void run_ranks(const Layout& layout, const Body& body);

  static inline Fabric fabric_{};
};

/// Instantiates a suite for some fabrics. Those with GPU memory get the label.
#define ON_FABRICS(Suite, label, fabrics)                                                  \
  INSTANTIATE_TEST_SUITE_P(On, Suite, ::testing::ValuesIn(fabrics), [](const auto& test) { \
    return ::farheap::testing::label_fabric(#Suite, test.param, label);                    \
  })

/// Instantiates a suite for every fabric. Those with GPU memory get the label `gpu`.
#define ON_EVERY_FABRIC(Suite) \
  ON_FABRICS(Suite, ::farheap::testing::Label::gpu, ::farheap::testing::every_fabric())

}  // namespace farheap::testing
