// Finds out where the elements of any Python array are, and exports farheap's arrays to frameworks.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstddef>
#include <string>
#include <vector>

namespace farheap::python {

namespace nb = nanobind;

/// The `device` of an operand in host memory.
inline constexpr int kHost = -1;

/// A dense array: one whose elements fill a run of memory, with its axes in any order.
struct Operand {
  std::byte* data = nullptr;
  std::size_t bytes = 0;
  nb::dlpack::dtype type;
  std::vector<std::size_t> shape;
  int device = kHost;         ///< `kHost` or a GPU's ordinal.
  nb::object holder;          ///< It keeps the memory alive.
  bool is_contiguous = true;  ///< The elements are in row-major order.
};

/// Whether a call reads an array or writes to it.
enum class Use : bool { read, write };

/// Describes `array`. Raises `TypeError` or `ValueError` unless it is dense and allows `use`. `role` is the
/// array's name in that error.
Operand describe_dense(nb::handle array, const char* role, Use use);
/// Like `describe_dense`, but the array must also be contiguous.
Operand describe_contiguous(nb::handle array, const char* role, Use use);
/// Like `describe_contiguous`, and it also tells autograd if the array will be written.
Operand describe(nb::handle array, const char* role, Use use);
/// Returns the shape as Python prints it.
std::string shape_text(const Operand& operand);
/// Raises unless `to` has the type of `source`.
void check_same_type(const Operand& to, const Operand& source);
/// Raises unless `to` has the type and the shape of `source`. An array with one axis matches any shape of the
/// same size.
void check_match(const Operand& to, const Operand& source);

/// Defines `Operand` and the functions above in the module.
void bind_operands(nb::module_& module);

}  // namespace farheap::python
