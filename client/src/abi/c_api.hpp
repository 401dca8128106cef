// What the files of the C ABI share: checks of handles and arguments, and turning exceptions into a status.
#pragma once

#include <new>

#include "client/src/abi/job_handle.hpp"

namespace farheap::client {

/// Stores `message` for `farheap_last_error`, and returns `status`.
farheap_status report(farheap_status status, std::string_view message) noexcept;

/// Runs `call`, and turns any exception into a status and a message.
template <class Call>
farheap_status guarded(Call call) noexcept {
  try {
    call();
    return FARHEAP_OK;
  } catch (const Failure& failure) {
    return report(static_cast<farheap_status>(failure.code()), failure.what());
  } catch (const std::bad_alloc&) {
    return report(FARHEAP_EXHAUSTED, "this process is out of memory");
  } catch (const std::exception& unexpected) {
    return report(FARHEAP_INTERNAL, unexpected.what());
  }
}

/// Returns `*pointer`, or throws an error that names the argument if it is null.
template <class Object>
Object& given(Object* pointer, const char* name) {
  if (pointer == nullptr) throw Failure(Code::invalid_argument, "the argument `", name, "` is null");
  return *pointer;
}

/// Throws unless the caller's kernels were compiled for the library's layout.
inline void check_layout(std::uint32_t layout) {
  if (layout == FARHEAP_LAYOUT) return;
  throw Failure(Code::incompatible, "the kernels were compiled for layout ", layout,
                " and libfarheap " FARHEAP_RELEASE " has layout ", FARHEAP_LAYOUT,
                "; rebuild them with the headers of this release");
}

/// Throws unless `memory` is one of its enumerators.
inline farheap_memory checked(farheap_memory memory) {
  if (memory == FARHEAP_HOST || memory == FARHEAP_GPU) return memory;
  throw Failure(Code::invalid_argument, "the kind of memory must be FARHEAP_HOST or FARHEAP_GPU");
}

/// Checks the arguments of an allocation, and clears `*pointer`. If an argument is invalid, it tells the
/// other ranks of `team`, unless that is null, and then throws.
inline void check_allocation(Team* team, farheap_memory memory, void** pointer) {
  try {
    given(pointer, "pointer") = nullptr;
    checked(memory);
  } catch (const Failure& failure) {
    if (team != nullptr) team->refuse_allocation(failure.what());
    throw;
  }
}

/// Checks an atomic, and converts it. If it `follows_put`, it cannot be a compare-and-swap, because the
/// command has no room for the expected value.
inline impl::Atomic checked(const farheap_update* update, bool follows_put) {
  const farheap_update& wanted = given(update, "update");
  const bool is_bitwise = wanted.op >= FARHEAP_ATOMIC_AND && wanted.op <= FARHEAP_ATOMIC_XOR;
  if (wanted.op < FARHEAP_ATOMIC_SET || wanted.op > FARHEAP_ATOMIC_COMPARE_SWAP ||
      wanted.type < FARHEAP_INT32 || wanted.type > FARHEAP_DOUBLE ||
      (is_bitwise && !impl::is_integer(wanted.type))) {
    throw Failure(Code::invalid_argument, "there is no atomic ", wanted.op, " on type ", wanted.type,
                  "; atomics are on 32 or 64 bits, and the bitwise ones on integers");
  }
  if (follows_put && wanted.op == FARHEAP_ATOMIC_COMPARE_SWAP) {
    throw Failure(Code::invalid_argument,
                  "a compare-and-swap cannot be a put's signal; put, fence, and then apply it");
  }
  return impl::atomic_for(wanted);
}

/// Converts a transfer, and throws if it is null.
inline impl::Copy checked(const farheap_transfer* transfer, bool blocking = true) {
  const auto [to, from, bytes, rank] = given(transfer, "transfer");
  return {to, from, bytes, rank, blocking};
}

/// Returns the signal for a put, which does nothing if `counter` is null.
inline impl::Atomic optional_signal(farheap_counter* counter, std::uint64_t amount) {
  return counter != nullptr ? impl::counting(counter, amount) : impl::Atomic{};
}

}  // namespace farheap::client
