// A region as one process uses it: what stands behind `farheap_region`. A named region of this node is
// reached by loads and stores. Anything else goes through a tie, which is made again if a restart has ended
// it.
#pragma once

#include "client/src/endpoint/endpoint.hpp"

namespace farheap::client {

class OpenRegion {
 public:
  OpenRegion(std::shared_ptr<Endpoint> endpoint, RegionAccess found);
  OpenRegion(const OpenRegion&) = delete;
  OpenRegion& operator=(const OpenRegion&) = delete;
  ~OpenRegion() { release(); }

  void release();

  const std::shared_ptr<Endpoint>& endpoint() const { return endpoint_; }
  const farheap_region_info& info() const { return info_; }
  void publish(std::uint64_t time_to_live_ns);
  /// Also throws if the kernels' tie has failed.
  void check();

  std::shared_ptr<Operation> transfer(std::span<const farheap_block> blocks, bool puts, std::uint64_t signal);
  std::uint64_t apply(std::uint64_t offset, const impl::Atomic& atomic);
  std::uint64_t count();
  std::shared_ptr<Operation> expect(std::uint64_t at_least);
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
  std::mutex mutex_;  // for `access_.session` and the rest
  std::atomic<bool> is_released_ = false;
  std::optional<cuda::Pin> data_pin_;
  std::optional<cuda::Pin> counter_pin_;
  std::list<KernelAccess> kernel_accesses_;  // a kernel may still hold one that has failed
};

}  // namespace farheap::client
