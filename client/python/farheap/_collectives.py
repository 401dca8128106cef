"""Runs a team's collectives, sends and receives on any arrays, on the calling thread or on a stream."""

from __future__ import annotations

import array
import enum
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from . import _core, _dtypes, _request
from ._arguments import integer
from ._array import Array, ArrayLike
from ._enums import PREMULTIPLIED_SUM, REDUCTIONS, choose
from ._errors import describe_exception
from ._job_state import JobState
from ._layouts import Contiguous
from ._refusal import FinishedCalls, RefusalScope
from ._request import Request
from ._streams import HOST, Stream

_Result = TypeVar("_Result")


class Pattern(enum.IntEnum):
    SYNC = 0
    BARRIER = 1
    BROADCAST = 2
    ALL_GATHER = 3
    ALL_TO_ALL = 4
    ALL_TO_ALL_UNEVEN = 5
    REDUCE_SCATTER = 6
    ALL_REDUCE = 7
    REDUCE = 8
    GATHER = 9
    SCATTER = 10
    ALL_GATHER_UNEVEN = 11
    SEND = 12
    RECEIVE = 13


def type_and_reduction(code: int, bits: int, op: object, has_factor: bool) -> tuple[int, int]:
    """Returns the numbers that the C interface has for a type of DLPack and for `op`, unless that is None."""
    dtype = _dtypes.find(code, bits)
    if op is None:
        return dtype.number, 0
    reduce = choose("op", op, REDUCTIONS)
    if op not in dtype.reductions:
        offered = (
            f"it has {', '.join(map(repr, dtype.reductions))}" if dtype.reductions else "it can only be moved"
        )
        raise TypeError(f"there is no {op!r} of {dtype.name}: {offered}; convert the array to another type")
    if has_factor and (op != "sum" or dtype.name == "bool"):
        raise TypeError(
            f"a factor is for sums of numbers, and this is the {op!r} of {dtype.name}; leave it out"
        )
    return dtype.number, PREMULTIPLIED_SUM if has_factor else reduce


def _counts(counts: ArrayLike, length: int, role: str, is_written: bool) -> _core.Operand:
    operand = _core.describe(counts, role, is_written)
    dtype = _dtypes.of(operand)
    if dtype.name not in ("int64", "uint64") or math.prod(operand.shape) != length:
        raise ValueError(f"{role} must be {length} of int64, and is {operand.shape} of {dtype.name}")
    return operand


class Collectives:
    """Prepares the calls of one team that the extension cannot take as they are."""

    def __init__(self, job_state: JobState, core: _core.Team) -> None:
        self._job_state = job_state
        self._core = core
        self._size = core.size
        self._finished_calls = FinishedCalls()

    def refusing(self) -> RefusalScope:
        """Returns the scope to put around a collective or a split, from the checks of its arguments on."""
        return RefusalScope(self._finished_calls, self._refuse)

    def refusing_allocation(self) -> RefusalScope:
        """Returns the same kind of scope for an allocation."""
        return RefusalScope(
            self._finished_calls, lambda error: self._core.refuse_allocation(describe_exception(error))
        )

    def _refuse(self, _: Exception) -> None:
        if self._job_state.stream_for_all(None) is None:  # nothing waits for a graph that is being captured
            self._core.refuse()

    def final_call(self, call: Callable[..., _Result], *arguments: Any) -> _Result:
        """Makes the library call that ends the other ranks' wait, whether it succeeds or fails."""
        self._finished_calls.count += 1
        return call(*arguments)

    def allocate(self, shape: Sequence[int], dtype: _dtypes.DType, on_gpu: bool, alignment: int = 0) -> Array:
        allocation = self.final_call(
            self._core.allocate, on_gpu, math.prod(shape) * dtype.itemsize, alignment
        )
        device = self._job_state.bind_gpu().ordinal if on_gpu else HOST
        return Array(self._job_state, allocation.address, dtype, shape, device, allocation)

    def run_barrier(self, pattern: Pattern, stream: Stream) -> None:
        try:
            handle = self._job_state.stream_for_all(stream)
        except Exception:
            with self.refusing():  # entered only on failure, since it would slow a barrier by a third
                raise
        self._core.run_barrier(pattern, handle)

    def split(self, call: Callable[..., _Result], **arguments: int) -> _Result:
        with self.refusing():
            numbers = [integer(name, value, -(2**31), 2**31 - 1) for name, value in arguments.items()]
            return self.final_call(call, *numbers)

    def run(
        self,
        pattern: Pattern,
        to: ArrayLike,
        source: ArrayLike,
        stream: Stream,
        async_op: bool,
        op: object = None,
        root: int = 0,
        factor: float | None = None,
    ) -> Request | None:
        if stream is None and not async_op:
            self._finished_calls.count += 1
            if self._core.try_run(pattern, to, source, op, root, factor, self._job_state.ordinal):
                return None
            self._finished_calls.count -= 1
        with self.refusing():
            call = self._core.describe(pattern, to, source, op, root, factor)
            return self._run(call, to, source, stream, async_op)

    def run_message(
        self, pattern: Pattern, data: ArrayLike, rank: int, stream: Stream, async_op: bool
    ) -> Request | None:
        """Only one other rank takes part, so the team is not told of a bad argument."""
        return self._run(
            self._core.describe(pattern, data, data, None, rank, None), data, data, stream, async_op
        )

    def _run(
        self, call: _core.Collective, to: ArrayLike, source: ArrayLike, stream: Stream, async_op: bool
    ) -> Request | None:
        handle = self._stream_for([call], stream, source, to)
        is_started = async_op and handle is None
        if is_started and not call.to._is_contiguous:
            raise ValueError(
                "the destination is not contiguous, which async_op needs on the host; wait for the call"
            )
        result = self._make_contiguous(call, to, source, handle)
        if is_started:
            return _request.Started(self._job_state.core, self.final_call(self._core.start, call))
        self.final_call(self._core.run, call, handle)
        result.write_back()
        if handle is None or not async_op:
            return None
        return _request.of_streams(self._job_state.core, [self._job_state.record_event(handle)])

    def run_group(
        self,
        sends: Iterable[tuple[ArrayLike, int]],
        receives: Iterable[tuple[ArrayLike, int]],
        stream: Stream,
    ) -> None:
        messages = [(Pattern.SEND, *send) for send in sends]
        messages += [(Pattern.RECEIVE, *receive) for receive in receives]
        arrays = [data for _, data, _ in messages]
        calls = [
            self._core.describe(pattern, data, data, None, rank, None) for pattern, data, rank in messages
        ]
        handle = self._stream_for(calls, stream, *arrays)
        results = [
            self._make_contiguous(call, data, data, handle) for call, data in zip(calls, arrays, strict=True)
        ]
        self._core.run_group(calls, handle)
        for result in results:
            result.write_back()

    def run_uneven(
        self, pattern: Pattern, to: ArrayLike, source: ArrayLike, counts: Sequence[int] | None
    ) -> list[int]:
        """Runs on the calling thread. An all-gather has no `counts`, and sends all of `source`."""
        with self.refusing():
            call = self._describe_rows(pattern, to, source)
            rows = call.source.shape[0]
            sent = array.array(
                "q",
                [rows]
                if counts is None
                else (integer("each count", count, 0, 2**63 - 1) for count in counts),
            )
            if counts is not None and (len(sent) != self._size or sum(sent) > rows):
                raise ValueError(
                    f"counts must be {self._size} numbers that add up to at most the source's "
                    f"{rows} rows, and are {list(sent)}"
                )
            received = array.array("q", [0] * self._size)
            result = self._make_contiguous(call, to, source, None)
            self._job_state.wait_for_array(call.source, source)
            self._run_rows(
                call,
                _counts(sent, len(sent), "counts", False),
                _counts(received, self._size, "received", True),
                None,
            )
            result.write_back()
        return list(received)

    def run_uneven_with_arrays(
        self,
        pattern: Pattern,
        to: ArrayLike,
        source: ArrayLike,
        counts: ArrayLike,
        received: ArrayLike,
        stream: Stream,
    ) -> None:
        with self.refusing():
            call = self._describe_rows(pattern, to, source)
            sent = _counts(counts, self._size if pattern == Pattern.ALL_TO_ALL_UNEVEN else 1, "counts", False)
            filled = _counts(received, self._size, "received", True)
            if not sent._device == filled._device == call.device:
                raise ValueError(
                    "counts and received must be on the same device as the data; move them there"
                )
            handle = self._stream_for([call], stream, source, to)
            result = self._make_contiguous(call, to, source, handle)
            self._run_rows(call, sent, filled, handle)
            result.write_back()

    def _describe_rows(self, pattern: Pattern, to: ArrayLike, source: ArrayLike) -> _core.Collective:
        call = self._core.describe(pattern, to, source, None, 0, None)
        filled, read = call.to.shape, call.source.shape
        if not read or not filled or filled[1:] != read[1:] or math.prod(read[1:]) == 0:
            raise ValueError(f"shapes {filled} and {read} are not made of the same rows")
        return call

    def _run_rows(
        self, call: _core.Collective, sent: _core.Operand, received: _core.Operand, stream: int | None
    ) -> None:
        capacity, *row = call.to.shape
        call.set_rows(capacity, math.prod(row) * _dtypes.of(call.to).itemsize, sent, received)
        self.final_call(self._core.run, call, stream)

    def _stream_for(self, calls: Sequence[_core.Collective], stream: Stream, *arrays: object) -> int | None:
        used = tuple(
            side
            for call in calls
            for side in (call.to, call.source)
            if side._device != HOST or call.device == HOST
        )
        return self._job_state.stream_for(stream, used, *arrays)

    @staticmethod
    def _make_contiguous(
        call: _core.Collective, to: ArrayLike, source: ArrayLike, stream: int | None
    ) -> Contiguous:
        """Gives `call` copies of the arrays that the library cannot take. Returns the destination."""
        _core.mark_written(call.to)
        result = Contiguous(to, call.to, "the destination", stream)
        is_in_place = to is source and not call.overlaps and call.to.nbytes == call.source.nbytes
        read = (
            result
            if is_in_place
            else Contiguous(source, call.source, "the source", stream, must_copy=call.overlaps)
        )
        call.replace(result.operand, read.operand)
        return result
