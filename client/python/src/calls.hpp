// How Python enters the library: without the GIL, open to Ctrl-C, and with failures as exceptions.
#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <exception>
#include <optional>
#include <string>

#include "farheap/farheap.h"

namespace farheap::python {

namespace nb = nanobind;

using Text = std::optional<std::string>;

/// Raises `ValueError` for text with a zero byte, at which the C interface would cut it.
const char* checked_text(const std::string& text);
inline const char* text_or_null(const Text& text) { return text ? checked_text(*text) : nullptr; }
nb::object decode(const char* text);

inline constexpr const char* kReentry =
    "a signal or log handler called farheap from inside another of its calls; "
    "raise an exception there, or set a flag";

/// Hooks that run Python's signal handlers during waits, and pass log lines to `logging`. Waits also end
/// once `is_over` is set.
farheap_hooks interpreter_hooks(std::atomic<bool>& is_over);

/// Raises the `farheap.Error` for `status`. `rank` is the caller's, or -1 if it has none yet.
[[noreturn]] void raise_error(int status, const std::string& message, int rank = -1);

[[noreturn]] void park_thread();

/// While the interpreter shuts down, it ends any other thread that asks for the GIL by unwinding its stack.
/// That aborts the process if the stack has a frame of the library's or of nanobind's. This makes `call`,
/// which may take the GIL or run Python code, and parks the thread for good if that happens.
template <class Call>
void parking_at_shutdown(Call call) {
  struct Guard {
    ~Guard() {
      if (is_unwinding && std::uncaught_exceptions() == exceptions) park_thread();
    }
    bool is_unwinding = true;
    int exceptions = std::uncaught_exceptions();  // that kind of unwinding has no exception
  } guard;
  call();
  guard.is_unwinding = false;
}

/// Releases the GIL for as long as it lives. Unlike nanobind's, it is safe while the interpreter shuts down.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    parking_at_shutdown([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// A thread's stay inside the library. A hook cannot throw through the C interface, so an exception that it
/// meets waits here, and ends the call.
class CallScope {
 public:
  CallScope();
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope();

  /// Whether this thread is inside already: in a signal handler, or in a handler of `logging`.
  static bool is_active();

  template <class Call>
  farheap_status run(Call call) {
    const farheap_status status = [&] {
      const ReleasedGil released;
      return call();
    }();
    if (pending_) throw std::move(*pending_);
    return status;
  }

 private:
  friend farheap_hooks interpreter_hooks(std::atomic<bool>& is_over);

  static void log(farheap_log_level level, const char* line, void* context);
  static int is_interrupted(void* is_over);

  CallScope* outer_;
  std::optional<nb::python_error> pending_;
};

}  // namespace farheap::python
