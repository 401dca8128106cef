// UCX as loaded at run time, and a context of it on one NIC.
#pragma once

#include <ucp/api/ucp.h>

#include "transports/shared_library.hpp"
#include "transports/transport.hpp"

namespace farheap::ucx {

/// The functions of libucp, under their own names.
struct Api {
  SharedLibrary library;
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member
#define FARHEAP_FIND(name) decltype(::name)* name = library.find<decltype(::name)>(#name)
  FARHEAP_FIND(ucp_am_recv_data_nbx);
  FARHEAP_FIND(ucp_am_send_nbx);
  FARHEAP_FIND(ucp_cleanup);
  FARHEAP_FIND(ucp_config_modify);
  FARHEAP_FIND(ucp_config_read);
  FARHEAP_FIND(ucp_config_release);
  FARHEAP_FIND(ucp_context_query);
  FARHEAP_FIND(ucp_ep_close_nbx);
  FARHEAP_FIND(ucp_ep_create);
  FARHEAP_FIND(ucp_ep_flush_nbx);
  FARHEAP_FIND(ucp_ep_rkey_unpack);
  FARHEAP_FIND(ucp_get_nbx);
  FARHEAP_FIND(ucp_get_version);
  FARHEAP_FIND(ucp_init_version);
  FARHEAP_FIND(ucp_mem_map);
  FARHEAP_FIND(ucp_mem_unmap);
  FARHEAP_FIND(ucp_put_nbx);
  FARHEAP_FIND(ucp_request_free);
  FARHEAP_FIND(ucp_rkey_buffer_release);
  FARHEAP_FIND(ucp_rkey_destroy);
  FARHEAP_FIND(ucp_rkey_pack);
  FARHEAP_FIND(ucp_worker_arm);
  FARHEAP_FIND(ucp_worker_create);
  FARHEAP_FIND(ucp_worker_destroy);
  FARHEAP_FIND(ucp_worker_get_address);
  FARHEAP_FIND(ucp_worker_get_efd);
  FARHEAP_FIND(ucp_worker_progress);
  FARHEAP_FIND(ucp_worker_release_address);
  FARHEAP_FIND(ucp_worker_set_am_recv_handler);
  FARHEAP_FIND(ucs_status_string);
#undef FARHEAP_FIND
};

/// Returns the library that the first `Context` loaded.
const Api& api();

/// Throws "UCX cannot `action`" unless `status` is UCS_OK.
void check(ucs_status_t status, std::string_view action);

/// Destroys its UCX object with the given function.
template <class Object>
using Owner = std::unique_ptr<Object, void (*)(Object*)>;

/// A UCP context that uses only the requested NIC.
class Context {
 public:
  /// Loads UCX if need be. Throws, with the reason, if UCX cannot safely drive the NIC.
  explicit Context(const TransportRequest& request);

  ucp_context_h get() const { return context_.get(); }
  const Traits& traits() const { return traits_; }

 private:
  Owner<ucp_context> context_{nullptr, nullptr};
  Traits traits_;
};

/// Memory that `ucp_mem_map` has registered. It keeps its context open.
class UcxRegistration final : public MemoryRegistration {
 public:
  /// Registers the memory and packs its key, or throws.
  UcxRegistration(std::shared_ptr<const Context> context, const MemoryDesc& memory);

  std::string_view key() const override { return key_; }
  std::uint64_t address_of(const std::byte* data) const override {
    return reinterpret_cast<std::uintptr_t>(data);
  }
  /// UCX makes its own dma-buf if it can, and does not say whether it has.
  std::string_view method() const override { return "ucp_mem_map"; }

  ucp_mem_h handle() const { return handle_.get(); }
  ucs_memory_type_t type() const { return type_; }

 private:
  struct Unmap {
    std::shared_ptr<const Context> context;
    void operator()(ucp_mem_h handle) const { api().ucp_mem_unmap(context->get(), handle); }
  };

  ucs_memory_type_t type_;
  std::unique_ptr<ucp_mem, Unmap> handle_;
  std::string key_;
};

}  // namespace farheap::ucx
