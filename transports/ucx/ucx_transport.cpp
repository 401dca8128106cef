#include "transports/ucx/ucx_transport.hpp"

#include <net/if.h>
#include <ucp/api/ucp.h>

#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>

#include "common/failure.hpp"

namespace farheap {
namespace {

constexpr unsigned kMessageId = 1;

void check(ucs_status_t status, std::string_view action) {
  if (status != UCS_OK)
    throw Failure(Code::unavailable, "UCX cannot ", action, ": ", ucs_status_string(status));
}

template <class Object, void (*Destroy)(Object*)>
struct Destroyer {
  void operator()(Object* object) const { Destroy(object); }
};

template <class Object, void (*Destroy)(Object*)>
using Owner = std::unique_ptr<Object, Destroyer<Object, Destroy>>;

/// Options of the TCP layer can be set only through the environment in some releases. A user's own values
/// win.
void set_tcp_defaults() {
  setenv("UCX_TCP_CONN_NB", "y", 0);         // a worker must not block on an unreachable peer
  setenv("UCX_TCP_TX_SEG_SIZE", "272k", 0);  // a whole frame: a third more bandwidth than in fragments
  setenv("UCX_TCP_RX_SEG_SIZE", "272k", 0);
}

Owner<ucp_context, ucp_cleanup> open_context(const std::string& interface) {
  static std::once_flag once;
  std::call_once(once, set_tcp_defaults);

  ucp_config_t* raw_config = nullptr;
  check(ucp_config_read(nullptr, nullptr, &raw_config), "read its settings");
  const Owner<ucp_config_t, ucp_config_release> config(raw_config);
  const bool is_ip_interface = if_nametoindex(interface.c_str()) != 0;
  check(ucp_config_modify(config.get(), "NET_DEVICES", interface.c_str()), "select an interface");
  check(ucp_config_modify(config.get(), "TLS", is_ip_interface ? "tcp" : "ib"), "select a protocol");

  // No RMA and no atomics: over TCP, UCX would let whoever connects read and write any address.
  ucp_params_t params{};
  params.field_mask = UCP_PARAM_FIELD_FEATURES;
  params.features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP;
  ucp_context_h context = nullptr;
  check(ucp_init(&params, config.get(), &context), cat("use interface ", quote(interface)));
  return Owner<ucp_context, ucp_cleanup>(context);
}

class UcxTransport final : public Transport {
 public:
  UcxTransport(const std::string& interface, BufferPool& pool)
      : pool_(pool), context_(open_context(interface)) {
    ucp_worker_params_t params{};
    params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    params.thread_mode = UCS_THREAD_MODE_SERIALIZED;  // made on one thread and used on another
    ucp_worker_h worker = nullptr;
    check(ucp_worker_create(context_.get(), &params, &worker), "create a worker");
    worker_.reset(worker);
    check(ucp_worker_get_efd(worker, &wakeup_), "provide a descriptor to sleep on");

    ucp_am_handler_param_t handler{};
    handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                         UCP_AM_HANDLER_PARAM_FIELD_ARG | UCP_AM_HANDLER_PARAM_FIELD_FLAGS;
    handler.id = kMessageId;
    handler.flags = UCP_AM_FLAG_WHOLE_MSG;
    handler.arg = this;
    handler.cb = [](void* self, const void*, std::size_t, void* data, std::size_t bytes,
                    const ucp_am_recv_param_t* param) {
      static_cast<UcxTransport*>(self)->receive(data, bytes,
                                                (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0);
      return UCS_OK;
    };
    check(ucp_worker_set_am_recv_handler(worker, &handler), "receive messages");
  }

  /// Lets closed endpoints finish closing.
  ~UcxTransport() override {
    for (int round = 0; round < 100 && ucp_worker_progress(worker_.get()) != 0;) ++round;
  }

  std::string name() const override { return cat("ucx ", ucp_get_version_string()); }

  std::string address() const override {
    ucp_address_t* address = nullptr;
    std::size_t bytes = 0;
    check(ucp_worker_get_address(worker_.get(), &address, &bytes), "name its worker");
    std::string copy(reinterpret_cast<const char*>(address), bytes);
    ucp_worker_release_address(worker_.get(), address);
    return copy;
  }

  std::unique_ptr<Endpoint> connect(const std::string& address) override;

  bool progress(std::vector<Buffer>& arrivals) override {
    const bool happened = ucp_worker_progress(worker_.get()) != 0 || !arrived_.empty();
    for (Buffer& message : arrived_) arrivals.push_back(std::move(message));
    arrived_.clear();
    return happened;
  }

  std::optional<int> prepare_to_sleep() override {
    if (ucp_worker_arm(worker_.get()) != UCS_OK) return std::nullopt;
    return wakeup_;
  }

  ucp_worker_h worker() const { return worker_.get(); }

  ucs_status_t send(ucp_ep_h endpoint, Buffer message) {
    Loan& loan = lend(std::move(message));
    ucp_request_param_t param = parameters(loan);
    param.cb.send = [](void* request, ucs_status_t, void* user) {
      ucp_request_free(request);
      static_cast<Loan*>(user)->end();
    };
    ucs_status_ptr_t request =
        ucp_am_send_nbx(endpoint, kMessageId, nullptr, 0, loan.buffer.data(), loan.buffer.size(), &param);
    if (UCS_PTR_IS_PTR(request)) return UCS_OK;
    loan.end();
    return UCS_PTR_STATUS(request);
  }

 private:
  /// A buffer that UCX is reading or writing.
  struct Loan {
    UcxTransport* transport;
    Buffer buffer;

    Buffer end() {
      transport->idle_loans_.push_back(this);
      return std::move(buffer);
    }
    void end_receiving(ucs_status_t status) {
      Buffer message = end();
      if (status == UCS_OK) transport->arrived_.push_back(std::move(message));
    }
  };

  Loan& lend(Buffer buffer) {
    if (idle_loans_.empty()) idle_loans_.push_back(&loans_.emplace_back(Loan{this, {}}));
    Loan& loan = *idle_loans_.back();
    idle_loans_.pop_back();
    loan.buffer = std::move(buffer);
    return loan;
  }

  static ucp_request_param_t parameters(Loan& loan) {
    ucp_request_param_t param{};
    param.op_attr_mask =
        UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    param.user_data = &loan;
    param.memory_type = UCS_MEMORY_TYPE_HOST;
    return param;
  }

  /// With `announced`, `data` only stands for a long message that is still at its sender.
  void receive(void* data, std::size_t bytes, bool announced) {
    if (bytes > pool_.max_bytes()) return;
    if (!announced) {
      std::memcpy(arrived_.emplace_back(pool_.take(bytes)).data(), data, bytes);
      return;
    }
    Loan& loan = lend(pool_.take(bytes));
    ucp_request_param_t param = parameters(loan);
    param.cb.recv_am = [](void* request, ucs_status_t status, std::size_t, void* user) {
      ucp_request_free(request);
      static_cast<Loan*>(user)->end_receiving(status);
    };
    ucs_status_ptr_t request = ucp_am_recv_data_nbx(worker_.get(), data, loan.buffer.data(), bytes, &param);
    if (!UCS_PTR_IS_PTR(request)) loan.end_receiving(UCS_PTR_STATUS(request));
  }

  BufferPool& pool_;
  std::deque<Loan> loans_;
  std::vector<Loan*> idle_loans_;
  std::vector<Buffer> arrived_;
  Owner<ucp_context, ucp_cleanup> context_;
  Owner<ucp_worker, ucp_worker_destroy> worker_;  // destroyed first, since that can end loans
  int wakeup_ = -1;
};

class UcxEndpoint final : public Endpoint {
 public:
  UcxEndpoint(UcxTransport& transport, const std::string& address) : transport_(transport) {
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                        UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.address = reinterpret_cast<const ucp_address_t*>(address.data());
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler.arg = this;
    params.err_handler.cb = [](void* self, ucp_ep_h, ucs_status_t status) {
      static_cast<UcxEndpoint*>(self)->failure_ = ucs_status_string(status);
    };
    check(ucp_ep_create(transport_.worker(), &params, &endpoint_), "connect");
  }
  UcxEndpoint(const UcxEndpoint&) = delete;
  UcxEndpoint& operator=(const UcxEndpoint&) = delete;

  ~UcxEndpoint() override {
    ucp_request_param_t param{};
    param.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = UCP_EP_CLOSE_FLAG_FORCE;
    ucs_status_ptr_t request = ucp_ep_close_nbx(endpoint_, &param);
    if (UCS_PTR_IS_PTR(request)) ucp_request_free(request);
  }

  /// UCX queues what it cannot send yet, so it never pushes back.
  bool try_send(Buffer& message) override {
    Buffer taken = std::move(message);
    if (!failure_.empty()) return true;
    if (const ucs_status_t status = transport_.send(endpoint_, std::move(taken)); status != UCS_OK) {
      failure_ = ucs_status_string(status);
    }
    return true;
  }

  const std::string& failure() const override { return failure_; }

 private:
  UcxTransport& transport_;
  ucp_ep_h endpoint_ = nullptr;
  std::string failure_;
};

std::unique_ptr<Endpoint> UcxTransport::connect(const std::string& address) {
  return std::make_unique<UcxEndpoint>(*this, address);
}

}  // namespace

std::unique_ptr<Transport> open_ucx_transport(const std::string& interface, BufferPool& pool) {
  return std::make_unique<UcxTransport>(interface, pool);
}

}  // namespace farheap
