/// @file
/// Describes collectives. The same descriptions work on the host, on a stream and in a kernel:
///
///     const auto sum = farheap::all_reduce(total, part, count, farheap::Reduce::sum);
///     team.run(sum);
///     team.run(sum, stream);
///     device_team.run(farheap::block, sum);
///
/// `from` and `to` can be any memory that the caller can address, and ranks may differ in where theirs are.
/// They must not overlap, except where a description says that it can work in place. All ranks must use the
/// same element type.
///
/// When the call ends on a rank, that rank's `to` is filled and its `from` can be reused. docs/collectives.md
/// has the rules and the algorithms.
#pragma once

#include "farheap/types.hpp"

namespace farheap {

/// The operator of a reduction. Complex numbers support only the sum and the average. A minimum or maximum is
/// NaN if any operand is NaN, and treats -0 as less than +0.
enum class Reduce {
  sum,      ///< The sum. For bools it is the logical OR.
  product,  ///< The product.
  min,      ///< The minimum.
  max,      ///< The maximum.
  bit_and,  ///< Bitwise AND, for integers and bools.
  bit_or,   ///< Bitwise OR, for integers and bools.
  bit_xor,  ///< Bitwise XOR, for integers and bools.
  average   ///< The sum divided by the number of ranks. For integers it is rounded towards zero.
};

/// The operator of a reduction, with the factor of a premultiplied sum. A `Reduce` converts to it.
struct ReduceWith {
  /// Makes an operator that has no factor.
  FARHEAP_ANYWHERE ReduceWith(Reduce plain) : reduce(static_cast<farheap_reduce>(plain)) {}

  farheap_reduce reduce;  ///< The operator.
  double factor = 0;      ///< The factor, if the operator has one.
};

/// Returns the operator that multiplies this rank's elements by `factor`, rounds the products, and sums those
/// of all ranks. Each rank has its own factor.
FARHEAP_ANYWHERE ReduceWith premultiplied_sum(double factor) {
  ReduceWith sum = Reduce::sum;
  sum.reduce = FARHEAP_PREMULTIPLIED_SUM;
  sum.factor = factor;
  return sum;
}

/// Describes one collective call. `T` is the element type of a reduction, and `void` for any other pattern.
template <class T = void>
struct Collective : farheap_collective {};

namespace impl {

/// Describes a collective that moves elements without computing.
template <class T>
FARHEAP_ANYWHERE Collective<> moving(farheap_pattern pattern, T* to, const T* from, std::size_t count,
                                     int root = 0) {
  return {{pattern, element_type_of<T>(), FARHEAP_SUM, root, to, from, count, bytes_of<T>(1), nullptr,
           nullptr, 0}};
}

/// Describes a collective that reduces elements.
template <class T>
FARHEAP_ANYWHERE Collective<T> reducing(farheap_pattern pattern, T* to, const T* from, std::size_t count,
                                        ReduceWith op, int root = 0) {
  static_assert(element_type_of<T>() != FARHEAP_OTHER_TYPE, "farheap cannot compute with this type");
  return {{pattern, element_type_of<T>(), op.reduce, root, to, from, count, sizeof(T), nullptr, nullptr,
           op.factor}};
}

/// Describes a collective whose blocks have any lengths.
template <class T>
FARHEAP_ANYWHERE Collective<> uneven(farheap_pattern pattern, T* to, std::size_t capacity,
                                     std::size_t* received_counts, const T* from,
                                     const std::size_t* sent_counts) {
  Collective<> collective = moving(pattern, to, from, capacity);
  collective.sent_counts = sent_counts;
  collective.received_counts = received_counts;
  return collective;
}

}  // namespace impl

/// Describes a wait for every rank of the team. It does not complete earlier operations.
FARHEAP_ANYWHERE Collective<> sync() { return impl::moving<char>(FARHEAP_SYNC, nullptr, nullptr, 0); }
/// Describes a quiet followed by a wait for every rank of the team.
FARHEAP_ANYWHERE Collective<> barrier() { return impl::moving<char>(FARHEAP_BARRIER, nullptr, nullptr, 0); }

/// Describes a broadcast: every rank, including the root, gets the root's `count` elements. `to` can be
/// `from`.
template <class T>
FARHEAP_ANYWHERE Collective<> broadcast(T* to, const T* from, std::size_t count, int root) {
  return impl::moving(FARHEAP_BROADCAST, to, from, count, root);
}

/// Describes an all-gather: every rank gets `count` elements from each rank, in rank order. It can work in
/// place, with each rank's `from` as its own block of `to`.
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
  return impl::uneven(FARHEAP_ALL_TO_ALL_UNEVEN, to, capacity, received_counts, from, sent_counts);
}

/// Describes an all-gather in which each rank has any number of elements, which `*count` gives. The blocks
/// lie one after another in `to`. `capacity` and `received_counts` are as in an uneven all-to-all.
template <class T>
FARHEAP_ANYWHERE Collective<> all_gather(T* to, std::size_t capacity, std::size_t* received_counts,
                                         const T* from, const std::size_t* count) {
  return impl::uneven(FARHEAP_ALL_GATHER_UNEVEN, to, capacity, received_counts, from, count);
}

/// Describes a gather: the root gets `count` elements from each rank, in rank order. Only the root needs a
/// `to`, and its `from` can be its own block of that.
template <class T>
FARHEAP_ANYWHERE Collective<> gather(impl::Exactly<T>* to, const T* from, std::size_t count, int root) {
  return impl::moving(FARHEAP_GATHER, to, from, count, root);
}

/// Describes a scatter: rank `i` gets block `i` of the root, which has `count` elements. Only the root needs
/// a `from`, and its `to` can be its own block of that.
template <class T>
FARHEAP_ANYWHERE Collective<> scatter(T* to, const impl::Exactly<T>* from, std::size_t count, int root) {
  return impl::moving(FARHEAP_SCATTER, to, from, count, root);
}

/// Describes a reduce-scatter: rank `i` gets the reduction of block `i` of all ranks. Each block has `count`
/// elements. A rank's `to` can be its own block of `from`.
template <class T>
FARHEAP_ANYWHERE Collective<T> reduce_scatter(T* to, const T* from, std::size_t count, ReduceWith op) {
  return impl::reducing(FARHEAP_REDUCE_SCATTER, to, from, count, op);
}

/// Describes an all-reduce. Every rank gets the same bits, and so does every run that places the same ranks
/// on the same nodes. `to` can be `from`.
template <class T>
FARHEAP_ANYWHERE Collective<T> all_reduce(T* to, const T* from, std::size_t count, ReduceWith op) {
  return impl::reducing(FARHEAP_ALL_REDUCE, to, from, count, op);
}

/// Describes a reduction whose result only the root gets. Only the root needs a `to`, which can be its
/// `from`.
template <class T>
FARHEAP_ANYWHERE Collective<T> reduce_to(impl::Exactly<T>* to, const T* from, std::size_t count,
                                         ReduceWith op, int root) {
  return impl::reducing(FARHEAP_REDUCE, to, from, count, op, root);
}

/// Describes a send to the team's rank `rank`, which matches that rank's next receive from this one. It ends
/// only once that receive has started. A kernel cannot send.
template <class T>
FARHEAP_ANYWHERE Collective<> send_to(const T* from, std::size_t count, int rank) {
  return impl::moving<T>(FARHEAP_SEND, nullptr, from, count, rank);
}

/// Describes a receive from the team's rank `rank`, whose send must have the same count and type.
template <class T>
FARHEAP_ANYWHERE Collective<> receive_from(T* to, std::size_t count, int rank) {
  return impl::moving<T>(FARHEAP_RECEIVE, to, nullptr, count, rank);
}

}  // namespace farheap
