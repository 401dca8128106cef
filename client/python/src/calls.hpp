// Calls from Python into the library. They release the GIL, can be interrupted with Ctrl-C, and turn failures
// into Python exceptions.
#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <exception>
#include <optional>
#include <string>

#include "farheap/farheap.h"

namespace farheap::python {

namespace nb = nanobind;

/// A Python string or None.
using Text = std::optional<std::string>;

/// Returns the C string. Raises `ValueError` if `text` has a zero byte, at which the C interface would cut
/// it.
const char* checked_text(const std::string& text);
/// Like `checked_text`, but None gives a null pointer.
inline const char* text_or_null(const Text& text) { return text ? checked_text(*text) : nullptr; }
/// Returns a Python string. Bytes that are not valid UTF-8 are escaped.
nb::object decode(const char* text);

/// The error message for a call that is made while the thread is already inside the library.
inline constexpr const char* kReentry =
    "a signal or log handler called farheap from inside another of its calls; "
    "raise an exception there, or set a flag";

/// Hooks that run Python's signal handlers during waits, and pass log lines to `logging`. Waits also end
/// once `is_over` is set.
farheap_hooks interpreter_hooks(std::atomic<bool>& is_over);

/// Raises the `farheap.Error` for `status`. `rank` is the caller's, or -1 if it has none yet.
[[noreturn]] void raise_error(int status, const std::string& message, int rank = -1);

/// Blocks the calling thread until the process ends.
[[noreturn]] void park_thread();

/// Makes `call`, which may take the GIL or run Python code.
///
/// While the interpreter shuts down, it ends any other thread that asks for the GIL by unwinding that
/// thread's stack. Unwinding through a frame of the library or of nanobind would abort the process. So if the
/// unwinding starts, this blocks the thread for ever instead.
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

/// Marks the time for which a thread is inside a library call. A hook cannot throw through the C interface,
/// so a Python exception that is raised in a hook is stored here. It interrupts the call, and `run` rethrows
/// it.
class CallScope {
 public:
  CallScope();
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope();

  /// Whether this thread is already inside a call, as it is in a signal handler or a handler of `logging`.
  static bool is_active();

  /// Makes `call` without the GIL and returns its status, or raises the exception that a hook has stored.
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
