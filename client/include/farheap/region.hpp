/// @file
/// The C++ interface for named regions and exports. Offsets are in bytes, and counts are in elements.
/// endpoint.h has the details of each call.
#pragma once

#include <string>
#include <vector>

#include "farheap/array.hpp"
#include "farheap/operation.hpp"
#include "farheap/words.hpp"

namespace farheap {

/// One transfer between a region and local memory.
using Block = farheap_block;

/// Describes a transfer of `count` elements between `local` and the region's bytes at `offset`.
template <class T>
Block block_at(std::size_t offset, T* local, std::size_t count) {
  return {offset, const_cast<std::remove_const_t<T>*>(local), impl::bytes_of<T>(count)};
}

/// A named region or an export that this process has open. Destroying it unmaps the memory, and withdraws
/// this process's own export. A named region that has been published lives on.
class Region {
 public:
  /// Takes ownership of a handle from the C interface.
  explicit Region(farheap_region* region) : region_(region, farheap_region_close) {}

  /// Returns the region's name, which is empty if it has none.
  std::string name() const { return info().name; }
  /// Returns the text that another process can pass to `Endpoint::open_handle`.
  std::string handle() const { return info().handle; }
  /// Returns the name of the node that holds the memory.
  std::string node() const { return info().node; }
  /// Returns the size of the region.
  std::size_t bytes() const { return info().bytes; }
  /// Returns whether the region is in host or GPU memory.
  Memory memory() const { return static_cast<Memory>(info().memory); }
  /// Returns the memory, or null if it is not mapped into this process.
  template <class T = void>
  T* data() const {
    return static_cast<T*>(info().data);
  }

  /// Makes a new region visible under its name. It then lives until it is removed, or for `time_to_live` if
  /// that is not zero.
  void publish(std::chrono::nanoseconds time_to_live = {}) const {
    impl::check(farheap_region_publish(get(), impl::nanoseconds_of(time_to_live)));
  }
  /// Throws if this process has learned that the region is gone, or if a call in a kernel has failed.
  void check() const { impl::check(farheap_region_check(get())); }

  /// Copies `count` elements into the region, and then adds `signal` to an export's counter. It returns when
  /// both have taken effect.
  template <class T>
  void put(std::size_t offset, const T* from, std::size_t count, std::uint64_t signal = 0) const {
    const Block whole = block_at(offset, from, count);
    impl::check(farheap_region_put(get(), &whole, 1, signal, nullptr));
  }
  /// Copies `count` elements out of the region, and then adds `signal` to an export's counter. It returns
  /// when both have taken effect.
  template <class T>
  void get(T* to, std::size_t offset, std::size_t count, std::uint64_t signal = 0) const {
    static_assert(!std::is_const_v<T>, "a get writes to its destination");
    const Block whole = block_at(offset, to, count);
    impl::check(farheap_region_get(get(), &whole, 1, signal, nullptr));
  }
  /// Adds `amount` to an export's counter, and returns when that has taken effect.
  void signal(std::uint64_t amount = 1) const {
    impl::check(farheap_region_put(get(), nullptr, 0, amount, nullptr));
  }
  /// Applies an atomic to the word at `offset`, and returns the word's previous value.
  template <class Word>
  Word fetch(std::size_t offset, farheap_atomic op, impl::Exactly<Word> value = {},
             impl::Exactly<Word> expected = {}) const {
    const Update<Word> update(op, nullptr, value, expected);
    Word old{};
    impl::check(farheap_region_apply(get(), offset, &update, &old));
    return old;
  }

  /// Starts to copy the blocks into the region. `signal` is added to an export's counter after all of them.
  Operation put(const std::vector<Block>& blocks, std::uint64_t signal = 0) const {
    return impl::started_by(farheap_region_put, get(), blocks.data(), blocks.size(), signal);
  }
  /// Starts to copy the blocks out of the region. `signal` is added to an export's counter after all of them.
  Operation get(const std::vector<Block>& blocks, std::uint64_t signal = 0) const {
    return impl::started_by(farheap_region_get, get(), blocks.data(), blocks.size(), signal);
  }

  /// Returns the counter of this process's own export. The data of every signal that the value includes is
  /// visible.
  std::uint64_t count() const {
    std::uint64_t value = 0;
    impl::check(farheap_region_count(get(), &value));
    return value;
  }
  /// Starts an operation that ends when the counter of this process's own export is at least `at_least`.
  Operation expect(std::uint64_t at_least) const {
    return impl::started_by(farheap_region_expect, get(), at_least);
  }

  /// Returns the handle that kernels need. Pass it by value to a parameter of type `farheap::DeviceRegion`.
  farheap_device_region device() const {
    farheap_device_region device{};
    impl::check(farheap_region_device(get(), FARHEAP_LAYOUT, &device));
    return device;
  }

  /// Returns the handle for the C interface. This object still owns it.
  farheap_region* get() const noexcept { return region_.get(); }

 private:
  const farheap_region_info& info() const {
    if (!region_) throw Error(FARHEAP_INVALID_ARGUMENT, "this region has been moved from");
    return *farheap_region_describe(get());
  }

  std::unique_ptr<farheap_region, void (*)(farheap_region*)> region_;
};

}  // namespace farheap
