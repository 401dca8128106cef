// Delivers the completions of asynchronous gRPC operations to the event loop.
#pragma once

#include <grpcpp/completion_queue.h>

#include <map>
#include <memory>
#include <thread>

#include "daemon/base/event_loop.hpp"

namespace farheap::daemon {

/// A gRPC completion queue, with a thread that waits on it.
class Completions {
 public:
  using Handler = std::function<void(bool ok)>;

  explicit Completions(EventLoop& loop) : collector_([this, &loop] { collect(loop); }) {}
  /// Waits for every pending operation, so cancel them first.
  ~Completions() { queue_.Shutdown(); }

  grpc::CompletionQueue* queue() { return &queue_; }
  /// Returns the tag to pass to one gRPC operation. `handler` runs on the event loop when that operation
  /// completes.
  void* then(Handler handler) {
    auto owned = std::make_unique<Handler>(std::move(handler));
    void* const tag = owned.get();
    pending_[tag] = std::move(owned);
    return tag;
  }

 private:
  void collect(EventLoop& loop) {
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
      loop.post([this, tag, ok] {
        const auto entry = pending_.extract(tag);
        const Handler& handler = *entry.mapped();
        handler(ok);
      });
    }
  }

  grpc::CompletionQueue queue_;
  std::map<void*, std::unique_ptr<Handler>> pending_;  // Only the event loop uses it.
  std::jthread collector_;
};

}  // namespace farheap::daemon
