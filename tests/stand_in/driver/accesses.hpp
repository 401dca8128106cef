// What GPUs do to memory. Each function applies the access rules, and throws a `Refusal` if one is broken.
#pragma once

#include "farheap/impl/rma/operations.hpp"

namespace farheap::stand_in {

/// Who moves bytes. Only a copy engine reaches pageable memory, and memory of a GPU that is not its peer.
enum class Engine { copy, compute };

/// Throws unless a copy engine can reach all the bytes.
void check_copyable(int gpu, const void* address, std::size_t bytes);
/// Copies. An aligned word moves whole.
void move_bytes(Engine engine, int gpu, void* to, const void* from, std::size_t bytes);
/// Writes bytes that the caller has, as a kernel or a memory operation does.
void store_bytes(int gpu, void* to, const void* values, std::size_t bytes);
/// Writes the same value to all the bytes.
void fill_bytes(int gpu, void* to, unsigned char value, std::size_t bytes);
/// Applies a kernel's atomic, and returns the old value. A real GPU can lose an atomic on memory to which it
/// has no native atomics, so here that is a fault.
std::uint64_t apply_atomic(int gpu, void* word, const impl::Atomic& atomic);

}  // namespace farheap::stand_in
