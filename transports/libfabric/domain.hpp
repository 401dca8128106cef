// The objects of libfabric on one NIC, and the memory that is registered with them.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "transports/libfabric/provider.hpp"

namespace farheap::libfabric {

/// The deleter of any libfabric object.
struct Close {
  template <class Object>
  void operator()(Object* object) const {
    fi_close(&object->fid);
  }
};

/// Closes its libfabric object when it is destroyed.
template <class Object>
using Owner = std::unique_ptr<Object, Close>;

/// Everything that is opened on one NIC. That includes the endpoint, since some providers bind memory to it.
struct Domain {
  /// Opens and enables all of the objects, or throws.
  explicit Domain(Provider found);

  /// Whether the provider requires this `FI_MR_` mode.
  bool needs(int mr_mode) const { return (provider.info->domain_attr->mr_mode & mr_mode) != 0; }

  Provider provider;
  Owner<fid_fabric> fabric;
  Owner<fid_domain> domain;
  Owner<fid_av> addresses;
  Owner<fid_cq> completions;
  Owner<fid_eq> events;  ///< Only EFA has this.
  Owner<fid_ep> endpoint;
  int wakeup = -1;  ///< The descriptor to sleep on, if the provider has one.

 private:
  void prepare_efa();
};

/// A libfabric memory region. It keeps its domain open.
class Registration final : public MemoryRegistration {
 public:
  /// Registers the memory, or throws. Peers can reach the memory only if `remote` is true.
  Registration(std::shared_ptr<const Domain> domain, const MemoryDesc& memory, bool remote);

  std::string_view key() const override { return {reinterpret_cast<const char*>(&key_), sizeof key_}; }
  std::uint64_t address_of(const std::byte* data) const override {
    return reinterpret_cast<std::uintptr_t>(data) - origin_;
  }
  std::string_view method() const override { return method_; }
  /// What libfabric calls take to name the memory as their local side.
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
