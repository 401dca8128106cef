#include "client/src/collectives/collective_checks.hpp"

#include <algorithm>

#include "proto/fault_text.hpp"

namespace farheap::client {

void CollectiveChecks::check_values(unsigned name) const {
  if (const char* reason = call_.find_bad_argument())
    throw Failure(Code::invalid_argument, "the ", name_of_call(name), " is refused: ", reason);
}

GpuBuffers CollectiveChecks::check_for_host(unsigned name) const {
  check_values(name);
  const auto if_on_gpu = [&](const unsigned char* buffer, std::uint64_t bytes) {
    return std::span(buffer, job_.checks.check_local_buffer(buffer, bytes) ? bytes : 0);
  };
  std::uint64_t source_bytes = call_.uses_source() ? call_.source_bytes() : 0;
  if (call_.is_uneven()) source_bytes = uneven_source_bytes();
  return {if_on_gpu(call_.source(), source_bytes),
          if_on_gpu(call_.destination(), call_.uses_destination() ? call_.destination_bytes() : 0)};
}

std::uint64_t CollectiveChecks::uneven_source_bytes() const {
  const farheap_collective& arguments = call_.arguments;
  if (!HostCaller::can_touch(job_.state.context(), arguments.sent_counts) ||
      !HostCaller::can_touch(job_.state.context(), arguments.received_counts)) {
    throw Failure(Code::invalid_argument,
                  "a host thread needs the counts in host memory; move them, or run on a stream");
  }
  const std::uint64_t most = (std::uint64_t{1} << 47U) / arguments.element_bytes;
  std::uint64_t sent = 0;
  for (int index = 0; index < (call_.is(FARHEAP_ALL_GATHER_UNEVEN) ? 1 : team_.size); ++index)
    sent += std::min<std::uint64_t>(arguments.sent_counts[index], most);
  return sent * arguments.element_bytes;
}

void CollectiveChecks::check_for_stream(unsigned name) const {
  check_values(name);
  const auto check = [&](const void* buffer, std::uint64_t bytes, const char* role) {
    if (impl::locate(job_.state.context(), buffer, 1).region == impl::Region::none)
      return job_.checks.check_reachable(buffer, role);
    job_.checks.check_symmetric(buffer, bytes, role);
  };
  if (call_.uses_source()) check(call_.source(), call_.source_bytes(), "the source");
  if (call_.uses_destination()) check(call_.destination(), call_.destination_bytes(), "the destination");
  if (!call_.is_uneven()) return;
  if (call_.source() != nullptr) job_.checks.check_reachable(call_.source(), "the source");
  check(call_.arguments.sent_counts, sizeof(std::size_t), "the array of sent counts");
  check(call_.arguments.received_counts, sizeof(std::size_t) * team_.size, "the array of received counts");
}

bool CollectiveChecks::are_buffers_reachable() const {
  const bool has_source = call_.uses_source() || (call_.is_uneven() && call_.source() != nullptr);
  return (!has_source || job_.checks.is_reachable(call_.source())) &&
         (!call_.uses_destination() || job_.checks.is_reachable(call_.destination()));
}

/// A buffer may come from a team that lacks some of this team's ranks, whose memory is then not mapped.
std::uint64_t CollectiveChecks::digest_of_places(bool on_gpu) const {
  if (!call_.moves_data()) return 0;
  const impl::JobContext& context = job_.state.context();
  return impl::digest_of_places(context, call_, [&](impl::Address address, std::uint64_t bytes) {
    const auto has_mapped = [&](int rank) {
      return impl::mapped(context, address, rank) != nullptr &&
             job_.state.heaps().holds(address, bytes, rank);
    };
    return (on_gpu || address.region == impl::Region::host_heap) &&
           std::all_of(team_.ranks, team_.ranks + team_.size, has_mapped);
  });
}

}  // namespace farheap::client
