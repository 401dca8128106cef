#include "transports/ucx/ucx_context.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <mutex>

#include "common/failure.hpp"

namespace farheap::ucx {
namespace {

const Api* loaded = nullptr;

/// Options of the TCP layer can be set only through the environment in some releases. A user's own values
/// win, unless they could lose data or contradict a setting of the daemon.
void set_defaults(const TransportRequest& request) {
  // These caches know memory by its address alone, and do not notice when a cuIpc mapping is closed. A NIC
  // would use its pages for whatever is mapped there next.
  setenv("UCX_RCACHE_ENABLE", "n", 1);
  setenv("UCX_MEMTYPE_CACHE", "n", 1);
  // Otherwise UCX registers the allocation at a range's start, which is only the first of several pieces.
  setenv("UCX_CUDA_COPY_REG_WHOLE_ALLOC", "off", 1);
  setenv("UCX_TCP_CONN_NB", "y", 0);         // a worker must not block on an unreachable peer
  setenv("UCX_TCP_TX_SEG_SIZE", "272k", 0);  // a whole frame: a third more bandwidth than in fragments
  setenv("UCX_TCP_RX_SEG_SIZE", "272k", 0);
  setenv("UCX_TCP_AF_PRIO", request.host.find(':') != std::string::npos ? "inet6,inet" : "inet,inet6", 0);
  setenv("UCX_WARN_UNUSED_ENV_VARS", "n", 0);
  setenv("UCX_LOG_LEVEL", "fatal", 0);  // it would report each probe of a cut link, on standard output
  if (request.first_port != 0)
    setenv("UCX_TCP_PORT_RANGE", cat(request.first_port, '-', request.last_port).c_str(), 1);
}

/// A wheel may not link with the NVIDIA driver, so the CUDA modules of a release's UCX take its functions
/// from the global scope. Without a driver those modules fail to load, and UCX goes on without them.
void expose_driver() {
  for (const char* name : {"libcuda.so.1", "libnvidia-ml.so.1"}) dlopen(name, RTLD_NOW | RTLD_GLOBAL);
}

void load(const TransportRequest& request) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (loaded != nullptr) return;
  set_defaults(request);
  expose_driver();
  loaded = new Api{SharedLibrary("libucp.so.0", request.library_path, "ucx_library",
                                 {"libucm.so.0", "libucs.so.0", "libuct.so.0"})};
}

std::string protocols_for(const TransportRequest& request) {
  return cat(request.medium == Medium::tcp ? "tcp" : "ib", request.rma ? ",cuda_copy" : "");
}

bool is_ipv6_loopback_or_link_local(const std::string& host) {
  return host == "::1" || host.starts_with("fe80:");
}

}  // namespace

const Api& api() { return *loaded; }

void check(ucs_status_t status, std::string_view action) {
  if (status != UCS_OK)
    throw Failure(Code::unavailable, "UCX cannot ", action, ": ", api().ucs_status_string(status));
}

Context::Context(const TransportRequest& request) {
  if (request.medium == Medium::efa || request.medium == Medium::cxi)
    throw Failure(Code::unavailable, "UCX does not drive ", request.nic, "; use libfabric");
  load(request);
  unsigned major = 0;
  unsigned minor = 0;
  unsigned patch = 0;
  api().ucp_get_version(&major, &minor, &patch);
  const std::pair version(major, minor);
  if (request.medium == Medium::verbs && version < std::pair(1U, 14U)) {
    throw Failure(Code::unavailable, "UCX ", major, '.', minor, " can abort the daemon when a peer on ",
                  request.nic, " cannot be reached; set ucx_library to 1.14 or later, or use libfabric");
  }

  ucp_config_t* raw_config = nullptr;
  check(api().ucp_config_read(nullptr, nullptr, &raw_config), "read its settings");
  const Owner<ucp_config_t> config(raw_config, api().ucp_config_release);
  const std::string device =
      request.medium == Medium::tcp ? request.nic : cat(request.nic, ':', request.nic_port);
  check(api().ucp_config_modify(config.get(), "NET_DEVICES", device.c_str()), "select a NIC");
  check(api().ucp_config_modify(config.get(), "TLS", protocols_for(request).c_str()), "select a protocol");

  // No atomics, and RMA only if asked: over TCP, UCX then lets whoever connects read and write any address.
  ucp_params_t params{};
  params.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED;
  params.features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP | (request.rma ? UCP_FEATURE_RMA : 0);
  params.mt_workers_shared = request.rma ? 1 : 0;  // set-up threads map memory
  ucp_context_h context = nullptr;
  const ucs_status_t status =
      api().ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &params, config.get(), &context);
  if (status == UCS_ERR_NO_DEVICE && request.medium == Medium::tcp &&
      is_ipv6_loopback_or_link_local(request.host)) {
    throw Failure(Code::unavailable, "this UCX takes no IPv6 loopback or link-local address, such as ",
                  request.host, " on ", device,
                  "; give it an IPv4 or a routable IPv6 address, or set transport to libfabric");
  }
  check(status, cat("use ", device));
  context_ = {context, api().ucp_cleanup};

  traits_ = {.name = cat("ucx ", major, '.', minor, '.', patch, " (", name_of(request.medium), ')'),
             .library = api().library.path(),
             .wire_protocol = cat("ucx over ", name_of(request.medium))};
  ucp_context_attr_t attributes{.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
  check(api().ucp_context_query(context, &attributes), "list its kinds of memory");
  if ((attributes.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) == 0) {
    traits_.no_gpudirect =
        "this UCX was built without CUDA or found no GPU; set ucx_library to one that has it";
  } else if (version < std::pair(1U, 18U)) {
    traits_.no_gpudirect = "UCX recognises the heap's GPU memory from 1.18; set ucx_library to a newer one";
  }
}

UcxRegistration::UcxRegistration(std::shared_ptr<const Context> context, const MemoryDesc& memory)
    : type_(memory.gpu ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST),
      handle_(nullptr, {std::move(context)}) {
  ucp_context_h owner = handle_.get_deleter().context->get();
  ucp_mem_map_params_t params{};
  params.field_mask =
      UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
  params.address = memory.bytes.data();
  params.length = memory.bytes.size();
  params.memory_type = type_;
  ucp_mem_h handle = nullptr;
  check(api().ucp_mem_map(owner, &params, &handle), "register the memory");
  handle_.reset(handle);

  void* packed = nullptr;
  std::size_t bytes = 0;
  check(api().ucp_rkey_pack(owner, handle, &packed, &bytes), "make a key for the memory");
  key_.assign(static_cast<const char*>(packed), bytes);
  api().ucp_rkey_buffer_release(packed);
}

}  // namespace farheap::ucx
