#include "transports/ucx/ucx_transport.hpp"

#include <cstring>

#include "transports/object_pool.hpp"
#include "transports/ucx/data_ports.hpp"
#include "transports/ucx/ucx_context.hpp"

namespace farheap::ucx {
namespace {

constexpr unsigned kMessageId = 1;

/// A connection's first error, or empty if it has had none. Operations share it, since they can end after the
/// connection is closed.
using SharedError = std::shared_ptr<std::string>;

void record_status(const SharedError& error, ucs_status_t status) {
  if (status != UCS_OK && error->empty()) *error = api().ucs_status_string(status);
}

/// A buffer that takes part in a rendezvous is always registered here and not by UCX. Releases 1.16 to 1.21,
/// without their registration cache, crash if a peer fails during one for which they have registered it.
class UcxTransport final : public Transport {
 public:
  UcxTransport(const TransportRequest& request, BufferPool& pool)
      : pool_(pool), context_(std::make_shared<Context>(request)) {
    ucp_worker_params_t params{};
    params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    params.thread_mode = UCS_THREAD_MODE_SERIALIZED;  // made on one thread and used on another
    ucp_worker_h worker = nullptr;
    require_free_port(request);
    check(api().ucp_worker_create(context_->get(), &params, &worker), "create a worker");
    worker_ = {worker, api().ucp_worker_destroy};
    avoid_time_wait(request);
    check(api().ucp_worker_get_efd(worker, &wakeup_), "provide a descriptor to sleep on");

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
    check(api().ucp_worker_set_am_recv_handler(worker, &handler), "receive messages");
    // Otherwise UCX registers each buffer as it goes, under a lock that a set-up thread can hold for seconds.
    arena_.emplace(context_, MemoryDesc{pool.arena()});
  }

  /// Lets closed endpoints finish closing.
  ~UcxTransport() override {
    for (int round = 0; round < 100; ++round) {
      if (api().ucp_worker_progress(worker_.get()) == 0) break;
    }
  }

  const Traits& traits() const override { return context_->traits(); }

  std::string address() const override {
    ucp_address_t* address = nullptr;
    std::size_t bytes = 0;
    check(api().ucp_worker_get_address(worker_.get(), &address, &bytes), "name its worker");
    std::string copy(reinterpret_cast<const char*>(address), bytes);
    api().ucp_worker_release_address(worker_.get(), address);
    return copy;
  }

  std::unique_ptr<TransportConnection> connect(const std::string& address) override;

  std::unique_ptr<MemoryRegistration> register_memory(const MemoryDesc& memory) override {
    return std::make_unique<UcxRegistration>(context_, memory);
  }

  bool progress(std::vector<Buffer>& arrivals) override {
    const bool happened = api().ucp_worker_progress(worker_.get()) != 0 || !arrived_.empty();
    for (Buffer& message : arrived_) arrivals.push_back(std::move(message));
    arrived_.clear();
    return happened;
  }

  bool prepare_to_sleep(std::vector<int>& descriptors) override {
    if (api().ucp_worker_arm(worker_.get()) != UCS_OK) return false;
    descriptors.push_back(wakeup_);
    return true;
  }

  ucp_worker_h worker() const { return worker_.get(); }

  void send(ucp_ep_h endpoint, const SharedError& error, Buffer message) {
    Operation& operation = begin(error);
    operation.message = std::move(message);
    const Buffer& sent = operation.message;
    const UcxRegistration* registration = registration_around(sent);
    ucp_request_param_t param = parameters(operation, registration);
    // Without this, messages still arrive after the peer has closed its end, while RMA is silently dropped.
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = UCP_AM_SEND_FLAG_REPLY;
    if (registration == nullptr) param.flags |= UCP_AM_SEND_FLAG_EAGER;
    await(operation,
          api().ucp_am_send_nbx(endpoint, kMessageId, nullptr, 0, sent.data(), sent.size(), &param));
    operation.end_step(UCS_OK);
  }

  void start(ucp_ep_h endpoint, const SharedError& error, const std::shared_ptr<Rma>& transfer) {
    Operation& operation = begin(error);
    operation.transfer = transfer;
    transfer->state = Rma::State::in_flight;
    const ucs_status_t unpacked = api().ucp_ep_rkey_unpack(endpoint, transfer->key.data(), &operation.key);
    if (unpacked != UCS_OK) return operation.end_step(unpacked);

    const auto* registration = static_cast<const UcxRegistration*>(transfer->registration);
    const ucp_request_param_t plain = parameters(operation, nullptr);
    const ucp_request_param_t param = parameters(
        operation, registration != nullptr ? registration : registration_around(transfer->staging));
    const std::span<std::byte> local = transfer->local;
    if (transfer->reads) {
      await(operation,
            api().ucp_get_nbx(endpoint, local.data(), local.size(), transfer->remote, operation.key, &param));
    } else {
      await(operation,
            api().ucp_put_nbx(endpoint, local.data(), local.size(), transfer->remote, operation.key, &param));
      await(operation, api().ucp_ep_flush_nbx(endpoint, &plain));  // a put alone only frees its source
    }
    operation.end_step(UCS_OK);
  }

 private:
  /// Keeps the memory that UCX is reading or writing. It counts one step for each UCX request, and one that
  /// ends when all requests have been made.
  struct Operation {
    UcxTransport* transport = nullptr;
    SharedError error;                          // none for a message that is arriving
    std::unique_ptr<UcxRegistration> overflow;  // of a message from beyond the pool's arena
    Buffer message;
    std::shared_ptr<Rma> transfer;
    ucp_rkey_h key = nullptr;
    int steps = 0;
    bool failed = false;

    void end_step(ucs_status_t status) {
      failed |= status != UCS_OK;
      if (error) record_status(error, status);
      if (--steps > 0) return;
      if (key != nullptr) api().ucp_rkey_destroy(key);
      if (transfer) transfer->state = failed ? Rma::State::failed : Rma::State::done;
      if (!error && !failed) transport->arrived_.push_back(std::move(message));
      transport->operations_.give_back(*this);
    }
  };

  Operation& begin(const SharedError& error) {
    Operation& operation = operations_.take();
    operation = {.transport = this, .error = error, .steps = 1};
    return operation;
  }

  static void await(Operation& operation, ucs_status_ptr_t request) {
    ++operation.steps;
    if (!UCS_PTR_IS_PTR(request)) operation.end_step(UCS_PTR_STATUS(request));
  }

  static void on_completion(void* request, ucs_status_t status, void* operation) {
    api().ucp_request_free(request);
    static_cast<Operation*>(operation)->end_step(status);
  }

  const UcxRegistration* registration_around(const Buffer& buffer) const {
    return pool_.is_in_arena(buffer) ? &*arena_ : nullptr;
  }

  /// Null if the memory cannot be registered, in which case UCX cannot either and fails the operation.
  const UcxRegistration* register_message(Operation& operation) const try {
    const Buffer& message = operation.message;
    if (const UcxRegistration* registration = registration_around(message)) return registration;
    operation.overflow =
        std::make_unique<UcxRegistration>(context_, MemoryDesc{{message.data(), message.size()}});
    return operation.overflow.get();
  } catch (const Failure&) {
    return nullptr;
  }

  static ucp_request_param_t parameters(Operation& operation, const UcxRegistration* registration) {
    ucp_request_param_t param{};
    param.op_attr_mask =
        UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    param.cb.send = on_completion;
    param.user_data = &operation;
    param.memory_type = registration != nullptr ? registration->type() : UCS_MEMORY_TYPE_HOST;
    if (registration != nullptr) {
      param.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
      param.memh = registration->handle();
    }
    return param;
  }

  /// If `is_rndv` is set, the message is still at its sender, and `data` is only UCX's handle for fetching
  /// it.
  void receive(void* data, std::size_t bytes, bool is_rndv) {
    if (bytes > pool_.max_bytes()) return;
    if (!is_rndv) {
      std::memcpy(arrived_.emplace_back(pool_.take(bytes)).data(), data, bytes);
      return;
    }
    Operation& operation = begin(nullptr);
    operation.message = pool_.take(bytes);
    ucp_request_param_t param = parameters(operation, register_message(operation));
    param.cb.recv_am = [](void* request, ucs_status_t status, std::size_t, void* user) {
      on_completion(request, status, user);
    };
    await(operation,
          api().ucp_am_recv_data_nbx(worker_.get(), data, operation.message.data(), bytes, &param));
    operation.end_step(UCS_OK);
  }

  BufferPool& pool_;
  ObjectPool<Operation> operations_;
  std::vector<Buffer> arrived_;
  std::shared_ptr<const Context> context_;
  std::optional<UcxRegistration> arena_;
  Owner<ucp_worker> worker_{nullptr, nullptr};  // destroyed first, since that can end operations
  int wakeup_ = -1;
};

class UcxConnection final : public TransportConnection {
 public:
  UcxConnection(UcxTransport& transport, const std::string& address) : transport_(transport) {
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                        UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.address = reinterpret_cast<const ucp_address_t*>(address.data());
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler.arg = &error_;
    params.err_handler.cb = [](void* error, ucp_ep_h, ucs_status_t status) {
      record_status(*static_cast<SharedError*>(error), status);
    };
    check(api().ucp_ep_create(transport_.worker(), &params, &endpoint_), "connect");
  }
  UcxConnection(const UcxConnection&) = delete;
  UcxConnection& operator=(const UcxConnection&) = delete;

  ~UcxConnection() override {
    ucp_request_param_t param{};
    param.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = UCP_EP_CLOSE_FLAG_FORCE;
    ucs_status_ptr_t request = api().ucp_ep_close_nbx(endpoint_, &param);
    if (UCS_PTR_IS_PTR(request)) api().ucp_request_free(request);
  }

  // UCX queues what it cannot start yet, so it never pushes back.
  bool try_send(Buffer& message) override {
    Buffer taken = std::move(message);
    if (error_->empty()) transport_.send(endpoint_, error_, std::move(taken));
    return true;
  }

  void try_start(const std::shared_ptr<Rma>& transfer) override {
    if (error_->empty()) transport_.start(endpoint_, error_, transfer);
  }

  const std::string& failure() const override { return *error_; }

 private:
  UcxTransport& transport_;
  SharedError error_ = std::make_shared<std::string>();
  ucp_ep_h endpoint_ = nullptr;
};

std::unique_ptr<TransportConnection> UcxTransport::connect(const std::string& address) {
  return std::make_unique<UcxConnection>(*this, address);
}

}  // namespace
}  // namespace farheap::ucx

std::unique_ptr<farheap::Transport> farheap::open_ucx_transport(const TransportRequest& request,
                                                                BufferPool& pool) {
  return std::make_unique<ucx::UcxTransport>(request, pool);
}
