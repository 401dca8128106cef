// Turns a shape into calls of a `Caller`, which is one scope of one library's interface.
//
// A caller has only the methods that the operations in its `kOffers` need. Its transfers may be non-blocking,
// because a quiet follows each run.
#pragma once

#include <memory>
#include <utility>

#include "shape.hpp"

namespace peers {

using Word = std::uint64_t;

/// A set of operations.
using Offers = unsigned;

template <class... Operations>
constexpr Offers offers(Operations... operations) {
  return ((1U << static_cast<unsigned>(operations)) | ...);
}

inline constexpr Offers kCopies = offers(Operation::put, Operation::get);
inline constexpr Offers kSignals = offers(Operation::put_signal_set, Operation::put_signal_add);
inline constexpr Offers kWords =
    offers(Operation::put_value, Operation::get_value, Operation::add, Operation::fetch_add);
inline constexpr Offers kRoundTrips = offers(Operation::round_trip_set, Operation::round_trip_add);
inline constexpr Offers kStrided = offers(Operation::put_strided, Operation::get_strided);
inline constexpr Offers kBatches = offers(Operation::put_batch, Operation::get_batch);
inline constexpr Offers kAllocation = offers(Operation::allocate);

/// One put or get.
struct Copy {
  char* to;
  const char* from;
  std::size_t bytes;
  int rank;
};

/// An update of a signal word, which either adds `value` or stores it.
struct Signal {
  Word* word;
  Word value;
  bool adds;
};

/// One rank's part in one run of a shape.
struct Work {
  Shape shape;
  char* target;
  const char* source;
  int rank;
  Word run;  // from 1

  PEERS_ANYWHERE Word* word(std::size_t offset) const { return reinterpret_cast<Word*>(target + offset); }
  PEERS_ANYWHERE Copy put(unsigned item) const {
    return {target + shape.remote(item), source + shape.local(item), shape.bytes, shape.peer(item)};
  }
  PEERS_ANYWHERE Copy get(unsigned item) const {
    return {target + shape.local(item), source + shape.remote(item), shape.bytes, shape.peer(item)};
  }
};

// These templates serve callers on the host and callers in kernels.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <Operation kOperation, class Caller>
PEERS_ANYWHERE void make_item(const Caller& caller, const Work& work, unsigned item) {
  const Shape& shape = work.shape;
  if constexpr (kOperation == Operation::put) {
    caller.put(work.put(item));
  } else if constexpr (kOperation == Operation::get) {
    caller.get(work.get(item));
  } else if constexpr (kOperation == Operation::put_signal_set) {
    caller.put_signal(work.put(item), Signal{work.word(shape.signal(item)), work.run, false});
  } else if constexpr (kOperation == Operation::put_signal_add) {
    caller.put_signal(work.put(item), Signal{work.word(shape.signal(item)), 1, true});
  } else if constexpr (kOperation == Operation::put_value) {
    const Copy copy = work.put(item);
    caller.put_value(reinterpret_cast<Word*>(copy.to), *reinterpret_cast<const Word*>(copy.from), copy.rank);
  } else if constexpr (kOperation == Operation::get_value) {
    const Copy copy = work.get(item);
    *reinterpret_cast<Word*>(copy.to) = caller.get_value(reinterpret_cast<const Word*>(copy.from), copy.rank);
  } else if constexpr (kOperation == Operation::add) {
    caller.add(work.word(shape.remote(item)), shape.peer(item));
  } else if constexpr (kOperation == Operation::fetch_add) {
    *work.word(shape.local(item)) = caller.fetch_add(work.word(shape.remote(item)), shape.peer(item));
  } else {
    constexpr bool kAdds = kOperation == Operation::round_trip_add;
    const Word total = (work.run - 1) * shape.count + item + 1;
    const Signal signal{work.word(shape.remote(0)), kAdds ? 1 : total, kAdds};
    if (work.rank == 0) caller.signal(signal, shape.peer(0));
    caller.wait(signal.word, total);
    if (work.rank != 0) caller.signal(signal, 0);
  }
}

/// Handles the `per_call` items of call number `call`.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <Operation kOperation, class Caller>
PEERS_ANYWHERE void make_call(const Caller& caller, const Work& work, unsigned call) {
  const Shape& shape = work.shape;
  const unsigned first = call * shape.per_call;
  const unsigned count = shape.count - first < shape.per_call ? shape.count - first : shape.per_call;
  if constexpr (kOperation == Operation::put_strided) {
    caller.put_strided(work.put(first), count, shape.step * shape.pitch, shape.pitch);
  } else if constexpr (kOperation == Operation::get_strided) {
    caller.get_strided(work.get(first), count, shape.pitch, shape.step * shape.pitch);
  } else if constexpr (kOperation == Operation::put_batch) {
    caller.put_batch(first, count);
  } else if constexpr (kOperation == Operation::get_batch) {
    caller.get_batch(first, count);
  } else {
    for (unsigned item = first; item < first + count; ++item) make_item<kOperation>(caller, work, item);
  }
}

/// Allocates and frees. The first run, whose time does not count, also sends data there and back.
template <class Caller>
void allocate_once(const Caller& caller, const Work& work) {
  const Shape& shape = work.shape;
  const std::shared_ptr<char> memory = caller.allocate(shape.bytes);
  require(memory != nullptr, "allocate");
  if (work.run != 1 || work.rank != 0) return;
  caller.put({memory.get(), work.source + shape.local(0), shape.bytes, shape.peer(0)});
  caller.quiet();
  caller.get({work.target + shape.local(0), memory.get(), shape.bytes, shape.peer(0)});
  caller.quiet();
}

/// Calls `visit` with `operation` as a `std::integral_constant`. Only the operations that `Caller` offers are
/// compiled.
template <class Caller, std::size_t kIndex = 0, class Visit>
void with_operation(Operation operation, Visit visit) {
  if constexpr (kIndex == kOperationNames.size()) {
    require(false, std::string("make a ") + kOperationNames[static_cast<int>(operation)] + " in this scope");
  } else {
    constexpr auto kOperation = static_cast<Operation>(kIndex);
    if constexpr ((Caller::kOffers & offers(kOperation)) != 0) {
      if (operation == kOperation) return visit(std::integral_constant<Operation, kOperation>());
    }
    with_operation<Caller, kIndex + 1>(operation, visit);
  }
}

/// Makes all the calls of one run on this thread, and then a quiet.
template <class Caller>
void make_calls(const Caller& caller, const Work& work) {
  with_operation<Caller>(work.shape.operation, [&](auto operation) {
    constexpr Operation kOperation = decltype(operation)::value;
    if constexpr (kOperation == Operation::allocate) {
      allocate_once(caller, work);
    } else {
      for (unsigned call = 0; call < work.shape.calls(); ++call) make_call<kOperation>(caller, work, call);
      caller.quiet();
    }
  });
}

}  // namespace peers
