// What a rank has once it has bound a GPU: the kernels' ring and context, the library's own kernels, and a
// stream for host threads.
#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/src/gpu/arrival_counters.hpp"
#include "client/src/gpu/copy_queue.hpp"
#include "client/src/gpu/kernel_calls.hpp"
#include "client/src/gpu/mps_guard.hpp"
#include "common/cuda/copy_stream.hpp"

namespace farheap::client {

/// A struct that has been copied to GPU memory, with a host copy of its contents.
template <class Table>
struct Uploaded {
  Table copy{};
  const Table* address = nullptr;
  /// If it is set, the GPU memory is reused once it has been destroyed.
  std::shared_ptr<void> storage = {};
};

/// Any thread may use it.
class GpuContext {
 public:
  /// Makes a context without a ring, which only copies memory for host threads.
  explicit GpuContext(std::unique_ptr<cuda::Gpu> gpu) : gpu_(std::move(gpu)), stream_(*gpu_) {}
  /// Makes a context that maps the kernels' ring.
  GpuContext(std::unique_ptr<cuda::Gpu> gpu, const Descriptor& ring);
  /// Loads the library's kernels, which `launch` needs. If the driver cannot run them, all else still works.
  void load_kernels();
  /// Why the driver cannot run them. It is empty if the driver can, or the library has none.
  const std::string& kernel_problem() const { return kernel_problem_; }

  const cuda::Gpu& gpu() const { return *gpu_; }
  impl::Ring& ring() const { return *reinterpret_cast<impl::Ring*>(ring_.data()); }

  /// Uploads the kernels' context. It is a copy of `host`, with the kernels' own ring, and with its arrays in
  /// GPU memory.
  void install_context(const impl::JobContext& host);
  const Uploaded<impl::JobContext>& kernel_context() const { return kernel_context_; }
  bool is_under_mps() const { return mps_guard_ && mps_guard_->is_under_mps(); }
  /// Call it once no kernel uses the context any more.
  void drop_mps_guard() { mps_guard_.reset(); }
  /// Changes how kernels reach `rank`.
  void update_peer(int rank, const impl::Peer& peer);
  /// Whether the GPU heap of `rank`, which has memory mapped at that address, is on this GPU.
  bool is_shared_with(int rank, const void* in_its_heap);
  /// Copies a team's table to the GPU. Keep the result until the GPU has finished with the team. Its memory
  /// is then reused for another team, because freeing GPU memory would wait for kernels.
  Uploaded<impl::TeamTable> upload(const impl::TeamTable& team);
  /// Gives an uploaded table the memory that the team has got since.
  void update_memory(const impl::TeamTable* uploaded, const impl::TeamTable& team);
  /// The world's table, which is uploaded with the kernels' context.
  const Uploaded<impl::TeamTable>& world_table() const { return world_table_; }
  bool has_kernels() const { return kernels_.has_value(); }

  /// Returns GPU memory that is reused once the result has been destroyed.
  std::shared_ptr<void> take_storage(std::size_t bytes);

  /// How many blocks of `kBlockThreads` the rank's share of the GPU runs at once.
  unsigned resident_blocks() const { return 2 * multiprocessors_; }
  /// How many blocks of a launch may wait for other ranks, without keeping those ranks' kernels off the GPU.
  unsigned most_waiting_blocks() const;

  // These two return when the GPU has done them.
  void zero(void* data, std::size_t bytes);
  void copy(void* to, const void* from, std::size_t bytes, bool from_gpu) {
    copies_.copy(to, from, bytes, from_gpu);
  }

  /// For the copies that a host thread does not wait for at once.
  CopyQueue& copies() { return copies_; }

  /// Returns the counter for a `CopyCall` on `stream`, or null if there is none.
  unsigned* arrival_counter(void* stream) {
    return arrivals_ ? arrivals_->find(static_cast<cuda::Stream>(stream)) : nullptr;
  }
  /// The word that a kernel sets once it has made the kernels' ring synchronous.
  std::uint64_t* is_synchronous() const { return reinterpret_cast<std::uint64_t*>(flags_.data()); }

  /// Queues one of the library's kernels on the program's stream.
  template <class Call>
  void launch(const Call& call, const cuda::Shape& shape, void* stream) const {
    kernels().launch(call, shape, static_cast<cuda::Stream>(stream));
  }
  /// Throws if the GPU has faulted.
  void check_health() const;
  /// Throws, as cudaMalloc would fail, if this thread is capturing a graph.
  void check_not_capturing() const;

 private:
  enum class PeerGpu : std::uint8_t { unknown, same, other };

  const cuda::Kernels& kernels() const;
  void count_blocks(int ranks);
  template <class Value>
  Value* upload(std::span<const Value> values);

  std::unique_ptr<cuda::Gpu> gpu_;
  Mapping ring_;
  std::optional<cuda::Pin> ring_pin_;
  std::optional<cuda::Kernels> kernels_;
  std::string kernel_problem_;
  Mapping flags_;  // that kernels set
  std::optional<cuda::Pin> flags_pin_;
  std::optional<ArrivalCounters> arrivals_;
  Uploaded<impl::JobContext> kernel_context_;
  impl::Peer* kernel_peers_ = nullptr;
  std::vector<std::atomic<PeerGpu>> peer_gpus_;  // by rank
  std::optional<MpsGuard> mps_guard_;
  unsigned multiprocessors_ = 1;
  unsigned most_waiting_blocks_ = 1;
  std::shared_ptr<void> sharers_;  // Each rank of the job that this process has on this GPU holds it.

  std::recursive_mutex mutex_;  // for the rest
  cuda::CopyStream stream_;
  CopyQueue copies_{*gpu_, stream_, mutex_, kernels_};
  std::list<cuda::PrivateMemory> uploads_;
  std::map<std::size_t, std::vector<std::byte*>> spare_;  // those of teams that have gone, by size
  Uploaded<impl::TeamTable> world_table_;
};

}  // namespace farheap::client
