// The collectives of a program's own kernels, which check their arguments themselves. Only the code for a
// short call between GPUs is inlined.
#pragma once

#include "farheap/impl/collectives/executor.hpp"
#include "farheap/impl/device/groups.cuh"

namespace farheap::impl {

/// The type as which elements of the program's type `T` are reduced, or `void` if they are not.
template <class T, farheap_type kType = element_type_of<T>()>
struct ReducedAs {
  using Real = typename Scalar<T>::Type;
  using Small = std::conditional_t<kType == FARHEAP_BFLOAT16, BFloat16,
                                   std::conditional_t<sizeof(Real) == 2, Half, Float8>>;
  using Type = std::conditional_t<kType == FARHEAP_BOOL, std::uint8_t,
                                  std::conditional_t<std::is_arithmetic_v<Real>, Real, Small>>;
};
template <class T>
struct ReducedType {
  using Type = typename ReducedAs<T>::Type;
};
template <>
struct ReducedType<void> {
  using Type = void;
};

template <class Group>
FARHEAP_INLINE bool run_barrier_in_kernel(Group group, const JobContext& context, const TeamTable& team,
                                          farheap_pattern pattern) {
  const Signature signature{static_cast<std::uint8_t>(pattern), 0, 0, Signature::none, 0, 0, {}};
  return finish_in_kernel(context, run_barrier(group, context, team, signature, pattern == FARHEAP_BARRIER));
}

/// Tells the other ranks that this rank's call has a bad argument.
template <class Group>
FARHEAP_OUTLINE bool refuse_in_kernel(Group group, const JobContext& context, const TeamTable& team,
                                      Signature refusal) {
  return finish_in_kernel(context, run_barrier(group, context, team, refusal, false));
}

/// Does what `run_in_kernel` has left of a call.
template <class Group>
FARHEAP_OUTLINE bool run_long_in_kernel(Group group, const JobContext& context, const TeamTable& team,
                                        farheap_collective arguments, Opening opening, unsigned ready) {
  using Executor = CollectiveExecutor<Group>;
  const Participant<Group> self{group, context, team, arguments, static_cast<unsigned>(arguments.pattern)};
  const Call call = self.call();
  if (opening.status == Status::needs_host_round) {
    const auto is_mapped = [&](Address address, std::uint64_t) {
      return address.region == Region::host_heap || (ready & TeamMemory::kGpuWorkspace) != 0;
    };
    const Offer offer{call.signature(), digest_of_places(context, call, is_mapped), 1};
    const auto open_uneven = [&](const Participant<Group>& copy) {
      return Executor::open_uneven(copy, offer, ready);
    };
    opening = call.is_uneven() ? self.with_copy(open_uneven) : Executor::open_even(self, offer, ready);
  }
  return finish_in_kernel(context, Executor::finish(self, opening));
}

template <class T, class Group>
FARHEAP_INLINE bool run_in_kernel(Group group, const JobContext& context, const TeamTable& team,
                                  const farheap_collective& arguments) {
  const Participant<Group> self{group, context, team, arguments, static_cast<unsigned>(arguments.pattern)};
  const Call call = self.call();
  if (call.find_bad_argument() != nullptr) return refuse_in_kernel(group, context, team, call.refusal());
  unsigned ready = find_ready_memory(group, team);
  if (is_checking<Group>(context) &&
      !(check_bounds<Group>(context, arguments.from, call.uses_source() ? call.source_bytes() : 0,
                            context.rank) &&
        check_bounds<Group>(context, arguments.to, call.uses_destination() ? call.destination_bytes() : 0,
                            context.rank)))
    return false;
  const Opening opening = CollectiveExecutor<Group>::template try_on_gpu<typename ReducedType<T>::Type>(
      self, {call.signature(), 0, 1}, ready);
  return opening.status == Status::done ||
         run_long_in_kernel(group, context, team, arguments, opening, ready);
}

}  // namespace farheap::impl
