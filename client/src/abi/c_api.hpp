// What the files of the C ABI share: checks of handles and arguments, and turning exceptions into a status.
#pragma once

#include <new>

#include "client/src/abi/job_handle.hpp"

namespace farheap::client {

/// Keeps `message` for `farheap_last_error`.
farheap_status report(farheap_status status, std::string_view message) noexcept;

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

template <class Object>
Object& given(Object* pointer, const char* name) {
  if (pointer == nullptr) throw Failure(Code::invalid_argument, "the argument `", name, "` is null");
  return *pointer;
}

inline void check_layout(std::uint32_t layout) {
  if (layout == FARHEAP_LAYOUT) return;
  throw Failure(Code::incompatible, "the kernels were compiled for layout ", layout,
                " and libfarheap " FARHEAP_RELEASE " has layout ", FARHEAP_LAYOUT,
                "; rebuild them with the headers of this release");
}

inline farheap_memory checked(farheap_memory memory) {
  if (memory == FARHEAP_HOST || memory == FARHEAP_GPU) return memory;
  throw Failure(Code::invalid_argument, "the kind of memory must be FARHEAP_HOST or FARHEAP_GPU");
}

/// Clears `*pointer`. If an argument is bad it throws, once it has told the other ranks of `team`, if there
/// is one.
inline void check_allocation(Team* team, farheap_memory memory, void** pointer) {
  try {
    given(pointer, "pointer") = nullptr;
    checked(memory);
  } catch (const Failure& failure) {
    if (team != nullptr) team->refuse_allocation(failure.what());
    throw;
  }
}

/// `follows_put` leaves no room in the command for a compare-and-swap.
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

inline impl::Copy checked(const farheap_transfer* transfer, bool blocking = true) {
  const auto [to, from, bytes, rank] = given(transfer, "transfer");
  return {to, from, bytes, rank, blocking};
}

inline impl::Atomic optional_signal(farheap_counter* counter, std::uint64_t amount) {
  return counter != nullptr ? impl::counting(counter, amount) : impl::Atomic{};
}

}  // namespace farheap::client
