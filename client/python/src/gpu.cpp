// The few CUDA driver calls that order farheap's operations with the streams of any framework.
#include "common/cuda/gpu.hpp"

#include <nanobind/stl/shared_ptr.h>

#include "client/python/src/job.hpp"

namespace farheap::python {
namespace {

using SharedGpu = std::shared_ptr<cuda::Gpu>;

/// A CUDA event. Querying it does not disturb a graph that is being captured.
class Event {
 public:
  explicit Event(SharedGpu gpu) : gpu_(std::move(gpu)) {
    const cuda::Current current(*gpu_);
    cuda::check(cuda::driver().create_event(&event_, cuda::kEventWithoutTiming), "create a CUDA event");
  }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() { cuda::find_driver()->destroy_event(event_); }

  void record(Address stream) const {
    const cuda::Current current(*gpu_);
    cuda::check(cuda::driver().record_event(event_, pointer_to<cuda::OpaqueStream>(stream)),
                "mark a stream, which must be of the rank's GPU");
  }
  bool is_passed() const {
    const cuda::Current current(*gpu_);
    const cuda::RelaxedCaptureScope relaxed_capture;
    const cuda::Result result = cuda::driver().query_event(event_);
    if (result != cuda::kNotReady) cuda::check(result, "finish a stream's work");
    return result == cuda::kSuccess;
  }

 private:
  SharedGpu gpu_;
  cuda::Event event_ = nullptr;
};

}  // namespace

void bind_gpus(nb::module_& module) {
  nb::class_<cuda::Gpu>(module, "Gpu")
      .def("__init__",
           [](cuda::Gpu* self, cuda::Ordinal ordinal) {
             cuda::check(cuda::driver().init(0), "initialise CUDA");
             new (self) cuda::Gpu(ordinal);
           })
      .def_static("ordinal_holding", [](Address address) { return cuda::Gpu::holding(pointer_to(address)); })
      .def_prop_ro("ordinal", &cuda::Gpu::ordinal)
      .def("as_current",
           [](const cuda::Gpu& self, const nb::callable& call) {
             const cuda::Current current(self);
             return call();
           })
      .def("is_capturing", [](const cuda::Gpu& self, Address stream) {
        const cuda::Current current(self);
        int status = 0;
        cuda::check(cuda::driver().is_capturing(pointer_to<cuda::OpaqueStream>(stream), &status),
                    "use the default stream");
        return status != 0;
      });
  nb::class_<Event>(module, "Event")
      .def(nb::init<SharedGpu>())
      .def("record", &Event::record)
      .def("is_passed", &Event::is_passed);
}

}  // namespace farheap::python
