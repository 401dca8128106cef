// Checks the arguments of host calls and stream operations against the job's ranks and heaps.
#pragma once

#include <cstdint>
#include <functional>

#include "client/src/job/job_state.hpp"

namespace farheap::client {

/// Returns the transfer with this index in a batch.
using TransferAt = std::function<farheap_transfer(std::uint64_t)>;

/// Each check throws `Code::invalid_argument` if it fails. A `role`, such as "the source", names the argument
/// in the message. The checks of a put are inline, because a put takes only tens of nanoseconds.
class ArgumentChecks {
 public:
  explicit ArgumentChecks(JobState& state) : state_(state) {}

  /// Checks that `rank` is in the job.
  void check_rank(int rank) const {
    if (rank < 0 || rank >= state_.size()) throw_bad_rank(rank);
  }

  /// Checks that this rank's heaps have memory behind all the bytes, and returns their address.
  impl::Address check_mapped(const void* pointer, std::uint64_t bytes, const char* role) const {
    const impl::Address address = impl::locate(state_.context(), pointer, bytes);
    if (!state_.heaps().holds(address, bytes, state_.rank())) throw_unmapped(pointer, bytes, role);
    return address;
  }

  /// Like `check_mapped`. In the checking mode, the bytes must also be within one live allocation.
  impl::Address check_symmetric(const void* pointer, std::uint64_t bytes, const char* role) const {
    if (state_.heaps().live() != nullptr) check_live(pointer, bytes, role, state_.rank());
    return check_mapped(pointer, bytes, role);
  }

  /// Like `check_symmetric`, for the same address on `rank`.
  impl::Address check_remote(const void* pointer, std::uint64_t bytes, const char* role, int rank) const {
    if (state_.heaps().live() != nullptr) check_live(pointer, bytes, role, rank);
    const impl::Address address = check_mapped(pointer, bytes, role);
    check_held_by(address, bytes, rank);
    return address;
  }

  /// Checks that `rank` has memory at `address`. Only a rank on this node can be checked.
  void check_held_by(impl::Address address, std::uint64_t bytes, int rank) const {
    if (impl::is_on_node(state_.context(), rank) && !state_.heaps().holds(address, bytes, rank))
      throw_outside_team(rank);
  }

  /// Checks the rank and the remote side of `copy`, which is `remote` unless the memory is registered.
  void check_copy(const impl::Copy& copy, const void* remote, const char* role) const {
    check_rank(copy.rank);
    if (copy.bytes == 0) return;
    if (copy.registered == nullptr) {
      check_remote(remote, copy.bytes, role, copy.rank);
    } else if (!is_within_registration(copy)) {
      throw_outside_registration(copy);
    }
  }

  /// Checks the local side of a transfer, and returns whether it is GPU memory. If it is, the rank binds a
  /// GPU unless it has one.
  bool check_local_buffer(const void* local, std::uint64_t bytes) const {
    if (bytes == 0) return false;
    if (local == nullptr) throw_null_buffer(bytes);
    if (impl::locate(state_.context(), local, 1).region != impl::Region::none)
      return check_symmetric(local, bytes, "the local buffer").region == impl::Region::gpu_heap;
    const bool on_gpu = cuda::is_device_memory(local);
    if (on_gpu) state_.gpu();
    return on_gpu;
  }

  /// Whether the rank's kernels can address the memory. The rank must have a GPU.
  bool is_reachable(const void* local) const;
  /// Checks that they can. A kernel that touched memory beyond its reach would take the whole context down.
  void check_reachable(const void* local, const char* role) const;

  /// Checks that the atomic's word or counter is aligned, and that `rank` has it.
  void check_atomic(const impl::Atomic& atomic, int rank) const {
    check_rank(rank);
    const char* role = atomic.op == impl::Operator::count ? "the counter" : "the word";
    const impl::Address word = check_remote(atomic.word, impl::bytes_of_word(atomic), role, rank);
    if (word.offset % atomic.width != 0) throw_misaligned(atomic, role);
  }

  /// Checks one of this rank's own counters.
  void check_counter(const farheap_counter* counter) const {
    check_atomic(impl::counting(const_cast<farheap_counter*>(counter), 0), state_.rank());
  }

  /// Checks both sides of each transfer in a batch.
  void check_each(std::uint64_t count, bool puts, const TransferAt& at) const;
  /// Checks both sides of each row. That takes constant time if the rows of each side are in one allocation.
  void check_rows(const farheap_strided& rows, bool puts) const;
  /// Checks the watch's enumerators, and that its words are aligned and in an allocation.
  void check_watch(const farheap_watch& watch) const;
  /// Checks that the request is not ahead of the operations that have been started.
  void check_request(impl::Ticket request) const;

 private:
  bool is_registered_in_job(const farheap_remote& memory) const {
    return memory.job == state_.context().job_tag &&
           memory.region > static_cast<std::uint32_t>(impl::Region::gpu_heap);
  }
  bool is_within_registration(const impl::Copy& copy) const {
    return is_registered_in_job(*copy.registered) &&
           impl::locate_remote(state_.context(), copy, nullptr).region != impl::Region::none;
  }
  bool is_like_first_row(const farheap_strided& rows, const void* first, std::ptrdiff_t stride,
                         int rank) const;
  /// Only the checking mode calls this.
  void check_live(const void* pointer, std::uint64_t bytes, const char* role, int rank) const;

  [[noreturn]] void throw_bad_rank(int rank) const;
  [[noreturn]] void throw_outside_registration(const impl::Copy& copy) const;
  [[noreturn]] static void throw_unmapped(const void* pointer, std::uint64_t bytes, const char* role);
  [[noreturn]] static void throw_outside_team(int rank);
  [[noreturn]] static void throw_null_buffer(std::uint64_t bytes);
  [[noreturn]] static void throw_misaligned(const impl::Atomic& atomic, const char* role);

  JobState& state_;
};

}  // namespace farheap::client
