"""Symmetric memory as CuPy's arrays, or as NumPy's in host memory. `memory` describes each call."""

from __future__ import annotations

from typing import Any

import numpy as np

import farheap

from ..._impl import heap
from ..._impl.buffers import Buffer, buffer_of
from ..._impl.operands import in_memory_order, view_like
from ..._impl.translation import translated

__all__ = [
    "array",
    "array_get_buffer",
    "bytearray",
    "free_array",
    "get_peer_array",
    "register_external_array",
    "unregister_external_array",
]


def _view(memory: farheap.Array) -> Any:
    return memory.cupy() if memory.memory == "gpu" else memory.numpy()


@translated
def array(
    shape: Any, dtype: Any = "float32", release: bool = False, morder: str = "C", except_on_del: bool = True
) -> Any:
    with heap.allocating():
        return heap.allocate_view(shape, np.dtype(dtype), release, morder, _view)


@translated
def bytearray(
    shape: Any,
    dtype: Any = None,
    release: bool = False,
    device_id: int | None = None,
    morder: str = "C",
    except_on_del: bool = True,
) -> Any:
    """An array of int8. As in NVSHMEM4Py, `dtype` and `device_id` have no effect."""
    return heap.allocate_view(shape, "int8", release, morder, _view)


@translated
def free_array(array: Any) -> None:
    """The memory goes once `array` and its views have gone too."""
    heap.free(array)


@translated
def array_get_buffer(array: Any) -> tuple[Buffer, int, str]:
    """Its memory, its size in bytes, and the name of its type."""
    memory = in_memory_order(array, "the array")
    return buffer_of(memory), memory.nbytes, memory.dtype


@translated
def get_peer_array(array: Any, peer_pe: int | None = None) -> Any:
    return view_like(heap.peer(array, peer_pe), array, _view)


@translated
def register_external_array(array: Any) -> Any:
    return view_like(heap.adopt(array), array, _view)


@translated
def unregister_external_array(array: Any) -> None:
    heap.free(array)
