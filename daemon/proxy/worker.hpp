// A proxy thread. It owns a transport and the rings of the jobs that it serves, and never blocks while it has
// work. Other threads reach it only by posting to it.
#pragma once

#include <map>
#include <memory>
#include <thread>

#include "daemon/mailbox.hpp"
#include "daemon/proxy/proxy_job.hpp"
#include "daemon/settings.hpp"

namespace farheap::daemon {

class Worker {
 public:
  /// Called on the worker's thread, which has dropped the job.
  using OnFailure = std::function<void(JobId, const std::string& reason)>;

  /// `open_transport` is empty on a daemon with no peers.
  Worker(const Settings& settings, BufferPool& pool, Incarnation self, const TransportFactory& open_transport,
         OnFailure on_failure);
  ~Worker();

  void add_job(JobLayout layout);
  void add_ring(JobId id, Rank rank, Producer producer, std::shared_ptr<SharedRing> ring);
  /// Runs `change` on the worker's thread, unless the job has ended.
  void change_job(JobId id, std::function<void(ProxyJob&)> change);
  void remove_job(JobId id);

  const std::string& transport_name() const { return transport_name_; }
  const std::string& transport_address() const { return transport_address_; }

 private:
  std::unique_ptr<Transport> open(const Settings& settings, const TransportFactory& open_transport);
  void run();
  bool round();
  void deliver(Buffer frame);
  void fail_broken_links();
  void sleep(Duration idle);
  template <class Action>
  void guard(JobId id, Action action);
  void drop(JobId id);

  Progress progress_;
  Duration poll_period_;
  OnFailure on_failure_;
  std::string transport_name_;
  std::string transport_address_;
  Mailbox mailbox_;
  Descriptor doorbells_;  // an epoll set
  BufferPool& pool_;
  Switchboard switchboard_;
  std::vector<Buffer> arrivals_;
  std::map<JobId, std::unique_ptr<ProxyJob>> jobs_;
  std::vector<std::unique_ptr<ProxyJob>> draining_;  // over, but a GPU may still use their buffers
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace farheap::daemon
