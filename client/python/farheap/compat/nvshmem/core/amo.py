"""Atomics, which the calling thread waits for. Each acts on element `offset` of `target` on `remote_pe`.

A buffer has no element type, so it needs a `dtype`.
"""

from __future__ import annotations

import operator
from typing import Any, Literal, Protocol

import farheap

from .._impl.buffers import is_buffer
from .._impl.operands import elements, in_memory_order, type_name
from .._impl.runtime import runtime
from .._impl.translation import translated

__all__ = [
    "atomic_add",
    "atomic_and",
    "atomic_compare_swap",
    "atomic_fetch",
    "atomic_fetch_add",
    "atomic_fetch_and",
    "atomic_fetch_inc",
    "atomic_fetch_or",
    "atomic_fetch_xor",
    "atomic_inc",
    "atomic_or",
    "atomic_set",
    "atomic_swap",
    "atomic_xor",
]


def _word(target: Any, offset: int, dtype: Any) -> farheap.Array:
    memory = in_memory_order(target, "the target", is_written=True)
    if dtype is None and is_buffer(target):
        raise TypeError("the target is a buffer, which has no type; pass a dtype")
    name = memory.dtype if dtype is None else type_name(dtype)
    if name != memory.dtype and not is_buffer(target):
        raise TypeError(f"dtype is {name}, and the target holds {memory.dtype}; leave dtype out")
    words = elements(memory, name)
    if not 0 <= operator.index(offset) < len(words):
        raise ValueError(f"offset is {offset}, and the target has {len(words)} elements")
    return words[offset]


class _Update(Protocol):
    def __call__(
        self, target: Any, value: Any, remote_pe: int = -1, *, offset: int = 0, dtype: Any = None
    ) -> Any: ...


def _update(name: str, op: Literal["set", "add", "and", "or", "xor"], *, fetches: bool) -> _Update:
    def update(target: Any, value: Any, remote_pe: int = -1, *, offset: int = 0, dtype: Any = None) -> Any:
        if value is None:
            raise TypeError("value is None, and must be a number")
        former = runtime().job.fetch(_word(target, offset, dtype), remote_pe, value, op=op)
        return former if fetches else None

    update.__name__ = update.__qualname__ = name
    return translated(update)


atomic_set = _update("atomic_set", "set", fetches=False)
atomic_swap = _update("atomic_swap", "set", fetches=True)
atomic_add = _update("atomic_add", "add", fetches=False)
atomic_fetch_add = _update("atomic_fetch_add", "add", fetches=True)
atomic_and = _update("atomic_and", "and", fetches=False)
atomic_fetch_and = _update("atomic_fetch_and", "and", fetches=True)
atomic_or = _update("atomic_or", "or", fetches=False)
atomic_fetch_or = _update("atomic_fetch_or", "or", fetches=True)
atomic_xor = _update("atomic_xor", "xor", fetches=False)
atomic_fetch_xor = _update("atomic_fetch_xor", "xor", fetches=True)


@translated
def atomic_fetch(target: Any, remote_pe: int = -1, *, offset: int = 0, dtype: Any = None) -> Any:
    return runtime().job.fetch(_word(target, offset, dtype), remote_pe)


@translated
def atomic_inc(target: Any, remote_pe: int = -1, *, offset: int = 0, dtype: Any = None) -> None:
    runtime().job.fetch(_word(target, offset, dtype), remote_pe, 1)


@translated
def atomic_fetch_inc(target: Any, remote_pe: int = -1, *, offset: int = 0, dtype: Any = None) -> Any:
    return runtime().job.fetch(_word(target, offset, dtype), remote_pe, 1)


@translated
def atomic_compare_swap(
    target: Any, cond: Any, value: Any, remote_pe: int = -1, *, offset: int = 0, dtype: Any = None
) -> Any:
    return runtime().job.compare_swap(_word(target, offset, dtype), remote_pe, cond, value)
