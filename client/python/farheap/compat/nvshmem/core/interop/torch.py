"""Symmetric memory as PyTorch's tensors. `memory` describes each call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import farheap

from ..._impl import heap
from ..._impl.buffers import Buffer, buffer_of
from ..._impl.operands import in_memory_order, view_like
from ..._impl.translation import translated

if TYPE_CHECKING:
    from torch import Tensor

__all__ = [
    "bytetensor",
    "free_tensor",
    "get_peer_tensor",
    "register_external_tensor",
    "tensor",
    "tensor_get_buffer",
    "unregister_external_tensor",
]

_view = farheap.Array.torch


@translated
def tensor(
    shape: Any, dtype: Any = "float32", release: bool = False, morder: str = "C", except_on_del: bool = True
) -> Tensor:
    """A `dtype` of None is PyTorch's default."""
    import torch

    element = torch.get_default_dtype() if dtype is None else dtype
    return cast("Tensor", heap.allocate_view(shape, element, release, morder, _view))


@translated
def bytetensor(
    shape: Any, dtype: Any = None, release: bool = False, morder: str = "C", except_on_del: bool = True
) -> Tensor:
    """A tensor of uint8. As in NVSHMEM4Py, `dtype` has no effect."""
    return cast("Tensor", heap.allocate_view(shape, "uint8", release, morder, _view))


@translated
def free_tensor(tensor: Tensor) -> None:
    """The memory goes once `tensor` and its views have gone too."""
    heap.free(tensor)


@translated
def tensor_get_buffer(tensor: Tensor) -> tuple[Buffer, int, str]:
    """Its memory, its size in bytes, and the name of its type."""
    memory = in_memory_order(tensor, "the tensor")
    return buffer_of(memory), memory.nbytes, f"torch.{memory.dtype}"


@translated
def get_peer_tensor(tensor: Tensor, peer_pe: int | None = None) -> Tensor:
    return cast("Tensor", view_like(heap.peer(tensor, peer_pe), tensor, _view))


@translated
def register_external_tensor(tensor: Tensor) -> Tensor:
    return cast("Tensor", view_like(heap.adopt(tensor), tensor, _view))


@translated
def unregister_external_tensor(tensor: Tensor) -> None:
    heap.free(tensor)
