// What stands behind `farheap_operation`.
#pragma once

#include "client/src/endpoint/session.hpp"

namespace farheap::client {

class Operation {
 public:
  virtual ~Operation() = default;

  /// Returns false if the time passes first. Throws if it has failed, or if the wait is interrupted.
  bool wait(std::uint64_t timeout_ns, const Hooks& hooks);
  /// Once it has succeeded, gives the program its result for good. Returns false if a cancel has come first.
  virtual bool take_result() { return true; }
  /// Returns a descriptor that is the caller's to close.
  virtual int descriptor() = 0;
  virtual void cancel() {}
  /// Null unless it is a receive that has succeeded.
  virtual const farheap_message* message() { return nullptr; }

 private:
  /// Throws if it has failed.
  virtual bool poll() = 0;
  /// A wait for it has been interrupted, or has run out of time.
  virtual void note_abandoned_wait() {}
};

/// All that has been started on a tie.
class SessionOp final : public Operation {
 public:
  explicit SessionOp(std::shared_ptr<Session> session) : session_(std::move(session)) {}

  int descriptor() override { return session_->descriptor_for(end_); }

 private:
  bool poll() override;

  std::shared_ptr<Session> session_;
  impl::Ticket end_ = session_->next_ticket();
};

/// An operation that somebody else brings to its end.
class AsyncOp : public Operation {
 public:
  /// Only the first outcome counts.
  void finish(const std::optional<Failure>& failure = {});
  bool is_finished() const;
  int descriptor() override;

 protected:
  bool poll() override;

 private:
  mutable std::mutex mutex_;
  bool is_finished_ = false;
  std::optional<Failure> failure_;
  Descriptor event_;
};

}  // namespace farheap::client
