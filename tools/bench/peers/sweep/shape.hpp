// One piece of work of the sweep, as shape.py describes and writes it.
#pragma once

#include <array>
#include <fstream>

#include "../trial.hpp"

#ifdef __CUDACC__
#define PEERS_ANYWHERE __host__ __device__
#else
#define PEERS_ANYWHERE
#endif

namespace peers {

enum class Operation {
  put,
  get,
  put_signal_set,
  put_signal_add,
  put_value,
  get_value,
  add,
  fetch_add,
  round_trip_set,
  round_trip_add,
  put_strided,
  get_strided,
  put_batch,
  get_batch,
  allocate
};
inline constexpr std::array kOperationNames{
    "put",         "get",         "put_signal_set", "put_signal_add", "put_value",
    "get_value",   "add",         "fetch_add",      "round_trip_set", "round_trip_add",
    "put_strided", "get_strided", "put_batch",      "get_batch",      "allocate"};

enum class Scope { thread, warp, block, stream, host };
inline constexpr std::array kScopeNames{"thread", "warp", "block", "stream", "host"};

/// The fields are those of `Shape` in shape.py, which explains them.
struct Shape {
  Operation operation;
  Scope scope;
  std::size_t bytes;
  unsigned count;
  unsigned per_call;
  unsigned first_peer;
  unsigned peers;
  unsigned signals;
  std::size_t pitch;
  std::size_t local_offset;
  std::size_t remote_offset;
  unsigned slots;
  unsigned step;
  bool spinning;

  PEERS_ANYWHERE int peer(unsigned item) const { return static_cast<int>(first_peer + item % peers); }
  PEERS_ANYWHERE std::size_t local(unsigned item) const { return local_offset + item * pitch; }
  PEERS_ANYWHERE std::size_t remote(unsigned item) const {
    return remote_offset + (item * step & (slots - 1)) * pitch;
  }
  PEERS_ANYWHERE std::size_t signal(unsigned item) const { return item % signals * sizeof(std::uint64_t); }
  PEERS_ANYWHERE unsigned calls() const { return (count + per_call - 1) / per_call; }

  /// The bytes of each buffer that the shape may touch, and a margin in which an overrun shows.
  std::size_t extent() const { return std::max(local(count), remote_offset + slots * pitch) + 256; }

  bool gets() const {
    return operation == Operation::get || operation == Operation::get_value ||
           operation == Operation::get_strided || operation == Operation::get_batch;
  }
  bool is_round_trip() const {
    return operation == Operation::round_trip_set || operation == Operation::round_trip_add;
  }
  /// Returns whether rank 0 is the only rank that makes calls.
  bool is_one_sided() const { return !is_round_trip() && operation != Operation::allocate; }
  bool is_made_by(int rank) const {
    return rank == 0 || operation == Operation::allocate || (is_round_trip() && rank == peer(0));
  }
};

template <class Enum, class Names>
Enum named(const Names& names, const std::string& name) {
  const auto found = std::find(names.begin(), names.end(), name);
  require(found != names.end(), "understand " + name + " in a shape");
  return static_cast<Enum>(found - names.begin());
}

/// Reads the file that is the trial's work. It has one shape on each line.
inline std::vector<Shape> read_shapes(const Trial& trial) {
  std::ifstream file(trial.first_work());
  std::vector<Shape> shapes;
  for (std::string operation, scope; file >> operation >> scope;) {
    Shape shape{named<Operation>(kOperationNames, operation), named<Scope>(kScopeNames, scope)};
    file >> shape.bytes >> shape.count >> shape.per_call >> shape.first_peer >> shape.peers >>
        shape.signals >> shape.pitch >> shape.local_offset >> shape.remote_offset >> shape.slots >>
        shape.step >> shape.spinning;
    require(!file.fail(), "read a shape in " + trial.first_work());
    shapes.push_back(shape);
  }
  require(!shapes.empty(), "find a shape in " + trial.first_work());
  return shapes;
}

}  // namespace peers
