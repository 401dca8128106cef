// The gRPC client for etcd. It makes one call at a time and keeps one watch, on whichever etcd member
// answers.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "daemon/base/event_loop.hpp"
#include "daemon/base/settings.hpp"

namespace farheap::daemon {

/// Requests and responses are serialised protobuf messages. Every callback runs on the event loop, and never
/// before the method that was given it has returned.
class EtcdClient {
 public:
  /// The outcome of a call.
  struct Result {
    enum class Kind { done, no_such_lease, failed } kind;
    std::string text;  ///< the response, or why there is none
  };

  /// Creates a client for the members that the `registry` setting names. It connects at the first call.
  static std::unique_ptr<EtcdClient> open(EventLoop& loop, const Settings& settings);
  virtual ~EtcdClient() = default;

  /// Tries each member once, until one answers. So etcd may carry out a request twice, or carry it out
  /// although the call fails. Call it only while `busy` is false.
  virtual void call(std::string method, std::string request, std::function<void(const Result&)> done) = 0;
  virtual bool busy() const = 0;
  /// Makes a call for a daemon that is stopping, and ignores the result. It blocks for up to five seconds.
  virtual void call_and_wait(const std::string& method, const std::string& request) = 0;

  /// Starts a watch. The watch ends without a callback if its stream breaks or the client moves to another
  /// member, and `watching` then returns false.
  virtual void watch(const std::string& request, std::function<void(const std::string&)> on_response) = 0;
  virtual bool watching() const = 0;
  virtual void stop_watching() = 0;

  /// Checks the TLS directory for new certificates.
  virtual void tick() = 0;
};

}  // namespace farheap::daemon
