"""Turns any argument into a range of memory, since NVSHMEM ignores shapes and the order of axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import farheap
from farheap import _core, _dtypes, _layouts

from .buffers import is_buffer, is_closed
from .runtime import runtime


def reversed_axes(array: Any) -> Any:
    return array.permute(tuple(reversed(range(array.ndim)))) if hasattr(array, "permute") else array.T


def in_memory_order(memory: Any, role: str, *, is_written: bool = False) -> farheap.Array:
    """The same memory as a `farheap.Array`, whose axes are in the order in which they lie in memory."""
    job_state = runtime().job._job_state
    if is_closed(memory):
        raise ValueError(f"{role} is a buffer that has been freed")
    owner = getattr(memory, "owner", None) if is_buffer(memory) else None
    if isinstance(owner, farheap.Array) and (owner.address, owner.nbytes) == (
        int(memory.handle),
        memory.size,
    ):
        return owner
    own = _core.describe_dense(memory, role, is_written)
    shape = (
        own.shape if own._is_contiguous else [own.shape[axis] for axis in _layouts.memory_order(memory, role)]
    )
    return farheap.Array(job_state, own.address, _dtypes.of(own), shape, own._device, own._holder)


def view_like(array: farheap.Array, model: Any, view: Callable[[farheap.Array], Any]) -> Any:
    """Undoes `in_memory_order(model)` for an array that was derived from it."""
    if _core.describe_dense(model, "the array", False)._is_contiguous:
        return view(array)
    return _layouts.in_order_of(model, "the array", view(array))


def elements(array: farheap.Array, dtype: str) -> farheap.Array:
    """As many whole elements of `dtype` as the bytes of `array` hold, in one row."""
    spare = array.nbytes % _dtypes.parse(dtype).itemsize
    return (array.view("uint8")[:-spare] if spare else array).view(dtype)


_C_NAMES = {
    "half": "float16",
    "fp16": "float16",
    "float": "float32",
    "double": "float64",
    "char": "int8",
    "schar": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "long": "int64",
    "longlong": "int64",
    "ptrdiff": "int64",
    "ulong": "uint64",
    "ulonglong": "uint64",
    "size": "uint64",
}


def type_name(dtype: Any) -> str:
    """farheap's name for a type of NVSHMEM's, such as "float" or "int32_t", or of a framework's."""
    if isinstance(dtype, str):
        dtype = _C_NAMES.get(dtype, dtype.removesuffix("_t"))
    return _dtypes.parse(dtype).name
