#include "client/python/src/operand.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <span>

#include "client/python/src/tensor.hpp"
#include "common/text.hpp"

namespace farheap::python {
namespace {

using namespace nb::literals;
using TypeCode = nb::dlpack::dtype_code;

/// The table of DLPack 1.3's C interface, through which a framework describes a tensor without a capsule.
struct Exchange {
  std::uint32_t major;
  std::uint32_t minor;
  const Exchange* older;
  std::array<void*, 3> unused;
  int (*describe)(PyObject*, nb::dlpack::dltensor*);
};

/// What is being described, for errors.
struct Subject {
  nb::handle array;
  const char* role;
  Use use;

  template <class... Parts>
  [[noreturn]] void refuse_value(const Parts&... parts) const {
    throw nb::value_error(cat(role, ' ', parts...).c_str());
  }
  template <class... Parts>
  [[noreturn]] void refuse_type(const Parts&... parts) const {
    throw nb::type_error(cat(role, ' ', parts...).c_str());
  }
};

template <class Number>
std::string tuple_text(std::span<Number> numbers) {
  std::string text;
  for (const auto number : numbers) text += cat(text.empty() ? "" : ", ", number);
  return cat('(', text, numbers.size() == 1 ? ",)" : ")");
}

std::string name_of(nb::dlpack::dtype type) {
  return nb::cast<std::string>(nb::module_::import_("farheap._dtypes").attr("name_of")(type.code, type.bits));
}

std::size_t count_of(const std::vector<std::size_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
}

/// Whether the elements fill a run of memory once the axes are put in the order of their strides.
template <class Number>
bool is_dense(std::span<const Number> shape, const Number* strides, Number unit) {
  std::vector<std::pair<Number, Number>> axes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) axes.emplace_back(strides[axis], shape[axis]);
  }
  std::ranges::sort(axes);
  for (const auto& [stride, length] : axes) {
    if (stride != unit) return false;
    unit *= length;
  }
  return true;
}

constexpr const char* kUseContiguous = "; use a contiguous array in its place, and copy between the two";

/// Fills in shape and size. `strides` may be null, and count `unit` for each element.
template <class Number>
void measure(Operand& operand, const Subject& subject, std::span<const Number> shape, const Number* strides,
             Number unit) {
  if (operand.type.lanes != 1 || operand.type.bits % 8 != 0)
    subject.refuse_type("has packed elements; view it as uint8");
  operand.shape.assign(shape.begin(), shape.end());
  operand.bytes = count_of(operand.shape) * (operand.type.bits / 8);
  if (strides == nullptr || operand.bytes == 0) return;
  Number row_major_stride = unit;
  for (std::size_t axis = shape.size(); axis-- > 0; row_major_stride *= shape[axis]) {
    if (shape[axis] != 1 && strides[axis] != row_major_stride) operand.is_contiguous = false;
  }
  if (operand.is_contiguous || is_dense(shape, strides, unit)) return;
  subject.refuse_value("is not contiguous: with shape ", tuple_text(shape), " and strides ",
                       tuple_text(std::span(strides, shape.size())),
                       " its elements have gaps, overlap or run backwards", kUseContiguous);
}

Operand from_tensor(const nb::dlpack::dltensor& tensor, const Subject& subject, nb::object holder) {
  const int kind = tensor.device.device_type;
  const bool on_gpu = kind == nb::device::cuda::value || kind == nb::device::cuda_managed::value;
  if (!on_gpu && kind != nb::device::cpu::value && kind != nb::device::cuda_host::value)
    subject.refuse_value("is on a device of DLPack's type ", kind, "; move it to the host or a CUDA GPU");
  Operand operand{.data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
                  .type = tensor.dtype,
                  .device = on_gpu ? tensor.device.device_id : kHost,
                  .holder = std::move(holder)};
  measure<std::int64_t>(operand, subject, {tensor.shape, static_cast<std::size_t>(tensor.ndim)},
                        tensor.strides, 1);
  return operand;
}

/// Null if the type has none that we can read.
const Exchange* exchange_of(nb::handle type) {
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return nullptr;
  const auto* exchange =
      static_cast<const Exchange*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  while (exchange != nullptr && exchange->major != nb::dlpack::major_version) exchange = exchange->older;
  return exchange != nullptr && exchange->describe != nullptr ? exchange : nullptr;
}

struct ArrayType {
  const Exchange* exchange;
  TensorKind tensor_kind;
};

/// A failed look-up is slow, so the last answer is kept.
ArrayType look_up(nb::handle type) {
  static nb::handle last_type;
  static ArrayType last{};
  if (type.is(last_type)) return last;
  const ArrayType found{exchange_of(type), tensor_kind_of(type)};
  last = found;
  std::exchange(last_type, type.inc_ref()).dec_ref();
  return found;
}

Operand through_exchange(const Exchange& exchange, const Subject& subject) {
  nb::dlpack::dltensor tensor;
  if (exchange.describe(subject.array.ptr(), &tensor) != 0) {
    nb::python_error cause;
    nb::raise_from(cause, PyExc_ValueError, "%s has no dense memory on the host or a GPU", subject.role);
  }
  return from_tensor(tensor, subject, nb::borrow(subject.array));
}

TypeCode code_of_format(std::string_view format, const Subject& subject) {
  std::string_view letter = format;
  if (letter.size() > 1 && std::string_view("@=<").find(letter[0]) != std::string_view::npos)
    letter.remove_prefix(1);
  const auto is_among = [&](std::string_view letters) {
    return letter.size() == 1 && letters.find(letter[0]) != std::string_view::npos;
  };
  if (is_among("efd")) return TypeCode::Float;
  if (is_among("bhilqn")) return TypeCode::Int;
  if (is_among("BHILQNc")) return TypeCode::UInt;
  if (is_among("?")) return TypeCode::Bool;
  if (letter == "Zf" || letter == "Zd") return TypeCode::Complex;
  subject.refuse_type("has elements of format ", quote(format),
                      ", which are no numbers in this machine's byte order; convert it, or view it as uint8");
}

std::optional<Operand> through_buffer(const Subject& subject) {
  if (PyObject_CheckBuffer(subject.array.ptr()) == 0) return std::nullopt;
  auto view = std::make_unique<Py_buffer>();
  if (PyObject_GetBuffer(subject.array.ptr(), view.get(), PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();  // CuPy has the protocol and refuses it
    return std::nullopt;
  }
  const Py_buffer& buffer = *view;
  Operand operand{.data = static_cast<std::byte*>(buffer.buf),
                  .holder = nb::capsule(view.release(), [](void* held) noexcept {
                    PyBuffer_Release(std::unique_ptr<Py_buffer>(static_cast<Py_buffer*>(held)).get());
                  })};
  if (buffer.readonly != 0 && subject.use == Use::write) subject.refuse_value("is read-only");
  const TypeCode code = code_of_format(buffer.format != nullptr ? buffer.format : "B", subject);
  operand.type = {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * buffer.itemsize), 1};
  measure<Py_ssize_t>(operand, subject, {buffer.shape, static_cast<std::size_t>(buffer.ndim)}, buffer.strides,
                      buffer.itemsize);
  return operand;
}

Operand through_capsule(const Subject& subject) {
  if (!nb::hasattr(subject.array, "__dlpack__")) {
    subject.refuse_type("is of type ", nb::inst_name(subject.array).c_str(),
                        ", which is no array; pass a farheap.Array, or one of NumPy, PyTorch or CuPy");
  }
  // -1 asks a GPU's array not to wait for anything: the operation goes on the stream that made the data.
  const int kind = nb::cast<std::pair<int, int>>(subject.array.attr("__dlpack_device__")()).first;
  const bool has_streams = kind == nb::device::cuda::value || kind == nb::device::cuda_managed::value;
  const nb::object capsule =
      subject.array.attr("__dlpack__")("stream"_a = has_streams ? nb::object(nb::int_(-1)) : nb::none());
  const auto array = nb::cast<nb::ndarray<nb::ro>>(capsule, false);
  const nb::dlpack::dltensor tensor{const_cast<void*>(array.data()),
                                    {array.device_type(), array.device_id()},
                                    static_cast<std::int32_t>(array.ndim()),
                                    array.dtype(),
                                    const_cast<std::int64_t*>(array.shape_ptr()),
                                    const_cast<std::int64_t*>(array.stride_ptr())};
  return from_tensor(tensor, subject, nb::borrow(subject.array));
}

Operand through_dlpack(const Exchange* exchange, const Subject& subject) {
  return exchange != nullptr ? through_exchange(*exchange, subject) : through_capsule(subject);
}

/// The usual tensor is described here. Python refuses any other by name, or views it in a type that DLPack
/// has.
Operand describe_tensor(ArrayType type, const Subject& subject) {
  if (type.exchange != nullptr && type.tensor_kind == TensorKind::plain) {
    nb::dlpack::dltensor tensor;
    if (type.exchange->describe(subject.array.ptr(), &tensor) != 0) {
      PyErr_Clear();
    } else if (tensor.dtype.lanes == 1) {
      Operand operand = from_tensor(tensor, subject, nb::borrow(subject.array));
      if (is_as_described(subject.array, operand)) return operand;
    }
  }
  const nb::object parts =
      nb::module_::import_("farheap._tensors").attr("for_dlpack")(subject.array, subject.role);
  const auto [view, element] = nb::cast<std::pair<nb::object, std::pair<std::uint8_t, std::uint8_t>>>(parts);
  Operand operand = through_dlpack(type.exchange, {view, subject.role, subject.use});
  operand.type = {element.first, element.second, 1};
  operand.holder = nb::borrow(subject.array);
  return operand;
}

bool have_same_shape(const Operand& first, const Operand& second) {
  if (first.bytes != second.bytes) return false;
  if (first.shape.size() <= 1 || second.shape.size() <= 1 || first.shape == second.shape) return true;
  std::array shapes{first.shape, second.shape};
  for (std::vector<std::size_t>& shape : shapes) std::erase(shape, 1);
  return shapes[0].size() <= 1 || shapes[1].size() <= 1 || shapes[0] == shapes[1];
}

}  // namespace

Operand describe_dense(nb::handle array, const char* role, Use use) {
  if (const Operand* ours = nullptr; nb::try_cast(array, ours, false) && ours != nullptr) return *ours;
  const Subject subject{array, role, use};
  if (std::optional<Operand> operand = through_buffer(subject)) return std::move(*operand);
  const ArrayType type = look_up(array.type());
  return type.tensor_kind != TensorKind::none ? describe_tensor(type, subject)
                                              : through_dlpack(type.exchange, subject);
}

Operand describe_contiguous(nb::handle array, const char* role, Use use) {
  Operand operand = describe_dense(array, role, use);
  if (!operand.is_contiguous)
    Subject{array, role, use}.refuse_value("is not contiguous: its axes are in another order",
                                           kUseContiguous);
  return operand;
}

Operand describe(nb::handle array, const char* role, Use use) {
  Operand operand = describe_contiguous(array, role, use);
  if (use == Use::write) mark_written(operand);
  return operand;
}

std::string shape_text(const Operand& operand) { return tuple_text(std::span(operand.shape)); }

void check_same_type(const Operand& to, const Operand& source) {
  if (to.type == source.type) return;
  throw nb::type_error(cat("the destination holds ", name_of(to.type), " and the source ",
                           name_of(source.type), "; convert one, since farheap only copies")
                           .c_str());
}

void check_match(const Operand& to, const Operand& source) {
  check_same_type(to, source);
  if (have_same_shape(to, source)) return;
  throw nb::value_error(cat("the destination has shape ", shape_text(to), " and the source ",
                            shape_text(source), "; slice or reshape one to match")
                            .c_str());
}

void bind_operands(nb::module_& module) {
  using Type = std::pair<std::uint8_t, std::uint8_t>;
  nb::class_<Operand>(module, "Operand")
      .def("__init__",
           [](Operand* self, std::uintptr_t address, Type type, std::vector<std::size_t> shape, int device,
              nb::object holder) {
             const std::size_t bytes = count_of(shape) * (type.second / 8);
             new (self) Operand{reinterpret_cast<std::byte*>(address),  // NOLINT(performance-no-int-to-ptr)
                                bytes,
                                {type.first, type.second, 1},
                                std::move(shape),
                                device,
                                std::move(holder)};
           })
      .def_prop_ro(
          "address", [](const Operand& self) { return reinterpret_cast<std::uintptr_t>(self.data); },
          "The address of the first element in this process.")
      .def_ro("nbytes", &Operand::bytes, "The size in bytes.")
      .def_prop_ro(
          "shape", [](const Operand& self) { return nb::tuple(nb::cast(self.shape)); },
          "The length of each axis.")
      .def_prop_ro("_type",
                   [](const Operand& self) {
                     return Type{self.type.code, self.type.bits};
                   })
      .def_ro("_device", &Operand::device)
      .def_ro("_is_contiguous", &Operand::is_contiguous)
      .def_ro("_holder", &Operand::holder)
      .def(
          "_export",
          [](const Operand& self) {
            const bool on_gpu = self.device != kHost;
            return nb::ndarray<nb::array_api>(
                self.data, self.shape.size(), self.shape.data(), self.holder, nullptr, self.type,
                on_gpu ? nb::device::cuda::value : nb::device::cpu::value, on_gpu ? self.device : 0);
          },
          nb::rv_policy::reference);
  module.def(
      "describe",
      [](nb::handle array, const char* role, bool is_written) {
        return describe(array, role, Use{is_written});
      },
      "array"_a.none(), "role"_a, "is_written"_a);
  module.def(
      "describe_dense",
      [](nb::handle array, const char* role, bool is_writable) {
        return describe_dense(array, role, Use{is_writable});
      },
      "array"_a.none(), "role"_a, "is_writable"_a);
  module.def(
      "describe_offered",
      [](nb::handle array) { return describe_contiguous(array, "the array", Use::write); }, "array"_a.none());
  module.def("mark_written", mark_written);
  module.def("check_match", check_match);
}

}  // namespace farheap::python
