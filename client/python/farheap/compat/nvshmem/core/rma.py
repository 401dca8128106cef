"""Transfers and signals. Without a stream, a call on GPU memory uses PyTorch's or CuPy's current stream."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import farheap

from .._impl.operands import in_memory_order
from .._impl.runtime import runtime
from .._impl.translation import translated
from .direct import ComparisonType, SignalOp
from .nvshmem_types import NvshmemStreamsType

__all__ = [
    "flush",
    "get",
    "get_nbi",
    "put",
    "put_nbi",
    "put_signal",
    "put_signal_nbi",
    "quiet",
    "signal_fetch",
    "signal_op",
    "signal_wait",
]

_SIGNAL_OPS: dict[int, Literal["set", "add"]] = {SignalOp.SIGNAL_SET: "set", SignalOp.SIGNAL_ADD: "add"}
_COMPARISONS: dict[int, Literal["==", "!=", ">", ">=", "<", "<="]] = {
    ComparisonType.CMP_EQ: "==",
    ComparisonType.CMP_NE: "!=",
    ComparisonType.CMP_GT: ">",
    ComparisonType.CMP_LE: "<=",
    ComparisonType.CMP_LT: "<",
    ComparisonType.CMP_GE: ">=",
}

_Word = TypeVar("_Word")


def _meaning(member: int, meanings: Mapping[int, _Word]) -> _Word:
    if member not in meanings:
        raise ValueError(f"signal_op is {member!r}, and must be a {type(next(iter(meanings))).__name__}")
    return meanings[member]


def _sides(dst: Any, src: Any) -> tuple[farheap.Array, farheap.Array]:
    """As many bytes of each as the shorter has."""
    to, source = in_memory_order(dst, "dst", is_written=True), in_memory_order(src, "src")
    count = min(to.nbytes, source.nbytes)
    return to.view("uint8")[:count], source.view("uint8")[:count]


def _signal(signal_var: Any) -> farheap.Array:
    memory = in_memory_order(signal_var, "signal_var", is_written=True)
    if memory.nbytes < 8:
        raise ValueError(f"signal_var has {memory.nbytes} bytes, and needs 8; allocate it with buffer(8)")
    return memory.view("uint8")[:8].view("uint64")


@translated
def put(dst: Any, src: Any, remote_pe: int = -1, stream: NvshmemStreamsType = None) -> None:
    """Copies `src` into `dst` on `remote_pe`. It copies as many bytes as the shorter has, whatever their
    types.
    """
    runtime().job.put(*_sides(dst, src), remote_pe, stream=stream)


@translated
def get(dst: Any, src: Any, remote_pe: int = -1, stream: NvshmemStreamsType = None) -> None:
    """Copies `src` on `remote_pe` into `dst`. It copies as many bytes as the shorter has, whatever their
    types.
    """
    runtime().job.get(*_sides(dst, src), remote_pe, stream=stream)


@translated
def put_signal(
    dst: Any,
    src: Any,
    signal_var: Any,
    signal_val: int,
    signal_op: SignalOp,
    remote_pe: int = -1,
    stream: NvshmemStreamsType = None,
) -> None:
    """A put, and then a `signal_op` that is never seen before the data."""
    op = _meaning(signal_op, _SIGNAL_OPS)
    runtime().job.put_signal(
        *_sides(dst, src), remote_pe, _signal(signal_var), signal_val, op=op, stream=stream
    )


@translated
def signal_op(
    signal_var: Any,
    signal_val: int,
    signal_op: SignalOp,
    remote_pe: int = -1,
    stream: NvshmemStreamsType = None,
) -> None:
    """Sets, or adds to, the first 8 bytes of `signal_var` on `remote_pe`."""
    op = _meaning(signal_op, _SIGNAL_OPS)
    runtime().job.signal(_signal(signal_var), remote_pe, signal_val, op=op, stream=stream)


@translated
def signal_wait(
    signal_var: Any, signal_val: int, signal_op: ComparisonType, stream: NvshmemStreamsType = None
) -> None:
    compare = _meaning(signal_op, _COMPARISONS)
    runtime().job.wait(_signal(signal_var), signal_val, compare=compare, stream=stream)


@translated
def signal_fetch(signal_var: Any) -> int:
    job = runtime().job
    return int(job.fetch(_signal(signal_var), job.rank))


@translated
def quiet(stream: NvshmemStreamsType = None) -> None:
    """Completes this PE's transfers. With no stream the thread waits for that."""
    runtime().job.quiet(stream=stream)


# Each of these promises less than the call that stands for it, and on a stream none holds up the thread.
put_nbi = put
get_nbi = get
put_signal_nbi = put_signal
flush = quiet
