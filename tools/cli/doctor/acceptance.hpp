// `farheap doctor --thorough`: tests every pair of GPUs and every NIC. It forks, so the calling process must
// have only one thread.
#pragma once

#include "tools/cli/doctor/finding.hpp"
#include "tools/cli/doctor/link_test.hpp"
#include "tools/cli/doctor/system_info.hpp"

namespace farheap::cli {

/// Runs the tests, and keeps their results for the report.
class AcceptanceTest {
 public:
  /// `info` must outlive it.
  explicit AcceptanceTest(const SystemInfo& info);

  /// Runs a rank on each GPU, under the daemon if there is one and else under a private daemon.
  Findings test_gpus();
  /// Runs two private daemons on each NIC that is in use, with host memory and with that of the NIC's GPU.
  Findings test_nics();

  /// Returns the matrix of bandwidths between GPUs, or "" if no pair was tested.
  std::string matrix_as_text() const;
  /// Returns the results of all links.
  Json links_as_json() const;

 private:
  struct GpuLink {
    LinkResult result;
    std::string why_proxied;
  };
  struct NicLink {
    std::string nic;
    Memory memory;
    LinkResult result;
  };

  Findings judge_gpu_links() const;
  Finding test_nic(const std::string& nic, std::optional<int> gpu);
  std::optional<int> find_gpu_of(const std::string& nic, const wire::Topology& topology) const;

  const SystemInfo& info_;
  std::vector<std::string> gpus_;  // PCI addresses, by ordinal
  std::vector<GpuLink> gpu_links_;
  std::vector<NicLink> nic_links_;
};

}  // namespace farheap::cli
