#include "tests/stand_in/driver/address_space.hpp"

#include <sys/mman.h>

#include "common/units.hpp"
#include "tests/stand_in/driver/devices.hpp"
#include "tests/stand_in/driver/peer_connection.hpp"

namespace farheap::stand_in {
namespace {

constexpr std::uint64_t kEveryGpu = ~std::uint64_t{0};

/// Returns the last entry that starts at the address or below it.
template <class Entries>
auto* entry_below(Entries& entries, const void* address) {
  const auto after = entries.upper_bound(static_cast<const std::byte*>(address));
  return after == entries.begin() ? nullptr : &std::prev(after)->second;
}

bool covers(std::span<const std::byte> range, const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(range.data()) <
         range.size();
}

Window window_into(const Range& range, int gpu, const void* address) {
  const std::size_t offset = static_cast<const std::byte*>(address) - range.addresses.data();
  if (!range.memory) return {range.addresses.subspan(offset), -1, false, nullptr};
  const int owner = range.memory->gpu;
  const bool drops =
      range.kind != Range::Kind::managed && Devices::get().node().link(gpu, owner) == Link::drops_writes;
  return {
      {range.memory->contents.data() + offset, range.addresses.size() - offset}, owner, drops, range.memory};
}

}  // namespace

AddressSpace& AddressSpace::get() {
  static auto* const space = new AddressSpace;
  return *space;
}

std::byte* AddressSpace::reserve(std::size_t bytes, std::size_t alignment) {
  Mapping addresses = Mapping::reserve(bytes, std::max<std::size_t>(alignment, 2 * kMiB));
  std::byte* start = addresses.data();
  const std::scoped_lock lock(mutex_);
  reservations_[start] = std::move(addresses);
  return start;
}

void AddressSpace::free_reservation(void* start) {
  const std::scoped_lock lock(mutex_);
  const auto found = reservations_.find(static_cast<std::byte*>(start));
  require(found != reservations_.end());
  const auto next = ranges_.lower_bound(found->first);
  require(next == ranges_.end() || !covers({found->first, found->second.size()}, next->first));
  reservations_.erase(found);
}

void AddressSpace::add(Range range) {
  const std::scoped_lock lock(mutex_);
  const Range* last = entry_below(ranges_, &range.addresses.back());
  require(last == nullptr || &last->addresses.back() < range.addresses.data(),
          range.kind == Range::Kind::pinned ? kAlreadyPinned : cuda::kInvalidValue);
  if (range.memory) {
    require(mmap(range.addresses.data(), range.addresses.size(), PROT_NONE, MAP_SHARED | MAP_FIXED,
                 range.memory->file.get(), 0) != MAP_FAILED,
            cuda::kOutOfMemory);
    protect(range);
  }
  const std::byte* start = range.addresses.data();
  ranges_.emplace(start, std::move(range));
}

void AddressSpace::map(std::span<std::byte> addresses, std::shared_ptr<PhysicalMemory> memory) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t granularity = Devices::get().node().granularity;
  require(reinterpret_cast<std::uintptr_t>(addresses.data()) % granularity == 0 &&
          addresses.size() % granularity == 0);
  require(addresses.size() == memory->contents.size(), kNotSupported);
  const Mapping* reservation = entry_below(reservations_, addresses.data());
  require(reservation != nullptr && covers({reservation->data(), reservation->size()}, &addresses.back()));
  add({Range::Kind::mapped, addresses, -1, std::move(memory)});
}

void AddressSpace::grant_access(std::span<std::byte> addresses, int gpu) {
  const std::scoped_lock lock(mutex_);
  const Node& node = Devices::get().node();
  while (!addresses.empty()) {
    const auto found = ranges_.find(addresses.data());
    require(found != ranges_.end() && found->second.addresses.size() <= addresses.size());
    Range& range = found->second;
    const int owner = range.memory->gpu;
    require(node.link(gpu, owner) != Link::none, kInvalidDevice);
    if (gpu != owner)
      range.peer_connections.push_back(std::make_shared<Descriptor>(connect_peers(node, gpu, owner)));
    range.access |= std::uint64_t{1} << gpu;
    protect(range);
    addresses = addresses.subspan(range.addresses.size());
  }
}

std::byte* AddressSpace::place(Range::Kind kind, std::shared_ptr<PhysicalMemory> memory, int gpu) {
  const std::size_t bytes = memory->contents.size();
  // The gap after it keeps a copy that runs past its end from finding another allocation.
  const auto owner =
      std::make_shared<Mapping>(Mapping::reserve(round_up(bytes, 4 * kKiB) + 4 * kKiB, 64 * kKiB));
  add({.kind = kind,
       .addresses = {owner->data(), bytes},
       .context_gpu = gpu,
       .memory = std::move(memory),
       .access = kind == Range::Kind::managed ? kEveryGpu : std::uint64_t{1} << gpu,
       .owner = owner});
  return owner->data();
}

void AddressSpace::pin(std::span<std::byte> addresses, int gpu) {
  require(!addresses.empty());
  add({.kind = Range::Kind::pinned, .addresses = addresses, .context_gpu = gpu, .access = kEveryGpu});
}

void AddressSpace::remove(const void* start, Range::Kind kind) {
  const std::scoped_lock lock(mutex_);
  const auto found = ranges_.find(static_cast<const std::byte*>(start));
  require(found != ranges_.end() && found->second.kind == kind,
          kind == Range::Kind::pinned ? kNotPinned : cuda::kInvalidValue);
  if (kind == Range::Kind::mapped) {
    Mapping& reservation = *entry_below(reservations_, start);
    reservation.vacate(found->first - reservation.data(), found->second.addresses.size());
  }
  ranges_.erase(found);
}

void AddressSpace::remove_context(int gpu) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(ranges_, [&](const auto& entry) { return entry.second.context_gpu == gpu; });
}

const Range* AddressSpace::lookup(const void* address) const {
  const Range* range = entry_below(ranges_, address);
  return range != nullptr && covers(range->addresses, address) ? range : nullptr;
}

std::optional<Range> AddressSpace::find(const void* address) const {
  const std::scoped_lock lock(mutex_);
  const Range* range = lookup(address);
  return range != nullptr ? std::optional(*range) : std::nullopt;
}

bool AddressSpace::is_pageable(const void* address) const {
  const std::scoped_lock lock(mutex_);
  const Mapping* reservation = entry_below(reservations_, address);
  return lookup(address) == nullptr &&
         (reservation == nullptr || !covers({reservation->data(), reservation->size()}, address));
}

Window AddressSpace::open(int gpu, const void* address) const {
  const std::scoped_lock lock(mutex_);
  const Range* range = lookup(address);
  require(range != nullptr && range->is_open_to(gpu), kIllegalAddress);
  return window_into(*range, gpu, address);
}

Window AddressSpace::open_for_copy(int gpu, const void* address) const {
  const std::scoped_lock lock(mutex_);
  const Range* range = lookup(address);
  require(range != nullptr && range->access != 0);
  return window_into(*range, range->is_open_to(gpu) ? gpu : std::countr_zero(range->access), address);
}

void AddressSpace::protect(const Range& range) const {
  if (!range.memory) return;
  const bool is_open = range.kind == Range::Kind::managed || (range.access & running_) != 0;
  mprotect(range.addresses.data(), range.addresses.size(), is_open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

void AddressSpace::count_kernels(int gpu, int change) {
  const std::scoped_lock lock(mutex_);
  const bool was_running = kernels_.at(gpu) > 0;
  kernels_[gpu] += change;
  if (was_running == (kernels_[gpu] > 0)) return;
  running_ ^= std::uint64_t{1} << gpu;
  for (const auto& [start, range] : ranges_) protect(range);
}

std::shared_ptr<void> AddressSpace::admit_kernel(int gpu) {
  count_kernels(gpu, 1);
  return {this, [this, gpu](void*) { count_kernels(gpu, -1); }};
}

}  // namespace farheap::stand_in
