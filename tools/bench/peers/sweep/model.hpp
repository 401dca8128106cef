// What each rank's memory must hold after a shape. The model uses none of the libraries under test.
#pragma once

#include <cstring>

#include "shape.hpp"

namespace peers {

class Model {
 public:
  /// `extent` is the largest extent of any shape.
  Model(int rank, int ranks, std::size_t extent)
      : rank_(rank), data_(extent / sizeof(std::uint64_t) + ranks + 1) {
    // No byte is zero, so a byte that has not arrived differs from one that has.
    for (std::size_t i = 0; i < data_.size(); ++i) {
      const std::uint64_t product = (i + 1) * kStride;
      data_[i] = (product ^ product >> 29U) | 0x0101010101010101;
    }
    target_.reserve(extent);
  }

  /// The contents of the source buffer of `rank`, which never change.
  const char* source_of(int rank) const { return reinterpret_cast<const char*>(data_.data() + rank); }

  /// The contents of this rank's target buffer, which started as zeros, after `runs` runs of `shape`.
  const std::vector<char>& target_after(const Shape& shape, std::uint64_t runs) {
    target_.assign(shape.extent(), 0);
    for (unsigned item = 0; item < shape.count; ++item) {
      if (rank_ == 0) apply_at_leader(shape, item, runs);
      if (rank_ == shape.peer(item)) apply_at_peer(shape, item, runs);
    }
    return target_;
  }

 private:
  void apply_at_leader(const Shape& shape, unsigned item, std::uint64_t runs) {
    const std::size_t local = shape.local(item);
    if (shape.gets()) copy(local, source_of(shape.peer(item)) + shape.remote(item), shape.bytes);
    if (shape.is_round_trip()) add(shape.remote(0), runs);
    if (shape.operation == Operation::fetch_add) set(local, runs - 1);
    if (shape.operation == Operation::allocate) copy(local, source_of(0) + local, shape.bytes);
  }

  void apply_at_peer(const Shape& shape, unsigned item, std::uint64_t runs) {
    if (shape.gets() || shape.operation == Operation::allocate) return;
    if (shape.is_round_trip()) {
      add(shape.remote(0), runs);
    } else if (shape.operation == Operation::add || shape.operation == Operation::fetch_add) {
      add(shape.remote(item), runs);
    } else {
      copy(shape.remote(item), source_of(0) + shape.local(item), shape.bytes);
    }
    if (shape.operation == Operation::put_signal_set) set(shape.signal(item), runs);
    if (shape.operation == Operation::put_signal_add) add(shape.signal(item), runs);
  }

  void copy(std::size_t offset, const void* from, std::size_t bytes) {
    std::memcpy(&target_[offset], from, bytes);
  }
  void set(std::size_t offset, std::uint64_t value) { copy(offset, &value, sizeof value); }
  void add(std::size_t offset, std::uint64_t amount) {
    std::uint64_t value = 0;
    std::memcpy(&value, &target_[offset], sizeof value);
    set(offset, value + amount);
  }

  int rank_;
  std::vector<std::uint64_t> data_;
  std::vector<char> target_;
};

}  // namespace peers
