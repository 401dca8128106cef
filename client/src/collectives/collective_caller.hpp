// A host thread as the caller of a collective. Unlike a kernel, it can find out which ranks have not
// arrived. It logs them while it waits, and names them when the job's timeout has passed.
#pragma once

#include <algorithm>
#include <vector>

#include "client/src/collectives/collective_checks.hpp"
#include "client/src/collectives/host_reduce.hpp"

namespace farheap::client {

class CollectiveCaller : public HostCaller {
 public:
  /// The arguments must outlive it.
  CollectiveCaller(Job& job, const impl::TeamTable& team, const GpuBuffers& buffers)
      : HostCaller(job.state.caller()), job_(&job), team_(&team), buffers_(&buffers) {}

  CollectiveCaller solo() const { return *this; }

  /// Whether the thread can load and store there. It can everywhere but in the call's buffers on a GPU.
  bool can_touch_buffer(const void* pointer) const { return !buffers_->hold(pointer); }
  void copy_buffer(const impl::LocalCopy& one) const {
    copy(one.to, buffers_->hold(one.to), one.from, buffers_->hold(one.from), one.bytes);
  }
  static void reduce(const impl::Reduction& reduction) { reduce_on_host(reduction); }

  /// Like `impl::await_or_fail`, for a wait in the round with this `impl::BarrierId`.
  template <class Ready>
  bool await_ranks(const impl::JobContext& context, std::uint32_t round, Ready ready) const {
    for (std::uint64_t waited_ns = 0;;) {
      const std::uint64_t slice_ns =
          std::min(job_->state.identity().wait_report_ns, context.timeout_ns - waited_ns);
      const impl::WaitResult result = impl::await<HostCaller>(context, slice_ns, ready);
      if (result != impl::WaitResult::expired) return result == impl::WaitResult::ready;
      waited_ns += slice_ns;
      if (!report(round, waited_ns)) return false;
    }
  }

 private:
  /// Logs which ranks it waits for. If the job's timeout has passed, it fails the job instead, and returns
  /// false.
  bool report(std::uint32_t round, std::uint64_t waited_ns) const;
  /// The job's ranks that have not entered the round that this rank is in, in rising order.
  std::vector<std::uint32_t> find_missing_ranks() const;

  Job* job_;
  const impl::TeamTable* team_;
  const GpuBuffers* buffers_;
};

}  // namespace farheap::client
