"""A process's place in a job, and its one-sided operations."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable
from types import TracebackType
from typing import TYPE_CHECKING, Any

from . import _core, _dtypes, _layouts, _request, _words
from ._arguments import integer, nanoseconds
from ._array import Array, ArrayLike, Counter, kernel_argument, peer_of, view_like
from ._core import Operand
from ._enums import Atomic, Comparison
from ._errors import describe_exception
from ._job_state import JobState
from ._layouts import Contiguous, Sides
from ._registration import Registration, Remote
from ._request import Request
from ._signal_wait import SignalRequest, Wait, wait_for_signal
from ._streams import HOST, Stream
from ._team import Team

if TYPE_CHECKING:
    import numpy as np

#: A counter, or one integer of a symmetric array.
Signal = Counter | ArrayLike
Transfer = tuple[ArrayLike, ArrayLike, int]

#: What is left at exit.
joined: weakref.WeakSet[_core.Job] = weakref.WeakSet()


class Job(Team):
    """What `farheap.join` returns. It is also the team of all its ranks.

    Another rank's memory is named by this rank's own symmetric array, or any view of it, and that rank. The
    local side is any dense array of the same type and shape. An operation on GPU memory alone is queued
    on the framework's current stream, as is any that is given a `stream`. Others are made by the thread.

    The rank leaves at the end of a `with` block, when the job and its arrays are gone, or at exit. If an
    exception or a failing exit status is the cause, the job fails instead, and the other ranks are told why.
    """

    def __init__(self, core: _core.Job) -> None:
        joined.add(core)
        world = _core.Team.world(core)
        super().__init__(JobState(core, world.size), world)
        self._core = core

    # ---- Life cycle ----

    def __enter__(self) -> Job:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
            self.leave()
        else:
            self._core.abandon(describe_exception(error))

    def leave(self) -> None:
        """Waits for this rank's GPU work and operations, and for no other rank. Its arrays stay readable."""
        self._core.leave()

    def abandon(self, reason: str) -> None:
        """Fails the job on every rank, which are told `reason`."""
        self._core.abandon(str(reason).encode(errors="backslashreplace"))

    def check(self) -> None:
        """Raises if the job has failed. This is how to learn that work on a stream has given up."""
        self._core.check()

    def survivors(self) -> list[int]:
        """The ranks that are still in the job, and whose daemons answer. It works after a failure too."""
        return self._core.survivors()

    def regroup(self) -> tuple[Job, list[int]]:
        """Collective over the survivors of a failure: their new job, and the rank that each had in this."""
        core, previous_ranks = self._core.regroup()
        return Job(core), previous_ranks

    # ---- Where things are ----

    def node_of(self, rank: int) -> str:
        return self._core.node_of(rank)

    def is_direct(self, rank: int) -> bool:
        """Whether that rank's memory is mapped into this process. If not, the daemons carry operations."""
        return self._core.is_direct(rank)

    def peer(self, array: ArrayLike, rank: int) -> Any:
        """As `Array.peer`, for any view of an array, and as a view of the same framework."""
        own = _core.describe_dense(array, "the array", False)
        mapped = peer_of(self._job_state, own, rank)
        if mapped is None:
            return None
        view = view_like(mapped, array)
        return view if own._is_contiguous else _layouts.in_order_of(array, "the array", view)

    def form_team(self, ranks: Iterable[int]) -> Team:
        """Collective over `ranks` alone, which are in rising order."""
        members = [integer("rank", rank, -(2**31), 2**31 - 1) for rank in ranks]  # the library checks more
        if self.rank not in members:
            raise ValueError(f"rank {self.rank} is not among {members}; only its members form a team")
        return Team(self._job_state, _core.Team.form(self._core, members))

    def device(self) -> np.void:
        """The argument for a kernel's `farheap::Device`."""
        self._job_state.bind_gpu()
        return kernel_argument(self._core.device())

    @property
    def handle(self) -> int:
        """The `farheap_job*`, for an extension that calls the C interface. It is valid while the job is."""
        return self._core.handle

    # ---- Transfers ----

    def put(self, to: ArrayLike, source: ArrayLike, rank: int, *, stream: Stream = None) -> None:
        """Writes `source` to `rank`'s twin of `to`. `source` is then free; the data arrives by `quiet`."""
        if stream is not None or not self._core.put(to, source, rank, False):
            self._put(to, source, rank, stream, blocks=True)

    def get(self, to: ArrayLike, source: ArrayLike, rank: int, *, stream: Stream = None) -> None:
        """Fills `to` from `rank`'s twin of `source`."""
        if stream is not None or not self._core.get(to, source, rank, False):
            self._get(to, source, rank, stream, blocks=True)

    def put_nbi(self, to: ArrayLike, source: ArrayLike, rank: int, *, stream: Stream = None) -> Request:
        """A put that may return sooner. Leave `source` alone until the request is done: the data is there."""
        return self.put_many([(to, source, rank)], stream=stream)

    def get_nbi(self, to: ArrayLike, source: ArrayLike, rank: int, *, stream: Stream = None) -> Request:
        """A get that may return before `to` is filled."""
        return self.get_many([(to, source, rank)], stream=stream)

    def put_many(self, transfers: Iterable[Transfer], *, stream: Stream = None) -> Request:
        """Starts a put for each `(to, source, rank)`, with one request for all."""
        batch = list(transfers)
        if stream is None and self._core.put_batch(batch):
            return _request.Transfers(self._core)
        return self._completion([self._put(*transfer, stream, blocks=False) for transfer in batch])

    def get_many(self, transfers: Iterable[Transfer], *, stream: Stream = None) -> Request:
        """Starts a get for each `(to, source, rank)`, with one request for all."""
        batch = list(transfers)
        if stream is None and self._core.get_batch(batch):
            return _request.Transfers(self._core)
        return self._completion([self._get(*transfer, stream, blocks=False) for transfer in batch])

    def _put_sides(
        self, to: ArrayLike, source: ArrayLike, rank: int, stream: Stream
    ) -> tuple[tuple[Operand, Operand], int]:
        sides, target = Sides(to, source, stream, puts=True), self._job_state.checked_rank(rank)
        if target == self.rank:
            sides.mark_written()
        return sides.operands, target

    def _put(
        self, to: ArrayLike, source: ArrayLike, rank: int, stream: Stream, *, blocks: bool
    ) -> int | None:
        sides, target = self._put_sides(to, source, rank, stream)
        handle = self._job_state.stream_for(stream, sides, source, to)
        if handle is None:
            (self._core.put if blocks else self._core.put_nbi)(*sides, target, True)
        else:
            self._core.put_signal(*sides, target, 0, 0, handle)
        return handle

    def _get(
        self, to: ArrayLike, source: ArrayLike, rank: int, stream: Stream, *, blocks: bool
    ) -> int | None:
        sides, target = Sides(to, source, stream, puts=False), self._job_state.checked_rank(rank)
        handle = self._job_state.stream_for(stream, sides.operands, to, source)
        sides.mark_written()
        if handle is None:
            (self._core.get if blocks else self._core.get_nbi)(*sides.operands, target, True)
        else:
            self._core.stream_get(*sides.operands, target, handle)
        sides.write_back()  # a copy is not symmetric, so even `get_nbi` has filled it
        return handle

    def _completion(self, streams: list[int | None]) -> Request:
        ends = []
        for stream in set(streams) - {None}:
            assert stream is not None
            self._core.stream_quiet(stream)
            ends.append(self._job_state.record_event(stream))
        return _request.of_streams(self._core, ends)

    def quiet(self, *, stream: Stream = None) -> None:
        """Completes this rank's operations, those of the current stream too. With a `stream` it is queued."""
        handle = self._job_state.stream_for_all(stream)
        if handle is None:
            self._core.quiet()
        else:
            self._core.stream_quiet(handle)

    def fence(self, *, stream: Stream = None) -> None:
        """Earlier puts and signals take effect before later ones for the same rank."""
        if stream is None and self._job_state.gpu is None:
            self._core.fence()
        else:
            self.quiet(stream=stream)  # nothing less orders a stream's operations with a thread's

    # ---- Signals ----

    def put_signal(
        self,
        to: ArrayLike,
        source: ArrayLike,
        rank: int,
        signal: Signal,
        value: int = 1,
        *,
        op: Atomic = "add",
        stream: Stream = None,
    ) -> None:
        """A put that then adds `value` to `rank`'s twin of `signal`, never before the data is there."""
        sides, target = self._put_sides(to, source, rank, stream)
        self._signal(
            sides, target, signal, value, op, lambda: self._job_state.stream_for(stream, sides, source, to)
        )

    def signal(
        self, signal: Signal, rank: int, value: int | float = 1, *, op: Atomic = "add", stream: Stream = None
    ) -> None:
        """Applies `op` with `value` to `rank`'s twin of `signal`, atomically. A counter only adds."""
        place = signal._words if isinstance(signal, Counter) else _words.Word(signal).operand
        nothing = Operand(0, place._type, (0,), HOST, place)
        self._signal(
            (nothing, nothing),
            rank,
            signal,
            value,
            op,
            lambda: self._job_state.stream_for(stream, (place,), signal),
        )

    def _signal(
        self,
        sides: tuple[Operand, Operand],
        rank: int,
        signal: Signal,
        value: Any,
        op: Atomic,
        find_stream: Callable[[], int | None],
    ) -> None:
        target = self._job_state.checked_rank(rank)
        if not isinstance(signal, Counter):
            word = _words.Word(signal)
            update = word.update(op, value)
            if target == self.rank:
                _core.mark_written(word.operand)
            self._core.put_update(*sides, target, update, find_stream())
        elif op == "add":
            self._core.put_signal(*sides, target, signal.address, integer("value", value), find_stream())
        else:
            raise ValueError(
                f"op is {op!r}, and a Counter has only 'add'; signal an integer of an array instead"
            )

    def wait(
        self,
        signal: Signal,
        value: int = 1,
        *,
        compare: Comparison = ">=",
        timeout: float | None = None,
        stream: Stream = None,
    ) -> None:
        """Waits until this rank's counter, or every integer of an array, compares so with `value`.

        The data of the signals is then visible. With a `timeout` in seconds, the thread always waits.
        """
        place = self._watched(signal, compare)
        if timeout is not None and stream is not None:
            raise ValueError("a stream cannot time out; pass either a timeout or a stream")
        limit = nanoseconds("timeout", timeout)
        handle = self._job_state.stream_for(stream, (place,), signal) if timeout is None else None
        if handle is None:
            wait_for_signal(self._core, self._thread_wait(signal, place, compare, value), limit)
        elif isinstance(signal, Counter):
            self._core.stream_wait(signal.address, integer("value", value), False, handle)
        else:
            self._core.stream_wait_words(_words.watch(place, compare, value), handle)

    def _thread_wait(self, signal: Signal, place: Operand, compare: Comparison, value: int) -> Wait:
        if isinstance(signal, Counter):
            return functools.partial(self._core.wait, signal.address, integer("value", value))
        return functools.partial(self._core.wait_words, _words.watch(place, compare, value))

    def wait_nbi(self, signal: Signal, value: int = 1, *, compare: Comparison = ">=") -> Request:
        """A request that is done when `wait` would return. No stream waits."""
        place = self._watched(signal, compare)
        return SignalRequest(self._core, place, self._thread_wait(signal, place, compare, value))

    def take(self, counter: Counter, amount: int = 1, *, stream: Stream = None) -> None:
        """Waits for `amount` more than earlier takes did, so that each replay of a graph waits afresh."""
        if not isinstance(counter, Counter):
            raise TypeError(f"take needs a Counter, not {type(counter).__name__}; wait for words with wait")
        if stream is not None and counter.memory == "host":
            raise ValueError("only a counter on the GPU can be taken from on a stream")
        more = integer("amount", amount)
        handle = self._job_state.stream_for(stream, (counter._words,))
        if handle is None:
            self.wait(counter, counter._taken + more)
            counter._taken += more
        else:
            self._core.stream_wait(counter.address, more, True, handle)

    @staticmethod
    def _watched(signal: Signal, compare: Comparison) -> Operand:
        if not isinstance(signal, Counter):
            return _core.describe_dense(signal, "what is waited for", False)
        if compare != ">=":
            raise ValueError(
                f"compare is {compare!r}, and a Counter has only '>='; wait for an array instead"
            )
        return signal._words

    # ---- Atomics that return a value. The thread waits for it, on any memory. ----

    def fetch(
        self, word: ArrayLike, rank: int, value: int | float | None = None, *, op: Atomic = "add"
    ) -> Any:
        """Applies `op` with `value`, if any, to `rank`'s twin of `word`, and returns what it held."""
        target = _words.Word(word)
        return self._fetch(word, target, None if value is None else target.update(op, value), rank)

    def compare_swap(self, word: ArrayLike, rank: int, expected: int | float, value: int | float) -> Any:
        """Sets `rank`'s twin of `word` to `value` if it holds `expected`, and returns what it held."""
        target = _words.Word(word)
        return self._fetch(word, target, target.compare_swap(expected, value), rank)

    def _fetch(
        self, array: ArrayLike, word: _words.Word, update: _words.Fields | None, rank: int
    ) -> int | float:
        """With no `update` it only reads."""
        target = self._job_state.checked_rank(rank)
        self._job_state.wait_for_array(word.operand, array)
        if update is not None and target == self.rank:
            _core.mark_written(word.operand)
        return word.dtype.unpack(self._core.fetch(update or word.read(), target))

    # ---- Memory that the program has allocated ----

    def adopt(self, array: ArrayLike) -> Array:
        """Collective: makes each rank's own memory symmetric, with its contents, and maps it a second time.

        It is the whole of one `cuMemCreate` allocation or of a shared memfd, and a multiple of 2 MiB.
        """
        with self._collectives.refusing_allocation():
            own = _core.describe_offered(array)
            self._job_state.wait_for_array(own, array)
            allocation = self._collectives.final_call(self._core.adopt, own.address, own.nbytes)
        return Array(self._job_state, allocation.address, _dtypes.of(own), own.shape, own._device, allocation)

    def register(self, array: ArrayLike) -> Registration:
        """Offers an ordinary GPU array, or a shared mapping of a memfd, to every rank. Not collective."""
        own = _core.describe_offered(array)
        self._job_state.wait_for_array(own, array)
        return Registration(self._job_state, own)

    def put_remote(self, to: Remote, source: ArrayLike, start: int = 0) -> None:
        """A put by the thread into a registered array, from its element `start`."""
        local = self._local_side(to, source, "the source", is_written=False).operand
        self._core.put_remote(to._handle, to._offset_of(start, local), local)

    def get_remote(self, to: ArrayLike, source: Remote, start: int = 0) -> None:
        """A get by the thread from a registered array, from its element `start`."""
        local = self._local_side(source, to, "the destination", is_written=True)
        self._core.get_remote(local.operand, source._handle, source._offset_of(start, local.operand))
        local.write_back()

    def _local_side(self, remote: Remote, array: ArrayLike, role: str, *, is_written: bool) -> Contiguous:
        if not isinstance(remote, Remote):
            raise TypeError(f"{remote!r} is no Remote; pass the `remote` of a rank's Registration")
        described = _core.describe_dense(array, role, is_written)
        local = Contiguous(array, described, role, None)
        self._job_state.wait_for_array(local.operand, array)
        if is_written:
            _core.mark_written(described)
        return local
