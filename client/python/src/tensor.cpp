#include "client/python/src/tensor.hpp"

namespace farheap::python {
namespace {

/// Looked up once, since a put costs little more than these would. They are never released.
struct Torch {
  static nb::handle kept(nb::handle owner, const char* name) { return nb::getattr(owner, name).release(); }

  nb::handle module;
  nb::handle tensor = kept(module, "Tensor");
  nb::handle int8 = kept(module, "int8");
  nb::handle uint8 = kept(module, "uint8");
  nb::handle dtype = PyUnicode_InternFromString("dtype");
  nb::handle is_conj = PyUnicode_InternFromString("is_conj");
  nb::handle is_neg = PyUnicode_InternFromString("is_neg");
  nb::handle nbytes = PyUnicode_InternFromString("nbytes");
  nb::handle storage_offset = PyUnicode_InternFromString("storage_offset");
  nb::handle untyped_storage = PyUnicode_InternFromString("untyped_storage");
  nb::handle mark_written = kept(nb::module_::import_("farheap._tensors"), "mark_written");
};

const Torch* known_torch = nullptr;  // until the first tensor; the GIL guards it

bool is_held_by_tensor(const Operand& operand) {
  return known_torch != nullptr && operand.holder.is_valid() &&
         PyObject_TypeCheck(operand.holder.ptr(),
                            reinterpret_cast<PyTypeObject*>(known_torch->tensor.ptr())) != 0;
}

}  // namespace

TensorKind tensor_kind_of(nb::handle type) {
  const nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  const nb::object tensor = module.is_valid() ? nb::getattr(module, "Tensor", nb::none()) : nb::none();
  if (tensor.is_none() || PyObject_IsSubclass(type.ptr(), tensor.ptr()) != 1) return TensorKind::none;
  if (known_torch == nullptr) known_torch = new Torch{module};
  const nb::object dispatch = nb::getattr(type, "__torch_dispatch__");
  return dispatch.is(nb::getattr(tensor, "__torch_dispatch__")) ? TensorKind::plain : TensorKind::dispatching;
}

bool is_as_described(nb::handle tensor, const Operand& described) {
  using Code = nb::dlpack::dtype_code;
  const Torch& torch = *known_torch;
  const auto code = static_cast<Code>(described.type.code);
  if (nb::cast<bool>(tensor.attr(torch.is_neg)())) return false;
  if (code == Code::Complex && nb::cast<bool>(tensor.attr(torch.is_conj)())) return false;
  if (described.type.bits == 8 && (code == Code::Int || code == Code::UInt)) {  // so are int1 to uint7
    const nb::object dtype = nb::getattr(tensor, torch.dtype);
    if (!dtype.is(torch.int8) && !dtype.is(torch.uint8)) return false;
  }
  if (described.bytes == 0) return true;
  const std::size_t offset =
      nb::cast<std::size_t>(tensor.attr(torch.storage_offset)()) * described.type.bits / 8;
  if (reinterpret_cast<std::uintptr_t>(described.data) <= offset) return false;
  const nb::object storage = tensor.attr(torch.untyped_storage)();
  return offset + described.bytes <= nb::cast<std::size_t>(storage.attr(torch.nbytes)());
}

std::optional<std::uintptr_t> current_stream_of(const Operand& operand) {
  if (!is_held_by_tensor(operand)) return std::nullopt;
  static const nb::handle find = Torch::kept(known_torch->module.attr("_C"), "_cuda_getCurrentRawStream");
  return nb::cast<std::uintptr_t>(find(operand.device));
}

void mark_written(const Operand& operand) {
  if (operand.bytes > 0 && is_held_by_tensor(operand)) known_torch->mark_written(operand.holder);
}

}  // namespace farheap::python
