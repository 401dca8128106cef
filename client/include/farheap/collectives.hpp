/// @file
/// Describes collectives. The same descriptions work on the host, on a stream and in a kernel:
///
///     const auto sum = farheap::all_reduce(total, part, count, farheap::Reduce::sum);
///     team.run(sum);
///     team.run(sum, stream);
///     device_team.run(farheap::block, sum);
///
/// `from` must be the same place in an allocation on every rank of the team, and so must the `to` of an
/// all-reduce. Any other `to` can be any memory that the caller can address. `to` may equal `from` only in an
/// all-reduce or a broadcast. All ranks must use the same element type.
///
/// When the call ends on a rank, that rank's `to` is filled and its `from` can be reused.
#pragma once

#include "farheap/types.hpp"

namespace farheap {

/// The operator of a reduction. Complex numbers support only the sum. A minimum or maximum is NaN if any
/// operand is NaN, and treats -0 as less than +0.
enum class Reduce {
  sum,      ///< The sum. For bools it is the logical OR.
  product,  ///< The product.
  min,      ///< The minimum.
  max,      ///< The maximum.
  bit_and,  ///< Bitwise AND, for integers and bools.
  bit_or,   ///< Bitwise OR, for integers and bools.
  bit_xor   ///< Bitwise XOR, for integers and bools.
};

/// Describes one collective call. `T` is the element type of a reduction, and `void` for any other pattern.
template <class T = void>
struct Collective : farheap_collective {};

namespace impl {

/// Describes a collective that moves elements without computing.
template <class T>
FARHEAP_ANYWHERE Collective<> moving(farheap_pattern pattern, T* to, const T* from, std::size_t count) {
  return {{pattern, element_type_of<T>(), FARHEAP_SUM, 0, to, from, count, bytes_of<T>(1), nullptr, nullptr}};
}

/// Describes a collective that reduces elements.
template <class T>
FARHEAP_ANYWHERE Collective<T> reducing(farheap_pattern pattern, T* to, const T* from, std::size_t count,
                                        Reduce reduce) {
  static_assert(element_type_of<T>() != FARHEAP_OTHER_TYPE, "farheap cannot compute with this type");
  return {{pattern, element_type_of<T>(), static_cast<farheap_reduce>(reduce), 0, to, from, count, sizeof(T),
           nullptr, nullptr}};
}

}  // namespace impl

/// Describes a wait for every rank of the team. It does not complete earlier operations.
FARHEAP_ANYWHERE Collective<> sync() { return impl::moving<char>(FARHEAP_SYNC, nullptr, nullptr, 0); }
/// Describes a quiet followed by a wait for every rank of the team.
FARHEAP_ANYWHERE Collective<> barrier() { return impl::moving<char>(FARHEAP_BARRIER, nullptr, nullptr, 0); }

/// Describes a broadcast: every rank, including the root, gets the root's `count` elements.
template <class T>
FARHEAP_ANYWHERE Collective<> broadcast(T* to, const T* from, std::size_t count, int root) {
  Collective<> collective = impl::moving(FARHEAP_BROADCAST, to, from, count);
  collective.root = root;
  return collective;
}

/// Describes an all-gather: every rank gets `count` elements from each rank, in rank order. It can work in
/// place. `to` must then be the same place in an allocation on every rank, and each rank's `from` must be its
/// own block of `to`.
template <class T>
FARHEAP_ANYWHERE Collective<> all_gather(T* to, const T* from, std::size_t count) {
  return impl::moving(FARHEAP_ALL_GATHER, to, from, count);
}

/// Describes an all-to-all: block `j` of rank `i` becomes block `i` of rank `j`. Each block has `count`
/// elements.
template <class T>
FARHEAP_ANYWHERE Collective<> all_to_all(T* to, const T* from, std::size_t count) {
  return impl::moving(FARHEAP_ALL_TO_ALL, to, from, count);
}

/// Describes an all-to-all whose blocks have any lengths, and lie one after another. `sent_counts` gives the
/// length of the block for each rank, and `received_counts` receives the length of the block from each rank.
/// If any rank would get more than its `capacity`, the call fails as if the ranks had made different calls.
template <class T>
FARHEAP_ANYWHERE Collective<> all_to_all(T* to, std::size_t capacity, std::size_t* received_counts,
                                         const T* from, const std::size_t* sent_counts) {
  Collective<> collective = impl::moving(FARHEAP_ALL_TO_ALL_UNEVEN, to, from, capacity);
  collective.sent_counts = sent_counts;
  collective.received_counts = received_counts;
  return collective;
}

/// Describes a reduce-scatter: rank `i` gets the reduction of block `i` of all ranks. Each block has `count`
/// elements.
template <class T>
FARHEAP_ANYWHERE Collective<T> reduce_scatter(T* to, const T* from, std::size_t count, Reduce reduce) {
  return impl::reducing(FARHEAP_REDUCE_SCATTER, to, from, count, reduce);
}

/// Describes an all-reduce. Every rank gets the same bits, and so does every run that places the same ranks
/// on the same nodes.
template <class T>
FARHEAP_ANYWHERE Collective<T> all_reduce(T* to, const T* from, std::size_t count, Reduce reduce) {
  return impl::reducing(FARHEAP_ALL_REDUCE, to, from, count, reduce);
}

}  // namespace farheap
