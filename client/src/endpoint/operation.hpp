// The operations that stand behind `farheap_operation`.
#pragma once

#include "client/src/endpoint/session.hpp"

namespace farheap::client {

/// A transfer, message or wait that has been started. Any thread may call its functions.
class Operation {
 public:
  virtual ~Operation() = default;

  /// Returns true once the operation has succeeded, and false if the time passes first. Throws if the
  /// operation has failed, or if the wait is interrupted.
  bool wait(std::uint64_t timeout_ns, const Hooks& hooks);
  /// Makes the result of a successful operation final. Returns false if a cancel came first.
  virtual bool take_result() { return true; }
  /// Returns a descriptor that becomes readable when the operation ends. The caller must close it.
  virtual int descriptor() = 0;
  /// Asks for the operation to end early, if its kind allows that. It does not wait.
  virtual void cancel() {}
  /// Returns the message of a receive that has succeeded, and otherwise null.
  virtual const farheap_message* message() { return nullptr; }

 private:
  /// Returns whether the operation has succeeded, and throws if it has failed.
  virtual bool poll() = 0;
  /// Is called when a wait has been interrupted, or has run out of time.
  virtual void note_abandoned_wait() {}
};

/// Succeeds when every command that had been started on the session before its creation has completed.
class SessionOp final : public Operation {
 public:
  explicit SessionOp(std::shared_ptr<Session> session) : session_(std::move(session)) {}

  int descriptor() override { return session_->descriptor_for(end_); }

 private:
  bool poll() override;

  std::shared_ptr<Session> session_;
  impl::Ticket end_ = session_->next_ticket();
};

/// An operation that ends when some thread calls `finish`.
class AsyncOp : public Operation {
 public:
  /// Ends the operation, with success unless `failure` is given. Only the first call counts.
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
