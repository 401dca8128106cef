// The gRPC edge towards etcd: one call at a time and one stream, to whichever member answers.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "daemon/base/event_loop.hpp"
#include "daemon/base/settings.hpp"

namespace farheap::daemon {

/// Messages are serialised. Whatever is called back runs on the loop, and never before the request has
/// returned.
class EtcdClient {
 public:
  struct Result {
    enum class Kind { done, no_such_lease, failed } kind;
    std::string text;  ///< the response, or why there is none
  };

  static std::unique_ptr<EtcdClient> open(EventLoop& loop, const Settings& settings);
  virtual ~EtcdClient() = default;

  /// Tries each member once. So etcd may carry out a request twice, or although the call fails.
  virtual void call(std::string method, std::string request, std::function<void(const Result&)> done) = 0;
  virtual bool busy() const = 0;
  /// For a daemon that stops. Waits for a second at most.
  virtual void call_and_wait(const std::string& method, const std::string& request) = 0;

  /// Ends silently, when it breaks or the calls move to another member.
  virtual void watch(const std::string& request, std::function<void(const std::string&)> on_response) = 0;
  virtual bool watching() const = 0;
  virtual void stop_watching() = 0;

  virtual void tick() = 0;
};

}  // namespace farheap::daemon
