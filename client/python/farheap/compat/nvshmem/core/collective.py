"""Collectives. One side sets the count, as in NVSHMEM4Py, and the other may be longer than it needs."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import Any, Literal

import farheap

from .._impl.operands import elements, in_memory_order, type_name
from .._impl.runtime import runtime
from .._impl.translation import translated
from .nvshmem_types import NvshmemStreamsType

__all__ = [
    "alltoall",
    "barrier",
    "barrier_all",
    "broadcast",
    "collective_on_buffer",
    "fcollect",
    "reduce",
    "reducescatter",
    "sync",
    "sync_all",
]

_REDUCTIONS: dict[str | None, Literal["sum", "product", "min", "max", "and", "or", "xor"]] = {
    "sum": "sum",
    "prod": "product",
    "min": "min",
    "max": "max",
    "and": "and",
    "or": "or",
    "xor": "xor",
}


def _first(count: int, array: farheap.Array, role: str) -> farheap.Array:
    if len(array) < count:
        raise ValueError(f"{role} has {len(array)} elements, and needs {count}")
    return array[:count]


@contextlib.contextmanager
def _entering(handle: int) -> Iterator[farheap.Team]:
    """Gives the team. If this PE's arguments are refused, the other PEs get an error instead of waiting."""
    team = runtime().team(handle)
    with team._collectives.refusing():
        yield team


def _run(
    pattern: str,
    team: farheap.Team,
    to: farheap.Array,
    source: farheap.Array,
    stream: NvshmemStreamsType,
    op: str | None = None,
    root: int = 0,
) -> None:
    if pattern in ("reduce", "reducescatter") and op not in _REDUCTIONS:
        raise ValueError(f"op is {op!r}, and must be one of {', '.join(map(repr, _REDUCTIONS))}")
    if pattern == "reduce":
        team.all_reduce(_first(len(to), source, "the source"), _REDUCTIONS[op], to=to, stream=stream)
    elif pattern == "reducescatter":
        blocks = _first(len(to) * team.size, source, "the source")
        team.reduce_scatter(to, blocks, _REDUCTIONS[op], stream=stream)
    elif pattern == "broadcast":
        team.broadcast(_first(len(to), source, "the source"), root, to=to, stream=stream)
    elif pattern == "fcollect":
        team.all_gather(_first(len(source) * team.size, to, "the destination"), source, stream=stream)
    elif pattern == "alltoall":
        count = max(len(source) // team.size, min(len(source), 1)) * team.size
        blocks = _first(count, source, "the source")
        team.all_to_all(_first(count, to, "the destination"), blocks, stream=stream)
    else:
        raise ValueError(
            f"coll is {pattern!r}, and must be reduce, reducescatter, broadcast, fcollect or alltoall"
        )


def _sides(dst: Any, src: Any, dtype: Any = None) -> tuple[farheap.Array, farheap.Array]:
    """Each as one row, of `dtype` or else of its own type."""

    def row(memory: farheap.Array) -> farheap.Array:
        return elements(memory, memory.dtype if dtype is None else type_name(dtype))

    return row(in_memory_order(dst, "the destination", is_written=True)), row(
        in_memory_order(src, "the source")
    )


@translated
def reduce(team: int, dst_array: Any, src_array: Any, op: str, stream: NvshmemStreamsType = None) -> None:
    """Fills `dst_array` on every PE."""
    with _entering(team) as members:
        _run("reduce", members, *_sides(dst_array, src_array), stream, op)


@translated
def reducescatter(
    team: int, dst_array: Any, src_array: Any, op: str, stream: NvshmemStreamsType = None
) -> None:
    """`src_array` has a block of the size of `dst_array` for each PE."""
    with _entering(team) as members:
        _run("reducescatter", members, *_sides(dst_array, src_array), stream, op)


@translated
def broadcast(
    team: int, dst_array: Any, src_array: Any, root: int = 0, stream: NvshmemStreamsType = None
) -> None:
    """Fills `dst_array` on every PE, the root too."""
    with _entering(team) as members:
        _run("broadcast", members, *_sides(dst_array, src_array), stream, root=root)


@translated
def fcollect(team: int, dst_array: Any, src_array: Any, stream: NvshmemStreamsType = None) -> None:
    """`dst_array` gets every PE's `src_array`, in order."""
    with _entering(team) as members:
        _run("fcollect", members, *_sides(dst_array, src_array), stream)


@translated
def alltoall(team: int, dst_array: Any, src_array: Any, stream: NvshmemStreamsType = None) -> None:
    """`src_array` is cut into an equal block for each PE. What is left over stays behind."""
    with _entering(team) as members:
        _run("alltoall", members, *_sides(dst_array, src_array), stream)


@translated
def collective_on_buffer(
    coll: str,
    team: int,
    dest: Any,
    src: Any,
    dtype: Any = None,
    op: str | None = None,
    root: int = 0,
    stream: NvshmemStreamsType = None,
    enable_timing: bool = False,
) -> float:
    """The collective named `coll`, on elements of `dtype`.

    With `enable_timing` it waits for the stream before and after, and returns the milliseconds between.
    """
    with _entering(team) as members:
        if dtype is None and op is not None:
            raise TypeError("a reduction of buffers needs a dtype, such as 'float' or 'int32'")
        sides = _sides(dest, src, dtype)

        def clock() -> float:
            if not enable_timing:
                return 0
            if (handle := members._job_state.stream_for(stream, sides)) is not None:
                members._job_state.synchronize(handle)
            return time.perf_counter() * 1e3

        start = clock()
        _run(coll, members, *sides, stream, op, root)
        return clock() - start


@translated
def barrier(team: int, stream: NvshmemStreamsType = None) -> None:
    """Completes this PE's transfers, and meets the team. With no stream the thread waits for that."""
    runtime().team(team).barrier(stream=stream)


@translated
def barrier_all(stream: NvshmemStreamsType = None) -> None:
    runtime().job.barrier(stream=stream)


@translated
def sync(team: int, stream: NvshmemStreamsType = None) -> None:
    """A barrier that completes no transfers."""
    runtime().team(team).sync(stream=stream)


@translated
def sync_all(stream: NvshmemStreamsType = None) -> None:
    runtime().job.sync(stream=stream)
