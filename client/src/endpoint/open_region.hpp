// A region as one process uses it, which is what stands behind `farheap_region`. A named region of this node
// is reached by loads and stores. Any other region is reached through a session, which is opened again if a
// daemon's restart has ended it.
#pragma once

#include "client/src/endpoint/endpoint.hpp"

namespace farheap::client {

/// Any thread may call its functions. Those that use the region throw once it has been released or removed.
class OpenRegion {
 public:
  OpenRegion(std::shared_ptr<Endpoint> endpoint, RegionAccess found);
  OpenRegion(const OpenRegion&) = delete;
  OpenRegion& operator=(const OpenRegion&) = delete;
  ~OpenRegion() { release(); }

  /// Gives the region up, after this process's kernels have ended. The mapping stays until destruction.
  void release();

  const std::shared_ptr<Endpoint>& endpoint() const { return endpoint_; }
  const farheap_region_info& info() const { return info_; }
  /// Waits for this process's GPU work on the region, and then lets others open it.
  void publish(std::uint64_t time_to_live_ns);
  /// Throws if the region cannot be used, or if the session that kernels use has failed.
  void check();

  /// Starts to put the blocks, or to get them if `puts` is false. Nothing moves if any block is invalid. If
  /// `signal` is not 0, it is added to the export's counter after the blocks.
  std::shared_ptr<Operation> transfer(std::span<const farheap_block> blocks, bool puts, std::uint64_t signal);
  /// Applies the atomic to the word at `offset`, and returns the word's old value.
  std::uint64_t apply(std::uint64_t offset, const impl::Atomic& atomic);
  /// Returns the counter of an export that this endpoint has made.
  std::uint64_t count();
  /// Returns an operation that succeeds once that counter is at least `at_least`.
  std::shared_ptr<Operation> expect(std::uint64_t at_least);
  /// Returns the handle for kernels. It opens a new session for them if the last one has failed.
  farheap_device_region device();

 private:
  struct KernelAccess {
    KernelAccess(std::shared_ptr<Session> its_session, cuda::Ordinal gpu)
        : session(std::move(its_session)),
          gpu_context(std::make_unique<cuda::Gpu>(gpu), session->ring_file()) {}

    std::shared_ptr<Session> session;
    GpuContext gpu_context;
  };

  const wire::RegionRecord& record() const { return access_.region.record(); }
  bool is_direct() const { return access_.memory && record().kind() == wire::RegionRecord::NAMED; }
  void check_unreleased() const;
  void check_usable();
  void check_within(std::uint64_t offset, std::uint64_t bytes) const;
  farheap_counter* own_counter() const;
  std::shared_ptr<Session> session();
  void prepare_for_kernels();

  std::shared_ptr<Endpoint> endpoint_;
  RegionAccess access_;
  std::string handle_ = handle_of(record());
  farheap_region_info info_;
  std::mutex mutex_;  // guards `access_.session` and the rest
  std::atomic<bool> is_released_ = false;
  std::optional<cuda::Pin> data_pin_;
  std::optional<cuda::Pin> counter_pin_;
  std::list<KernelAccess> kernel_accesses_;  // a kernel may still use one that has failed
};

}  // namespace farheap::client
