// The addresses that the driver knows in this process, and who may access each.
//
// The addresses of GPU memory are protected, so a host thread that touches one crashes as it would with a
// real GPU. They are open only while a kernel runs on a GPU that has access to them.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "tests/stand_in/driver/physical_memory.hpp"

namespace farheap::stand_in {

/// Memory at an address.
struct Range {
  enum class Kind { mapped, allocated, opened, pooled, managed, pinned };

  Kind kind;
  std::span<std::byte> addresses;
  int context_gpu;                              ///< the GPU of the context that made it
  std::shared_ptr<PhysicalMemory> memory = {};  ///< It is null for pinned memory.
  std::uint64_t access = 0;                     ///< a bit for each GPU that may access it
  std::vector<std::shared_ptr<Descriptor>> peer_connections = {};
  std::shared_ptr<Mapping> owner = {};  ///< It holds the addresses, unless they are in a reservation.

  bool is_open_to(int gpu) const { return (access >> gpu & 1U) != 0; }
};

/// Bytes as a GPU reaches them.
struct Window {
  std::span<std::byte> bytes;  ///< up to the end of their range
  int owner;                   ///< the GPU that holds them, or -1 for the host
  bool drops_writes;
  std::shared_ptr<PhysicalMemory> memory;
};

/// Any thread may use it. Its functions throw a `Refusal`.
class AddressSpace {
 public:
  static AddressSpace& get();

  std::byte* reserve(std::size_t bytes, std::size_t alignment);
  void free_reservation(void* start);
  /// Maps the memory into a reservation, with no access for any GPU.
  void map(std::span<std::byte> addresses, std::shared_ptr<PhysicalMemory> memory);
  /// Gives `gpu` access to whole mappings.
  void grant_access(std::span<std::byte> addresses, int gpu);
  /// Gives the memory new addresses, to which `gpu` has access.
  std::byte* place(Range::Kind kind, std::shared_ptr<PhysicalMemory> memory, int gpu);
  void pin(std::span<std::byte> addresses, int gpu);
  /// Removes the range that starts there, which must be of this kind.
  void remove(const void* start, Range::Kind kind);
  /// Removes what goes with a GPU's context, which is everything of it but mappings.
  void remove_context(int gpu);

  /// Returns a copy of the range that holds the address.
  std::optional<Range> find(const void* address) const;
  /// Whether the address is neither in a range nor in a reservation.
  bool is_pageable(const void* address) const;
  /// Returns what a kernel or a memory operation of `gpu` finds there. Without access, that is a fault.
  Window open(int gpu, const void* address) const;
  /// Returns what a copy finds there. A copy can use another GPU's access, or go through the host.
  Window open_for_copy(int gpu, const void* address) const;

  /// While the result lives, this process's threads can touch all that `gpu` has access to.
  std::shared_ptr<void> admit_kernel(int gpu);

 private:
  const Range* lookup(const void* address) const;
  void add(Range range);
  void protect(const Range& range) const;
  void count_kernels(int gpu, int change);

  mutable std::recursive_mutex mutex_;
  std::map<const std::byte*, Range> ranges_;
  std::map<const std::byte*, Mapping> reservations_;
  std::array<int, 64> kernels_{};  // by GPU
  std::uint64_t running_ = 0;      // a bit for each GPU that has any
};

}  // namespace farheap::stand_in
