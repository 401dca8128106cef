#include "tests/stand_in/driver/accesses.hpp"

#include <sys/mman.h>

#include <atomic>
#include <cstring>

#include "proto/host_atomics.hpp"
#include "tests/stand_in/driver/address_space.hpp"
#include "tests/stand_in/driver/devices.hpp"

namespace farheap::stand_in {
namespace {

/// Calls `use(window, done)` for each part of the bytes that is in one range.
template <class Use>
void for_each_window(Engine engine, int gpu, const void* address, std::size_t bytes, Use use) {
  const AddressSpace& space = AddressSpace::get();
  auto* start = static_cast<std::byte*>(const_cast<void*>(address));
  if (engine == Engine::copy && space.is_pageable(start))
    return use(Window{{start, bytes}, -1, false, nullptr}, std::size_t{0});
  for (std::size_t done = 0; done < bytes;) {
    Window window =
        engine == Engine::copy ? space.open_for_copy(gpu, start + done) : space.open(gpu, start + done);
    window.bytes = window.bytes.first(std::min(window.bytes.size(), bytes - done));
    use(window, done);
    done += window.bytes.size();
  }
}

template <class Word>
bool try_move_word(std::span<std::byte> to, const std::byte* from) {
  const auto addresses = reinterpret_cast<std::uintptr_t>(to.data()) | reinterpret_cast<std::uintptr_t>(from);
  if (to.size() != sizeof(Word) || addresses % sizeof(Word) != 0) return false;
  std::atomic_ref(*reinterpret_cast<Word*>(to.data())) =
      __atomic_load_n(reinterpret_cast<const Word*>(from), __ATOMIC_ACQUIRE);
  return true;
}

void write_through(Engine engine, int gpu, void* to, std::span<const std::byte> values) {
  for_each_window(engine, gpu, to, values.size(), [&](const Window& window, std::size_t done) {
    const std::byte* from = values.data() + done;
    if (window.drops_writes || try_move_word<std::uint64_t>(window.bytes, from) ||
        try_move_word<std::uint32_t>(window.bytes, from)) {
      return;
    }
    std::memmove(window.bytes.data(), from, window.bytes.size());
  });
}

}  // namespace

void check_copyable(int gpu, const void* address, std::size_t bytes) {
  for_each_window(Engine::copy, gpu, address, bytes, [](const Window&, std::size_t) {});
}

void move_bytes(Engine engine, int gpu, void* to, const void* from, std::size_t bytes) {
  for_each_window(engine, gpu, from, bytes, [&](const Window& source, std::size_t done) {
    write_through(engine, gpu, static_cast<std::byte*>(to) + done, source.bytes);
  });
}

void store_bytes(int gpu, void* to, const void* values, std::size_t bytes) {
  write_through(Engine::compute, gpu, to, {static_cast<const std::byte*>(values), bytes});
}

void fill_bytes(int gpu, void* to, unsigned char value, std::size_t bytes) {
  for_each_window(Engine::compute, gpu, to, bytes, [&](const Window& window, std::size_t) {
    if (window.drops_writes) return;
    // Whole pages of zeros then take no memory.
    const bool is_freed = value == 0 && window.memory && window.bytes.size() % getpagesize() == 0 &&
                          madvise(window.bytes.data(), window.bytes.size(), MADV_REMOVE) == 0;
    if (!is_freed) std::memset(window.bytes.data(), value, window.bytes.size());
  });
}

std::uint64_t apply_atomic(int gpu, void* word, const impl::Atomic& atomic) {
  const Window window = AddressSpace::get().open(gpu, word);
  const Link link = window.owner < 0 ? Link::pcie : Devices::get().node().link(gpu, window.owner);
  require(link == Link::own || link == Link::nvlink, kIllegalAddress);
  const auto try_update =
      atomic.width == 8 ? try_update_host_word<std::uint64_t> : try_update_host_word<std::uint32_t>;
  std::uint64_t old = 0;
  while (!try_update(window.bytes.data(), atomic.op, {atomic.operand, atomic.expected}, old)) continue;
  return old;
}

}  // namespace farheap::stand_in
