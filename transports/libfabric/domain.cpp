#include "transports/libfabric/domain.hpp"

#include <rdma/fi_errno.h>

#include <array>

#include "common/random.hpp"

namespace farheap::libfabric {
namespace {

// What libfabric 1.18 and 1.20 added. It is declared here because the headers may be older than the library.
constexpr int kCudaApiPermitted = 10;
constexpr std::uint64_t kDmaBufFlag = std::uint64_t{1} << 40U;

struct DmaBuf {
  int descriptor;
  std::uint64_t offset;
  std::size_t bytes;
  void* base;
};

struct PaddedAttributes {
  fi_mr_attr known{};
  std::array<std::uint64_t, 8> newer{};
};

template <class Object, class Open>
Owner<Object> open(std::string_view action, Open call) {
  Object* object = nullptr;
  check(call(&object), action);
  return Owner<Object>(object);
}

}  // namespace

Domain::Domain(Provider found) : provider(std::move(found)) {
  fi_info* info = provider.info.get();
  info->tx_attr->op_flags =
      0;  // only writes ask for delivery: over TCP it would double the cost of a message
  fabric = open<fid_fabric>("open its fabric", [&](auto made) { return open_fabric(provider, made); });
  domain = open<fid_domain>(cat("open ", info->domain_attr->name),
                            [&](auto made) { return fi_domain(fabric.get(), info, made, nullptr); });
  addresses = open<fid_av>("open an address vector", [&](auto made) {
    fi_av_attr attributes{.type = FI_AV_UNSPEC};
    return fi_av_open(domain.get(), &attributes, made, nullptr);
  });
  completions = open<fid_cq>("open a completion queue", [&](auto made) {
    fi_cq_attr attributes{.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    if (fi_cq_open(domain.get(), &attributes, made, nullptr) == 0) return 0;
    attributes.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(domain.get(), &attributes, made, nullptr);
  });
  if (fi_control(&completions->fid, FI_GETWAIT, &wakeup) != 0) wakeup = -1;

  endpoint = open<fid_ep>("open an endpoint",
                          [&](auto made) { return fi_endpoint(domain.get(), info, made, nullptr); });
  check(fi_ep_bind(endpoint.get(), &addresses->fid, 0), "bind its address vector");
  check(fi_ep_bind(endpoint.get(), &completions->fid, FI_TRANSMIT | FI_RECV), "bind its completion queue");
  if (provider.medium == Medium::efa) prepare_efa();
  check(fi_enable(endpoint.get()), cat("listen on ", info->domain_attr->name));
}

/// That provider aborts on an error if it has no queue for it, and its own CUDA calls refuse mapped memory.
void Domain::prepare_efa() {
  events = open<fid_eq>("open an event queue", [&](auto made) {
    fi_eq_attr attributes{.wait_obj = FI_WAIT_NONE};
    return fi_eq_open(fabric.get(), &attributes, made, nullptr);
  });
  check(fi_ep_bind(endpoint.get(), &events->fid, 0), "bind its event queue");
  const bool permitted = false;
  if (provider.traits.no_gpudirect.empty() && fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, kCudaApiPermitted,
                                                        &permitted, sizeof permitted) == -FI_EOPNOTSUPP) {
    provider.traits.no_gpudirect = "this EFA device cannot reach the GPU's memory";
  }
}

Registration::Registration(std::shared_ptr<const Domain> domain, const MemoryDesc& memory, bool remote)
    : domain_(std::move(domain)),
      origin_(domain_->needs(FI_MR_VIRT_ADDR) ? 0 : reinterpret_cast<std::uintptr_t>(memory.bytes.data())),
      method_(memory.gpu ? "peer memory" : "fi_mr_regattr") {
  const std::uint64_t access =
      FI_READ | FI_WRITE | (remote ? FI_REMOTE_READ | FI_REMOTE_WRITE : FI_SEND | FI_RECV);
  if (memory.dma_buf >= 0 && domain_->provider.takes_dma_buf && try_register(memory, access, true) == 0) {
    method_ = "dma-buf";
  } else {
    check(try_register(memory, access, false), "register the memory");
  }
  if (domain_->needs(FI_MR_ENDPOINT)) {
    check(fi_mr_bind(region_.get(), &domain_->endpoint->fid, 0), "bind the memory to its endpoint");
    check(fi_mr_enable(region_.get()), "enable the memory");
  }
  key_ = fi_mr_key(region_.get());
}

int Registration::try_register(const MemoryDesc& memory, std::uint64_t access, bool as_dma_buf) {
  const iovec range{memory.bytes.data(), memory.bytes.size()};
  const DmaBuf buffer{memory.dma_buf, 0, memory.bytes.size(), memory.bytes.data()};
  PaddedAttributes padded;
  fi_mr_attr& attributes = padded.known;
  attributes.mr_iov = as_dma_buf ? reinterpret_cast<const iovec*>(&buffer) : &range;
  attributes.iov_count = 1;
  attributes.access = access;
  attributes.iface = memory.gpu ? FI_HMEM_CUDA : FI_HMEM_SYSTEM;
  attributes.device.cuda = memory.gpu.value_or(0);

  const std::size_t key_bits = 8 * domain_->provider.info->domain_attr->mr_key_size;
  fid_mr* region = nullptr;
  int result = -FI_ENOKEY;  // the key is taken, which a short one can be
  for (int attempt = 0; attempt < 8 && result == -FI_ENOKEY; ++attempt) {
    if (!domain_->needs(FI_MR_PROV_KEY) && key_bits > 0)
      attributes.requested_key = random_id() >> (64 - key_bits);
    result = fi_mr_regattr(domain_->domain.get(), &attributes, as_dma_buf ? kDmaBufFlag : 0, &region);
  }
  if (result == 0) region_.reset(region);
  return result;
}

}  // namespace farheap::libfabric
