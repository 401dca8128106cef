#include "transports/libfabric/provider.hpp"

#include <netdb.h>
#include <rdma/fi_errno.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "common/failure.hpp"
#include "common/units.hpp"
#include "transports/shared_library.hpp"

namespace farheap::libfabric {
namespace {

/// This is the first version with FI_MR_DMABUF, and the last one whose structures are known here.
constexpr std::uint32_t kNewestApi = FI_VERSION(1, 20);

/// The rest of libfabric is reached through its objects.
struct Api {
  SharedLibrary library;
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member
#define FARHEAP_FIND(name) decltype(::name)* name = library.find<decltype(::name)>(#name)
  FARHEAP_FIND(fi_dupinfo);
  FARHEAP_FIND(fi_fabric);
  FARHEAP_FIND(fi_freeinfo);
  FARHEAP_FIND(fi_getinfo);
  FARHEAP_FIND(fi_strerror);
  FARHEAP_FIND(fi_version);
#undef FARHEAP_FIND
};

const Api* api = nullptr;

/// A user's own values win, unless they could lose data or contradict a setting of the daemon.
void set_defaults(const TransportRequest& request) {
  setenv("IPATH_NO_BACKTRACE", "1", 0);  // or the PSM libraries, which it may link, take over our signals
  setenv("HFI_NO_BACKTRACE", "1", 0);
  // Each region is registered once. A cache could give its pages to the next one that has its address.
  setenv("FI_MR_CACHE_MAX_COUNT", "0", 1);
  setenv("FI_MR_CACHE_MONITOR", "disabled", 1);
  setenv("FI_AV_REMOVE_CLEANUP", "1", 0);               // a connection that is given up is closed
  setenv("FI_OFI_RXM_CM_PROGRESS_INTERVAL", "500", 0);  // microseconds that each step of connecting may take
  setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", 0);           // over TCP it would keep 64 MiB of buffers
  setenv("FI_OFI_RXM_SAR_LIMIT", "0", 1);  // a receive that is half put together is lost with its connection
  setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 0);
  // 1.17 keeps thousands, and over TCP only headers need them. Later releases have TCP without rxm.
  if (request.medium == Medium::tcp) setenv("FI_OFI_RXM_BUFFER_SIZE", "256", 0);
  if (request.first_port == 0) return;
  setenv("FI_TCP_PORT_LOW_RANGE", cat(request.first_port).c_str(), 1);
  setenv("FI_TCP_PORT_HIGH_RANGE", cat(request.last_port).c_str(), 1);
}

void load(const TransportRequest& request) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (api != nullptr) return;
  set_defaults(request);
  api = new Api{SharedLibrary("libfabric.so.1", request.library_path, "libfabric_library")};
}

std::uint32_t api_version() { return std::min(api->fi_version(), kNewestApi); }

/// The cxi provider exports a dma-buf of a GPU allocation's start, whichever part of it a transfer or a
/// registration names, unless it caches registrations. The NIC would then move the wrong bytes.
std::string why_no_gpudirect(Medium medium) {
  if (medium == Medium::tcp) return "TCP cannot reach GPU memory";
  return medium == Medium::cxi ? "Slingshot's cxi provider can map the wrong part of GPU memory" : "";
}

/// Says what the transport can work with. Above all, it needs no order.
Info make_hints(const TransportRequest& request, bool gpu) {
  Info hints(api->fi_dupinfo(nullptr), api->fi_freeinfo);
  hints->caps = FI_MSG | (request.rma ? FI_RMA : 0) | (gpu ? FI_HMEM : 0);
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->op_flags = request.rma ? FI_DELIVERY_COMPLETE : 0;
  hints->domain_attr->threading = FI_THREAD_SAFE;  // set-up threads register memory
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT | FI_MR_HMEM;
  hints->fabric_attr->prov_name = strdup(name_of(request.medium));
  return hints;
}

bool is_on(const fi_info& info, const TransportRequest& request) {
  const std::string_view domain = info.domain_attr->name;
  if (request.medium != Medium::tcp) return domain == request.nic || domain == request.nic + "-rdm";
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(static_cast<const sockaddr*>(info.src_addr), static_cast<socklen_t>(info.src_addrlen),
              host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return domain == request.nic && host.data() == request.host;
}

/// Null if no provider fits.
Info search(const TransportRequest& request, std::size_t longest, bool gpu) {
  fi_info* first = nullptr;
  api->fi_getinfo(api_version(), nullptr, nullptr, 0, make_hints(request, gpu).get(), &first);
  const Info all(first, api->fi_freeinfo);
  for (const fi_info* info = first; info != nullptr; info = info->next) {
    const bool emulates_reliability = std::strstr(info->fabric_attr->prov_name, "rxd") != nullptr;
    const bool sends_one_packet = info->fabric_attr->name == std::string_view("efa-direct");
    if (is_on(*info, request) && !emulates_reliability && !sends_one_packet &&
        info->ep_attr->max_msg_size >= longest && info->domain_attr->mr_key_size <= sizeof(std::uint64_t)) {
      return {api->fi_dupinfo(info), api->fi_freeinfo};
    }
  }
  return {nullptr, api->fi_freeinfo};
}

}  // namespace

Provider find_provider(const TransportRequest& request, std::size_t longest) {
  load(request);
  // Over TCP, a longer message would be offered for reading under a key that anyone can guess.
  if (request.medium == Medium::tcp) setenv("FI_OFI_RXM_EAGER_LIMIT", cat(longest).c_str(), 0);
  const std::string version =
      cat("libfabric ", FI_MAJOR(api->fi_version()), '.', FI_MINOR(api->fi_version()));
  const bool may_reach_gpu = request.rma && why_no_gpudirect(request.medium).empty();
  Provider provider{.info = search(request, longest, may_reach_gpu),
                    .medium = request.medium,
                    .takes_dma_buf = api->fi_version() >= kNewestApi};
  if (!provider.info && may_reach_gpu) provider.info = search(request, longest, false);
  if (!provider.info) {
    const char* name = name_of(request.medium);
    throw Failure(Code::unavailable, version, " has no ", name, " provider that carries messages of ",
                  format_size(longest), " on ", request.nic, "; see `fi_info -p ", name,
                  "`, or set libfabric_library to a build that has one");
  }

  const std::string name = provider.info->fabric_attr->prov_name;
  provider.traits = {
      .name = cat(version, " (", name, ')'),
      .library = api->library.path(),
      .wire_protocol = cat("libfabric over ", name, ", protocol ", provider.info->ep_attr->protocol, '.',
                           provider.info->ep_attr->protocol_version)};
  // That tcp provider frees a half-received read twice when its connection closes.
  if (request.medium == Medium::tcp && api->fi_version() < FI_VERSION(1, 18))
    provider.traits.no_reads = "libfabric before 1.18 crashes if TCP breaks during a read";
  provider.traits.no_gpudirect = why_no_gpudirect(request.medium);
  if (provider.traits.no_gpudirect.empty() && (provider.info->caps & FI_HMEM) == 0) {
    provider.traits.no_gpudirect =
        "this libfabric cannot reach GPU memory; set libfabric_library to a build with CUDA";
  }
  return provider;
}

int open_fabric(const Provider& provider, fid_fabric** fabric) {
  return api->fi_fabric(provider.info->fabric_attr, fabric, nullptr);
}

std::string describe(long error) { return api->fi_strerror(static_cast<int>(std::abs(error))); }

void check(long result, std::string_view action) {
  if (result < 0) throw Failure(Code::unavailable, "libfabric cannot ", action, ": ", describe(result));
}

}  // namespace farheap::libfabric
