// Reads the properties of a PyTorch tensor that DLPack does not report.
#pragma once

#include <cstdint>
#include <optional>

#include "client/python/src/operand.hpp"

namespace farheap::python {

/// Whether a Python type is a PyTorch tensor, and of which kind.
enum class TensorKind {
  none,
  plain,
  /// A subclass with operators of its own, such as DTensor, whose memory need not hold its values.
  dispatching,
};

/// Classifies the Python type `type`.
TensorKind tensor_kind_of(nb::handle type);
/// Whether the memory that DLPack has `described` exists, and holds the values of the plain `tensor` in the
/// described type.
bool is_as_described(nb::handle tensor, const Operand& described);
/// Returns PyTorch's current stream on the operand's GPU, or nothing unless a tensor holds the operand's
/// memory.
std::optional<std::uintptr_t> current_stream_of(const Operand& operand);
/// If a tensor holds the memory of `operand`, tells autograd that its values change.
void mark_written(const Operand& operand);

}  // namespace farheap::python
