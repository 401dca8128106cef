#include "client/python/src/calls.hpp"

#include <unistd.h>

#include <cstring>
#include <utility>

#include "common/text.hpp"

namespace farheap::python {
namespace {

thread_local CallScope* innermost = nullptr;

/// Holds the GIL for as long as it lives. nanobind's constructor is `noexcept`, so it would abort the process
/// if the interpreter began to shut down while it waited.
class HeldGil {
 public:
  HeldGil() {
    parking_at_shutdown([this] { state_ = PyGILState_Ensure(); });
  }
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;
  ~HeldGil() {
    parking_at_shutdown([this] { PyGILState_Release(state_); });
  }

 private:
  PyGILState_STATE state_{};
};

/// The references are held outside `parking_at_shutdown`, since a thread must not drop any without the GIL.
template <class... Arguments>
nb::object call_python(const char* module, const char* function, const Arguments&... arguments) {
  nb::object callable;
  nb::object result;
  parking_at_shutdown([&] { callable = nb::module_::import_(module).attr(function); });
  parking_at_shutdown([&] { result = callable(arguments...); });
  return result;
}

}  // namespace

const char* checked_text(const std::string& text) {
  if (text.find('\0') != std::string::npos)
    throw nb::value_error(cat(quote(text), " has a zero byte, which no name or option may").c_str());
  return text.c_str();
}

nb::object decode(const char* text) {
  const auto length = static_cast<Py_ssize_t>(std::strlen(text));
  return nb::steal(PyUnicode_DecodeUTF8(text, length, "backslashreplace"));
}

farheap_hooks interpreter_hooks(std::atomic<bool>& is_over) {
  return {CallScope::log, CallScope::is_interrupted, &is_over};
}

void raise_error(int status, const std::string& message, int rank) {
  const nb::object error =
      call_python("farheap._errors", "for_status", status, decode(message.c_str()), rank);
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

CallScope::CallScope() : outer_(std::exchange(innermost, this)) {}

CallScope::~CallScope() { innermost = outer_; }

bool CallScope::is_active() { return innermost != nullptr; }

void park_thread() {
  for (;;) pause();
}

void CallScope::log(farheap_log_level level, const char* line, void* /*context*/) {
  if (!nb::is_alive() || Py_IsInitialized() == 0) return;
  const HeldGil gil;
  try {
    call_python("farheap._logging", "emit", static_cast<int>(level), decode(line));
  } catch (nb::python_error& error) {
    if (innermost != nullptr && !innermost->pending_) {
      innermost->pending_.emplace(std::move(error));
    } else {
      parking_at_shutdown([&] { error.discard_as_unraisable("farheap's log"); });
    }
  }
}

int CallScope::is_interrupted(void* is_over) {
  if (static_cast<std::atomic<bool>*>(is_over)->load()) return 1;
  if (innermost == nullptr) return 0;                  // the caller is C++ that was given the job's handle
  if (!innermost->pending_ && gettid() == getpid()) {  // only the main thread runs signal handlers
    const HeldGil gil;
    if (PyErr_CheckSignals() != 0) innermost->pending_.emplace();
  }
  return innermost->pending_ ? 1 : 0;
}

}  // namespace farheap::python
