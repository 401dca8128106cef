// farheap._core: the C interface as Python calls it. The package around it is the interface for users.
#include <nanobind/stl/pair.h>

#include "client/python/src/job.hpp"
#include "client/python/src/operand.hpp"
#include "common/auto_started_daemons.hpp"
#include "common/failure.hpp"
#include "common/units.hpp"

namespace {

namespace python = farheap::python;
namespace nb = nanobind;

void translate_failure(const std::exception_ptr& thrown, void* /*payload*/) {
  // A null pointer means that the interpreter is ending this thread, inside Python code that a binding has
  // called.
  if (!thrown) python::park_thread();
  try {
    std::rethrow_exception(thrown);
  } catch (const farheap::Failure& failure) {
    try {
      python::raise_error(static_cast<int>(failure.code()), failure.what());
    } catch (nb::python_error& error) {
      error.restore();
    }
  }
}

}  // namespace

NB_MODULE(_core, module) {       // NOLINT: nanobind's macro
  nb::set_leak_warnings(false);  // a framework may hold arrays to the very end
  nb::register_exception_translator(translate_failure);

  module.def("version", farheap_version);
  module.def("make_unique_id", [] {
    farheap_unique_id id{};
    const farheap_status status = python::CallScope().run([&] { return farheap_make_unique_id(&id); });
    if (status != FARHEAP_OK) python::raise_error(status, farheap_last_error());
    return nb::str(id.text);
  });
  module.def("machine", [] {  // equal for processes that would share an auto-started daemon
    return std::pair(farheap::machine_fingerprint(), farheap::fingerprint(farheap::local_daemon_socket()));
  });
  module.def("parse_seconds", [](const char* name, const char* text) {
    try {
      return std::chrono::duration<double>(farheap::parse_duration(text)).count();
    } catch (const farheap::Failure& failure) {
      throw farheap::Failure(failure.code(), name, ": ", failure.what());
    }
  });
  python::bind_operands(module);
  nb::class_<python::Job> job = python::bind_job(module);
  python::bind_operations(job);
  python::bind_teams(module);
  python::bind_endpoints(module);
  python::bind_gpus(module);
  python::bind_baseline(module);
}
