#include "daemon/cluster/registry/etcd/client.hpp"

#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>

#include "common/random.hpp"
#include "daemon/base/etcd_address.hpp"
#include "daemon/cluster/rpc/completions.hpp"
#include "daemon/cluster/rpc/connector.hpp"

namespace farheap::daemon {
namespace {

grpc::ByteBuffer to_buffer(const std::string& bytes) {
  const grpc::Slice slice(bytes);
  return {&slice, 1};
}

std::string to_bytes(const grpc::ByteBuffer& buffer) {
  grpc::Slice slice;
  return buffer.DumpToSingleSlice(&slice).ok() ? std::string(slice.begin(), slice.end()) : "";
}

/// Makes a member that is cut off from the others refuse the call, instead of keeping it waiting.
void require_leader(grpc::ClientContext& context) { context.AddMetadata("hasleader", "true"); }

class GrpcEtcdClient final : public EtcdClient {
 public:
  GrpcEtcdClient(EventLoop& loop, const Settings& settings)
      : endpoints_(EtcdAddress::parse(settings.registry).endpoints),
        current_(random_id() % endpoints_.size()),
        // A lease must outlast the wait for a member that has hung.
        timeout_(settings.heartbeat_limit / std::min<int>(static_cast<int>(endpoints_.size()), 3)),
        connector_(loop, settings.etcd_tls_dir, PeerKind::etcd),
        completions_(loop) {}

  ~GrpcEtcdClient() override {
    if (attempt_) attempt_->context.TryCancel();
    stop_watching();
  }

  void call(std::string method, std::string request, std::function<void(const Result&)> done) override {
    request_ = {std::move(method), std::move(request), std::move(done)};
    attempt();
  }

  bool busy() const override { return request_.has_value(); }

  void call_and_wait(const std::string& method, const std::string& request) override {
    grpc::CompletionQueue queue;
    const auto timeout = std::clamp<Duration>(timeout_, std::chrono::seconds(1), std::chrono::seconds(5));
    const auto last = start(method, request, timeout, &queue, nullptr);
    queue.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue.Next(&tag, &ok);) continue;
  }

  void watch(const std::string& request, std::function<void(const std::string&)> on_response) override {
    const auto watch = std::make_shared<Watch>();
    watch_ = watch;
    watch->on_response = std::move(on_response);
    require_leader(watch->context);
    watch->stream = stub().PrepareCall(&watch->context, "/etcdserverpb.Watch/Watch", completions_.queue());
    watch->stream->StartCall(while_open(watch, [this, request] {
      watch_->stream->Write(to_buffer(request), while_open(watch_, [this] { read_next(); }));
    }));
  }

  bool watching() const override { return watch_ != nullptr; }

  void stop_watching() override {
    if (const auto watch = std::exchange(watch_, nullptr)) watch->context.TryCancel();
  }

  void tick() override { connector_.tick(); }

 private:
  struct Request {
    std::string method;
    std::string body;
    std::function<void(const Result&)> done;
    std::map<std::size_t, std::string> failures = {};  // by endpoint
  };

  struct Attempt {
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
    grpc::ByteBuffer response;
    grpc::Status status;
  };

  struct Watch {
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
    grpc::ByteBuffer response;
    std::function<void(const std::string&)> on_response;
  };

  grpc::GenericStub stub() {
    connector_.prepare(connection_, endpoints_[current_]);
    return grpc::GenericStub(connection_.channel);
  }

  /// On the wire, a unary call looks like a stream with one request and one response, so this also serves to
  /// renew a lease.
  std::unique_ptr<Attempt> start(const std::string& method, const std::string& request, Duration timeout,
                                 grpc::CompletionQueue* queue, void* tag) {
    auto attempt = std::make_unique<Attempt>();
    attempt->context.set_deadline(std::chrono::system_clock::now() + timeout);
    // It is worth waiting for an election to end. But at the last member to be tried, the refusal is more
    // useful, since it names the cause.
    if (!request_ || request_->failures.size() + 1 == endpoints_.size()) require_leader(attempt->context);
    attempt->reader = stub().PrepareUnaryCall(&attempt->context, method, to_buffer(request), queue);
    attempt->reader->StartCall();
    attempt->reader->Finish(&attempt->response, &attempt->status, tag);
    return attempt;
  }

  void attempt() {
    attempt_ = start(request_->method, request_->body, timeout_, completions_.queue(),
                     completions_.then([this](bool) { finish_attempt(*std::exchange(attempt_, nullptr)); }));
  }

  void finish_attempt(const Attempt& attempt) {
    if (attempt.status.ok()) return finish({Result::Kind::done, to_bytes(attempt.response)});
    if (attempt.status.error_code() == grpc::NOT_FOUND) return finish({Result::Kind::no_such_lease});
    connector_.explain(connection_, endpoints_[current_],
                       [this, symptom = describe(attempt.status)](const std::string& cause) {
                         try_next_member(cause.empty() ? symptom : cause);
                       });
  }

  void try_next_member(const std::string& cause) {
    request_->failures[current_] = cause;
    current_ = (current_ + 1) % endpoints_.size();
    connection_ = {};
    stop_watching();
    if (request_->failures.size() < endpoints_.size()) return attempt();
    std::string causes;
    for (const auto& [endpoint, failure] : request_->failures)
      causes += cat(causes.empty() ? "etcd at " : ", and at ", endpoints_[endpoint], ' ', failure);
    finish({Result::Kind::failed, causes});
  }

  /// The client is idle before `done` runs, since `done` may make the next call.
  void finish(const Result& result) {
    const Request request = std::move(*request_);
    request_.reset();
    request.done(result);
  }

  std::string describe(const grpc::Status& status) const {
    if (status.error_code() == grpc::DEADLINE_EXCEEDED)
      return cat("has not answered for ", format_duration(timeout_));
    if (status.error_code() == grpc::UNIMPLEMENTED) return "does not serve etcd's v3 API";
    if (status.error_code() == grpc::UNAVAILABLE && !status.error_message().starts_with("etcdserver"))
      return "is gone: its connection closed";
    return cat("refuses: ", printable(status.error_message()));
  }

  /// Returns the completion tag for one step of a watch. The tag keeps the stream alive until gRPC has
  /// finished with it.
  void* while_open(const std::shared_ptr<Watch>& watch, Task next) {
    return completions_.then([this, watch, next = std::move(next)](bool ok) {
      if (watch != watch_) return;
      if (ok) {
        next();
      } else {
        stop_watching();
      }
    });
  }

  void read_next() {
    watch_->stream->Read(&watch_->response, while_open(watch_, [this] {
      const std::shared_ptr<Watch> watch = watch_;
      watch->on_response(to_bytes(watch->response));
      if (watch == watch_) read_next();
    }));
  }

  std::vector<std::string> endpoints_;
  std::size_t current_;
  Duration timeout_;
  Connector connector_;
  Connector::Connection connection_;
  std::optional<Request> request_;
  std::unique_ptr<Attempt> attempt_;
  std::shared_ptr<Watch> watch_;
  Completions completions_;  // last, since its destructor waits for `attempt_` and `watch_`
};

}  // namespace

std::unique_ptr<EtcdClient> EtcdClient::open(EventLoop& loop, const Settings& settings) {
  return std::make_unique<GrpcEtcdClient>(loop, settings);
}

}  // namespace farheap::daemon
