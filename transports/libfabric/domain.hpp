// The objects of libfabric on one NIC, and the memory that is registered with them.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "transports/libfabric/provider.hpp"

namespace farheap::libfabric {

struct Close {
  template <class Object>
  void operator()(Object* object) const {
    fi_close(&object->fid);
  }
};

template <class Object>
using Owner = std::unique_ptr<Object, Close>;

/// It includes the endpoint, since some providers bind memory to that.
struct Domain {
  explicit Domain(Provider found);

  bool needs(int mr_mode) const { return (provider.info->domain_attr->mr_mode & mr_mode) != 0; }

  Provider provider;
  Owner<fid_fabric> fabric;
  Owner<fid_domain> domain;
  Owner<fid_av> addresses;
  Owner<fid_cq> completions;
  Owner<fid_eq> events;  ///< on EFA only
  Owner<fid_ep> endpoint;
  int wakeup = -1;  ///< if the provider has a descriptor to sleep on

 private:
  void prepare_efa();
};

class Registration final : public MemoryRegistration {
 public:
  /// Peers can reach it only if it is `remote`.
  Registration(std::shared_ptr<const Domain> domain, const MemoryDesc& memory, bool remote);

  std::string_view key() const override { return {reinterpret_cast<const char*>(&key_), sizeof key_}; }
  std::uint64_t address_of(const std::byte* data) const override {
    return reinterpret_cast<std::uintptr_t>(data) - origin_;
  }
  std::string_view method() const override { return method_; }
  void* descriptor() const { return fi_mr_desc(region_.get()); }

 private:
  int try_register(const MemoryDesc& memory, std::uint64_t access, bool as_dma_buf);

  std::shared_ptr<const Domain> domain_;
  Owner<fid_mr> region_;
  std::uint64_t key_ = 0;
  std::uintptr_t origin_;  // the address that peers call 0
  std::string_view method_;
};

}  // namespace farheap::libfabric
