"""Runs a team's collectives one at a time, on any arrays, on the calling thread or on a stream."""

from __future__ import annotations

import array
import contextlib
import enum
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from . import _core, _dtypes, _waiting
from ._arguments import integer
from ._array import Array, ArrayLike
from ._core import Operand
from ._enums import REDUCTIONS, choose
from ._errors import Error, ExhaustedError, describe_exception
from ._job_state import JobState
from ._layouts import Contiguous
from ._refusal import FinishedCalls, RefusalScope
from ._streams import HOST, Stream

_BYTE = _dtypes.parse("uint8")
_MIB = 2**20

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


def _fields(pattern: Pattern, dtype: int = 0, reduce: int = 0, root: int = 0, *rest: int) -> Any:
    """Returns the fields of a `farheap_collective`, and fills in the trailing zeros."""
    return (pattern, dtype, reduce, root, *rest, *(0,) * (6 - len(rest)))


def _overlap(first: Operand, second: Operand) -> bool:
    return first.address < second.address + second.nbytes and second.address < first.address + first.nbytes


def _describe(to: ArrayLike, source: ArrayLike) -> tuple[Operand, Operand]:
    filled = _core.describe_dense(to, "the array" if to is source else "the destination", True)
    read = filled if to is source else _core.describe_dense(source, "the source", False)
    if filled._type != read._type:
        raise TypeError(
            f"the destination holds {_dtypes.of(filled).name} and the source {_dtypes.of(read).name}"
        )
    if (filled._device == HOST) != (read._device == HOST):
        raise ValueError("one array is on a GPU and the other on the host; move both to one of the two")
    return filled, read


def _reduction(dtype: _dtypes.DType, op: object) -> int:
    reduce = choose("op", op, REDUCTIONS)
    if op not in dtype.reductions:
        offered = (
            f"it has {', '.join(map(repr, dtype.reductions))}" if dtype.reductions else "it can only be moved"
        )
        raise TypeError(f"there is no {op!r} of {dtype.name}: {offered}; convert the array to another type")
    return reduce


class Collectives:
    """Checks, stages and orders the collective calls of one team."""

    def __init__(self, job_state: JobState, core: _core.Team) -> None:
        self._job_state = job_state
        self._core = core
        self._size = core.size
        self._busy = threading.Lock()
        self._last_stream: int | None = None  # of the last call, if it may still be running
        self._last_end: _core.Event | None = None
        # Other ranks read a collective's source, so one that is not symmetric is copied here first.
        self._stages: dict[bool, Array] = {}
        self._captured: dict[int, Array] = {}  # the staging buffers that CUDA graphs refer to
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
            with self.in_order():
                self._core.refuse()

    def final_call(self, call: Callable[..., _Result], *arguments: Any) -> _Result:
        """Makes the library call that ends the other ranks' wait, whether it succeeds or fails."""
        self._finished_calls.count += 1
        return call(*arguments)

    def _step(self, call: Callable[..., _Result], *arguments: Any) -> _Result:
        """Makes a preliminary collective call, which ends the other ranks' wait only if it fails."""
        try:
            return call(*arguments)
        except Error:
            self._finished_calls.count += 1
            raise

    def allocate(self, shape: Sequence[int], dtype: _dtypes.DType, on_gpu: bool, alignment: int = 0) -> Array:
        allocation = self.final_call(
            self._core.allocate, on_gpu, math.prod(shape) * dtype.itemsize, alignment
        )
        return self._array_of(allocation, shape, dtype, on_gpu)

    def _array_of(
        self, allocation: _core.Allocation, shape: Sequence[int], dtype: _dtypes.DType, on_gpu: bool
    ) -> Array:
        device = self._job_state.bind_gpu().ordinal if on_gpu else HOST
        return Array(self._job_state, allocation.address, dtype, shape, device, allocation)

    @contextlib.contextmanager
    def in_order(self, stream: int | None = None) -> Iterator[None]:
        """Orders a call after the team's previous one, even if that ran on another stream or on the host.

        While a CUDA graph is being captured, the order is left to the program.
        """
        if not self._busy.acquire(blocking=False):
            self._finished_calls.count += 1  # the other ranks are in that thread's call
            self._job_state.refuse(
                "another thread is in a collective call of this team; give each thread a team"
            )
        try:
            if stream is not None and self._job_state.bind_gpu().is_capturing(stream):
                yield
                return
            self._follow_last(stream)
            yield
            if stream is not None:
                self._last_end = self._last_end or _core.Event(self._job_state.bind_gpu())
                self._last_end.record(stream)
            self._last_stream = stream
        finally:
            self._busy.release()

    def _follow_last(self, stream: int | None) -> None:
        if self._last_end is None or self._last_stream in (None, stream):
            return
        if stream is None:
            _waiting.poll(self._last_end.is_passed)
        else:
            self._last_end.make_stream_wait(stream)

    def run_barrier(self, pattern: Pattern, stream: Stream) -> None:
        try:
            handle = self._job_state.stream_for_all(stream)
        except Exception:
            with self.refusing():  # entered only on failure, since it would slow a barrier by a third
                raise
        with self.in_order(handle):
            self._core.run(_fields(pattern), handle)

    def split(self, call: Callable[..., _Result], **arguments: int) -> _Result:
        with self.refusing():
            numbers = [integer(name, value, -(2**31), 2**31 - 1) for name, value in arguments.items()]
            with self.in_order():
                return self.final_call(call, *numbers)

    def run(
        self,
        pattern: Pattern,
        to: ArrayLike,
        source: ArrayLike,
        stream: Stream,
        op: object = None,
        root: int = 0,
    ) -> None:
        with self.refusing():
            filled, read = _describe(to, source)
            dtype = _dtypes.of(read)
            sizes = self._block_bytes(pattern, filled, read) // dtype.itemsize, dtype.itemsize
            reduces = pattern in (Pattern.ALL_REDUCE, Pattern.REDUCE_SCATTER)
            head = (
                dtype.number,
                _reduction(dtype, op) if reduces else 0,
                integer("root", root, 0, self._size - 1),
            )
            handle = self._job_state.stream_for(stream, (filled, read), source, to)
            _core.mark_written(filled)
            if filled._is_contiguous and read._is_contiguous:
                self._run(pattern, head, sizes, filled, read, handle)
                return
            result = Contiguous(to, filled, "the destination", handle)
            operand = result if to is source else Contiguous(source, read, "the source", handle)
            self._run(pattern, head, sizes, result.operand, operand.operand, handle)
            result.write_back()

    def _run(
        self,
        pattern: Pattern,
        head: tuple[int, int, int],
        sizes: tuple[int, int],
        filled: Operand,
        read: Operand,
        stream: int | None,
    ) -> None:
        """`head` and `sizes` are the fields that come before and after the two addresses."""
        may_coincide = pattern in (Pattern.ALL_REDUCE, Pattern.BROADCAST) and filled.address == read.address
        stages_source = not self._is_symmetric(read) or (_overlap(filled, read) and not may_coincide)
        stages_result = pattern == Pattern.ALL_REDUCE and not self._is_symmetric(filled)
        with self.in_order(stream):
            stage = read
            if stages_source or stages_result:
                stage = self._stage(read, read.nbytes, stream, _fields(pattern, *head, 0, 0, *sizes))
            if stages_source:
                self._copy(stage, read, stream)
            places = (stage if stages_result else filled).address, (stage if stages_source else read).address
            self.final_call(self._core.run, _fields(pattern, *head, *places, *sizes), stream)
            if stages_result:
                self._copy(filled, stage, stream)

    def run_uneven(self, to: ArrayLike, source: ArrayLike, counts: Sequence[int]) -> list[int]:
        with self.refusing():
            filled, read = _describe(to, source)
            sent = array.array("Q", (integer("each count", count) for count in counts))
            row = read.shape[1:]
            if not read.shape or not filled.shape or filled.shape[1:] != row or math.prod(row) == 0:
                raise ValueError(f"shapes {filled.shape} and {read.shape} are not made of the same rows")
            if len(sent) != self._size or sum(sent) > read.shape[0]:
                raise ValueError(
                    f"counts must be {self._size} numbers that add up to at most the source's "
                    f"{read.shape[0]} rows, and are {list(sent)}"
                )
            result = Contiguous(to, filled, "the destination", None)
            read = Contiguous(source, read, "the source", None).operand
            self._job_state.wait_for_array(read, source)
            _core.mark_written(filled)

            dtype, received = _dtypes.of(read), array.array("Q", sent)
            head = Pattern.ALL_TO_ALL_UNEVEN, dtype.number, 0, 0
            sizes = filled.shape[0], math.prod(row) * dtype.itemsize
            whole = _fields(*head, 0, 0, *sizes)
            with self.in_order():
                stage = self._stage(read, self._largest(read.nbytes, whole), None, whole)
                self._copy(stage, read, None)
                lists = sent.buffer_info()[0], received.buffer_info()[0]
                call = _fields(*head, result.operand.address, stage.address, *sizes, *lists)
                self.final_call(self._core.run, call, None)
            result.write_back()
        return list(received)

    def _largest(self, nbytes: int, whole: Any) -> int:
        """Returns the largest `nbytes` of any rank, since a staging buffer has one size on all ranks.

        The reduction runs as a step of the collective `whole`.
        """
        number = array.array("q", [nbytes])
        own = _core.describe(number, "the length", True)
        stage = self._stage(own, own.nbytes, None, whole)
        self._copy(stage, own, None)
        head = Pattern.ALL_REDUCE, _dtypes.of(own).number, REDUCTIONS["max"], 0
        self._step(self._core.run_step, _fields(*head, stage.address, stage.address, 1, own.nbytes), whole)
        self._copy(own, stage, None)
        return number[0]

    def _block_bytes(self, pattern: Pattern, to: Operand, source: Operand) -> int:
        """Checks the two sizes, and returns the bytes of one rank's block, which the C interface counts."""
        if pattern in (Pattern.ALL_REDUCE, Pattern.BROADCAST):
            _core.check_match(to, source)
            return source.nbytes
        filled, read, size = math.prod(to.shape), math.prod(source.shape), self._size
        if pattern == Pattern.ALL_GATHER:
            fits, rule = filled == size * read, f"the destination needs {size} times the source's elements"
        elif pattern == Pattern.REDUCE_SCATTER:
            fits, rule = read == size * filled, f"the source needs {size} times the destination's elements"
        else:
            fits, rule = (
                filled == read and read % size == 0,
                f"both need the same multiple of {size} elements",
            )
        if not fits:
            raise ValueError(f"the destination has shape {to.shape} and the source {source.shape}; {rule}")
        return source.nbytes if pattern == Pattern.ALL_GATHER else source.nbytes // size

    def _is_symmetric(self, operand: Operand) -> bool:
        return operand.nbytes == 0 or self._job_state.core.is_symmetric(operand.address, operand.nbytes)

    def _stage(self, model: Operand, most_bytes: int, stream: int | None, whole: Any) -> Operand:
        """Returns a symmetric staging buffer with the type and shape of `model`, for the collective `whole`.

        `most_bytes` is the most that any rank needs.
        """
        on_gpu = model._device != HOST
        is_capturing = stream is not None and self._job_state.bind_gpu().is_capturing(stream)
        stage = self._stages.get(on_gpu)
        if stage is None or stage.nbytes < most_bytes:
            if is_capturing:
                self._job_state.refuse(
                    "this collective must first allocate room for arrays that are not symmetric, which it "
                    "cannot while a CUDA graph is being captured; run it once before the capture"
                )
            self._follow_last(None)
            # A rank that needs no room is in the collective by now, and would not join an allocation.
            self._step(self._core.run_step, _fields(Pattern.SYNC), whole)
            self._stages.pop(on_gpu, None)
            del stage
            stage = self._stages[on_gpu] = self._allocate_stage(most_bytes, on_gpu)
        if is_capturing:
            self._captured[stage.address] = stage
        return Operand(stage.address, model._type, model.shape, stage._device, stage)

    def _allocate_stage(self, least_bytes: int, on_gpu: bool) -> Array:
        step = min(max(1 << (least_bytes - 1).bit_length(), _MIB), 64 * _MIB)
        nbytes = max((least_bytes + step - 1) // step, 1) * step
        try:
            allocation = self._step(self._core.allocate, on_gpu, nbytes, 0)
        except ExhaustedError as error:
            purpose = (
                f"a collective copies its ordinary array of {least_bytes} bytes through symmetric memory"
            )
            raise ExhaustedError(f"{purpose}, and {error.cause}", rank=error.rank) from None
        return self._array_of(allocation, (nbytes,), _BYTE, on_gpu)

    def _copy(self, to: Operand, source: Operand, stream: int | None) -> None:
        """Copies into or out of a staging buffer."""
        job = self._job_state.core
        is_inward = job.is_symmetric(to.address, to.nbytes)
        if stream is None:
            transfer = job.put if is_inward else job.get
            transfer(to, source, job.rank, True)
        elif is_inward:
            job.put_signal(to, source, job.rank, 0, 0, stream)
        else:
            job.stream_get(to, source, job.rank, stream)
