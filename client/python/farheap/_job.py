"""A process's membership of a job, and its one-sided operations."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable
from types import TracebackType
from typing import TYPE_CHECKING, Any

from . import _core, _dtypes, _layouts, _request, _words
from ._arguments import integer, nanoseconds, time_limit
from ._array import Array, ArrayLike, Counter, kernel_argument, peer_of, view_like
from ._core import Operand
from ._enums import Atomic, Comparison
from ._errors import JobFailedError, describe_exception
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

#: The jobs that the process must leave when it exits.
joined: weakref.WeakSet[_core.Job] = weakref.WeakSet()


class Job(Team):
    """This process's membership of a job. `join` returns one. It is also the `Team` of all the job's ranks.

    To name memory on another rank, pass your own symmetric array, or any dense view of it, together with that
    rank. The local side of a transfer can be any dense array with the same element type and shape.

    An operation whose arrays are all on the GPU is queued on their framework's current stream. An operation
    that is given a `stream` is queued on that stream. Any other operation runs on the calling thread.

    The rank leaves the job at the end of a `with` block, when the job and its arrays are garbage-collected,
    or when the process exits. If the cause is an exception or a failing exit status, the job fails instead,
    and the other ranks are told why.
    """

    def __init__(self, core: _core.Job) -> None:
        """@private Programs get jobs from `join`."""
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
        """Waits for this rank's GPU work and operations, and leaves the job.

        It does not wait for other ranks, and they can still reach this rank's memory. The arrays stay
        readable. Leaving again does nothing.
        """
        self._core.leave()

    def abandon(self, reason: str) -> None:
        """Fails the job on every rank. The other ranks get a `JobFailedError` that includes `reason`."""
        self._core.abandon(str(reason).encode(errors="backslashreplace"))

    def check(self) -> None:
        """Raises `JobFailedError` if the job has failed.

        Work on a stream cannot raise, and stops waiting when the job fails. Call this before you trust its
        results.
        """
        self._core.check()

    def has_failed(self) -> bool:
        """Returns whether `check` would raise `JobFailedError`."""
        try:
            self.check()
        except JobFailedError:
            return True
        return False

    def survivors(self) -> list[int]:
        """Returns, in rising order, the ranks that are still in the job and whose daemons answer.

        It also works after the job has failed.
        """
        return self._core.survivors()

    def regroup(self) -> tuple[Job, list[int]]:
        """Forms a new job from the survivors of this failed job. Every survivor must make this call.

        Returns the new job, and a list that gives each new rank's rank in this job. The survivors keep their
        order.
        """
        core, previous_ranks = self._core.regroup()
        return Job(core), previous_ranks

    def admit(self) -> Job | None:
        """Takes in the replacements that are waiting to join. Every rank must make this call.

        If there are none, it returns None, and costs about as much as a barrier. Otherwise the rank leaves
        this job, and gets a larger one in which it has the same rank. The replacements have the last ranks.
        """
        core = self._core.admit()
        return None if core is None else Job(core)

    @property
    def is_replacement(self) -> bool:
        """Whether this process came into this job as a replacement, and so lacks the other ranks' state."""
        return self._core.is_replacement

    def form_job(
        self, ranks: Iterable[int], *, timeout: float | None = None, max_heap: int | None = None
    ) -> Job:
        """Joins a separate job of `ranks`, numbered in the order of the list. Only they make this call.

        Each of the two jobs fails and ends without the other. `timeout` and `max_heap` are as for `join`, and
        default to this job's.
        """
        members = [self._job_state.checked_rank(rank) for rank in ranks]
        if self.rank not in members:
            raise ValueError(f"rank {self.rank} is not among {members}; only its members form a job")
        heap = 0 if max_heap is None else integer("max_heap", max_heap, 1)
        return Job(self._core.form_job(members, time_limit("timeout", timeout), heap))

    # ---- Where things are ----

    @property
    def local_rank(self) -> int:
        """How many of the ranks before this one are on its node. Use it to choose a GPU."""
        return self._core.local_rank

    def node_of(self, rank: int) -> str:
        """Returns the name of the node on which `rank` runs."""
        return self._core.node_of(rank)

    def is_direct(self, rank: int) -> bool:
        """Returns whether the memory of `rank` is mapped into this process.

        If it is not, operations on that rank go through the daemons.
        """
        return self._core.is_direct(rank)

    def peer(self, array: ArrayLike, rank: int) -> Any:
        """Returns the same part of the symmetric `array` on `rank`, for plain loads and stores.

        `array` may be any dense view, and the result belongs to the same framework. Returns None if that
        memory is not mapped into this process, as for a rank on another node.
        """
        own = _core.describe_dense(array, "the array", False)
        mapped = peer_of(self._job_state, own, rank)
        if mapped is None:
            return None
        view = view_like(mapped, array)
        return view if own._is_contiguous else _layouts.in_order_of(array, "the array", view)

    def form_team(self, ranks: Iterable[int]) -> Team:
        """Returns the team of `ranks`, which must be in rising order.

        Every rank in `ranks` must make this call, and no other rank takes part.
        """
        members = [integer("rank", rank, -(2**31), 2**31 - 1) for rank in ranks]  # the library checks more
        if self.rank not in members:
            raise ValueError(f"rank {self.rank} is not among {members}; only its members form a team")
        return Team(self._job_state, _core.Team.form(self._core, members))

    def device(self) -> np.void:
        """Returns the value to pass for a kernel's `farheap::Device` parameter.

        If the rank has no GPU yet, the thread's current GPU becomes the rank's GPU.
        """
        self._job_state.bind_gpu()
        return kernel_argument(self._core.device())

    @property
    def handle(self) -> int:
        """The `farheap_job*` for an extension that calls the C interface. It is valid while this object
        lives.
        """
        return self._core.handle

    # ---- Transfers ----

    def put(self, to: ArrayLike, source: ArrayLike, rank: int, *, stream: Stream = None) -> None:
        """Copies the local `source` into the symmetric array `to` on `rank`.

        You can reuse `source` once the call has returned or, on a stream, in later work on that stream. The
        data has arrived after the next `quiet` or `barrier`.
        """
        if stream is not None or not self._core.put(to, source, rank, False):
            self._put(to, source, rank, stream, blocks=True)

    def get(self, to: ArrayLike, source: ArrayLike, rank: int, *, stream: Stream = None) -> None:
        """Copies the symmetric array `source` on `rank` into the local `to`.

        The data is in `to` once the call has returned or, on a stream, for later work on that stream.
        """
        if stream is not None or not self._core.get(to, source, rank, False):
            self._get(to, source, rank, stream, blocks=True)

    def put_nbi(self, to: ArrayLike, source: ArrayLike, rank: int, *, stream: Stream = None) -> Request:
        """Starts a `put`, and returns a request that is done when the data has arrived.

        Do not change `source` until then.
        """
        return self.put_many([(to, source, rank)], stream=stream)

    def get_nbi(self, to: ArrayLike, source: ArrayLike, rank: int, *, stream: Stream = None) -> Request:
        """Starts a `get`, and returns a request that is done when the data is in `to`."""
        return self.get_many([(to, source, rank)], stream=stream)

    def put_many(self, transfers: Iterable[Transfer], *, stream: Stream = None) -> Request:
        """Starts a `put_nbi` for each `(to, source, rank)`, and returns one request for all of them."""
        batch = list(transfers)
        if stream is None and self._core.put_batch(batch):
            return _request.Transfers(self._core)
        return self._completion([self._put(*transfer, stream, blocks=False) for transfer in batch])

    def get_many(self, transfers: Iterable[Transfer], *, stream: Stream = None) -> Request:
        """Starts a `get_nbi` for each `(to, source, rank)`, and returns one request for all of them."""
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
            put = self._core.put if blocks or self._may_vanish(sides[1]) else self._core.put_nbi
            put(*sides, target, True)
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
            get = self._core.get if blocks or self._may_vanish(sides.operands[0]) else self._core.get_nbi
            get(*sides.operands, target, True)
        else:
            self._core.stream_get(*sides.operands, target, handle)
        sides.write_back()
        return handle

    def _may_vanish(self, local: Operand) -> bool:
        """Whether the memory can be freed under a transfer. No request keeps an array or a copy alive."""
        return not self._core.is_symmetric(local.address, local.nbytes)

    def _completion(self, streams: list[int | None]) -> Request:
        ends = []
        for stream in set(streams) - {None}:
            assert stream is not None
            self._core.stream_quiet(stream)
            ends.append(self._job_state.record_event(stream))
        return _request.of_streams(self._core, ends)

    def quiet(self, *, stream: Stream = None) -> None:
        """Waits until this rank's earlier operations are complete, including those on the current stream.

        With a `stream`, or while a CUDA graph is being captured, the wait is queued on the stream instead.
        """
        handle = self._job_state.stream_for_all(stream)
        if handle is None:
            self._core.quiet()
        else:
            self._core.stream_quiet(handle)

    def fence(self, *, stream: Stream = None) -> None:
        """Makes this rank's earlier puts and signals take effect before its later ones to the same rank.

        With a `stream`, or once the rank uses a GPU, it does the same as `quiet`.
        """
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
        """Does a `put`, and then updates `signal` on `rank` as the method `signal` does.

        A rank that sees the update also sees the data.
        """
        sides, target = self._put_sides(to, source, rank, stream)
        self._signal(
            sides, target, signal, value, op, lambda: self._job_state.stream_for(stream, sides, source, to)
        )

    def signal(
        self, signal: Signal, rank: int, value: int | float = 1, *, op: Atomic = "add", stream: Stream = None
    ) -> None:
        """Atomically applies `op` with `value` to `signal` on `rank`, and returns no result.

        `signal` is a `Counter`, for which `op` must be `"add"`, or one element of 32 or 64 bits of a
        symmetric array.
        """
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
        """Waits until this rank's `signal` compares with `value` as `compare` says.

        `signal` is a `Counter`, for which `compare` must be `">="`, or an array of integers, all of which
        must meet the condition. Afterwards the data that was put with those signals is visible.

        If `signal` is on the GPU, or a `stream` is given, the stream waits and the call returns at once. With
        a `timeout` in seconds, the calling thread always waits, and raises `TimedOutError` when the time is
        up.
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
        """Returns a request that is done once the condition of `wait` holds. No stream waits for it."""
        place = self._watched(signal, compare)
        return SignalRequest(self._core, place, self._thread_wait(signal, place, compare, value))

    def take(self, counter: Counter, amount: int = 1, *, stream: Stream = None) -> None:
        """Waits until `counter` has reached `amount` plus the amounts of all earlier takes.

        Unlike `wait`, it waits for new signals each time that a CUDA graph replays it. A counter on the GPU
        is waited for on the stream, and a counter in host memory by the calling thread.
        """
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
        """Atomically applies `op` with `value` to `word` on `rank`, and returns the word's previous value.

        `word` is one element of 32 or 64 bits of a symmetric array. Without a `value`, the call only reads
        it. The calling thread waits for the result, even if the word is on a GPU.
        """
        target = _words.Word(word)
        return self._fetch(word, target, None if value is None else target.update(op, value), rank)

    def compare_swap(self, word: ArrayLike, rank: int, expected: int | float, value: int | float) -> Any:
        """Atomically sets `word` on `rank` to `value` if it equals `expected`, and returns its previous
        value.

        `word` is as for `fetch`, and the calling thread waits for the result.
        """
        target = _words.Word(word)
        return self._fetch(word, target, target.compare_swap(expected, value), rank)

    def _fetch(
        self, array: ArrayLike, word: _words.Word, update: _words.Fields | None, rank: int
    ) -> int | float:
        """Applies `update` to the word and returns its previous value. Without an `update`, it only reads."""
        target = self._job_state.checked_rank(rank)
        self._job_state.wait_for_array(word.operand, array)
        if update is not None and target == self.rank:
            _core.mark_written(word.operand)
        return word.dtype.unpack(self._core.fetch(update or word.read(), target))

    # ---- Memory that the program has allocated ----

    def adopt(self, array: ArrayLike) -> Array:
        """Makes memory that each rank has allocated itself symmetric. Every rank must make this call.

        Returns a second mapping of the same memory, with its contents. `array` must be the whole of one
        `cuMemCreate` allocation or of a shared mapping of a memfd, and its size must be a multiple of 2 MiB.
        """
        with self._collectives.refusing_allocation():
            own = _core.describe_offered(array)
            self._job_state.wait_for_array(own, array)
            allocation = self._collectives.final_call(self._core.adopt, own.address, own.nbytes)
        return Array(self._job_state, allocation.address, _dtypes.of(own), own.shape, own._device, allocation)

    def register(self, array: ArrayLike) -> Registration:
        """Lets every rank reach an array that is not symmetric. No other rank takes part in this call.

        `array` must be contiguous, and either on the GPU or a shared mapping of a memfd. Send the result's
        `remote` to the other ranks, which pass it to `put_remote` and `get_remote`.
        """
        own = _core.describe_offered(array)
        self._job_state.wait_for_array(own, array)
        return Registration(self._job_state, own)

    def put_remote(self, to: Remote, source: ArrayLike, start: int = 0) -> None:
        """Copies the local `source` into the registered array `to`, beginning at its element `start`.

        It runs on the calling thread. The data has arrived after the next `quiet` or `barrier`.
        """
        local = self._local_side(to, source, "the source", is_written=False).operand
        self._core.put_remote(to._handle, to._offset_of(start, local), local)

    def get_remote(self, to: ArrayLike, source: Remote, start: int = 0) -> None:
        """Fills the local `to` from the registered array `source`, beginning at its element `start`.

        It runs on the calling thread, and returns when the data is in `to`.
        """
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
