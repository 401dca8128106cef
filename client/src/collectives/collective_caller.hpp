// A host thread as the caller of a collective. Unlike a kernel, it can find out which ranks have not
// arrived. It logs them while it waits, and names them when the job's timeout has passed.
#pragma once

#include <algorithm>

#include "client/src/collectives/team.hpp"
#include "client/src/rma/host_caller.hpp"

namespace farheap::client {

class CollectiveCaller : public HostCaller {
 public:
  CollectiveCaller(HostCaller thread, const Team& team, std::uint64_t report_ns)
      : HostCaller(thread), team_(&team), report_ns_(report_ns) {}

  CollectiveCaller solo() const { return *this; }

  /// Like `impl::await_or_fail`, for a flag of the barrier with this `impl::BarrierId`.
  template <class Ready>
  bool await_ranks(const impl::JobContext& context, std::uint32_t barrier, Ready ready) const {
    for (std::uint64_t waited_ns = 0;;) {
      const std::uint64_t slice_ns = std::min(report_ns_, context.timeout_ns - waited_ns);
      const impl::WaitResult result = impl::await<HostCaller>(context, slice_ns, ready);
      if (result != impl::WaitResult::expired) return result == impl::WaitResult::ready;
      waited_ns += slice_ns;
      if (!report(barrier, waited_ns)) return false;
    }
  }

 private:
  /// Logs which ranks it waits for. If the job's timeout has passed, it fails the job instead, and returns
  /// false.
  bool report(std::uint32_t barrier, std::uint64_t waited_ns) const;
  /// The job's ranks that have not entered the barrier that this rank is in, in rising order.
  std::vector<std::uint32_t> find_missing_ranks() const;

  const Team* team_;
  std::uint64_t report_ns_;
};

}  // namespace farheap::client
