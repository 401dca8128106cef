"""Runs a group's calls on CPU tensors in order, on a thread of its own."""

from __future__ import annotations

import atexit
import collections
import os
import sys
import threading
import weakref
from collections.abc import Callable
from datetime import timedelta

from torch.distributed import DistBackendError
from torch.futures import Future

from ._errors import translating
from ._work import Results, Work, seconds_of, with_errors_for_cpp


class HostWork(Work):
    """A call that some thread will `run`. `hurry` lets a thread that waits for it do that itself."""

    def __init__(
        self, call: Callable[[], object], results: Results, hurry: Callable[[HostWork], None]
    ) -> None:
        super().__init__(results)
        self._call: Callable[[], object] | None = call
        self._hurry = hurry
        self._error: BaseException | None = None
        self._has_ended = threading.Event()
        self._futures: list[Future[Results]] = []
        self._futures_lock = threading.Lock()

    def run(self) -> None:
        call, self._call = self._call, None
        assert call is not None
        try:
            translating(call)
        except BaseException as error:
            self._error = error
            if not isinstance(error, Exception):
                raise
        finally:
            with self._futures_lock:
                self._has_ended.set()
            for future in self._futures:
                self._complete(future)

    def _complete(self, future: Future[Results]) -> None:
        if self._error is None:
            future.set_result(self._results)
        else:
            error = self._error if isinstance(self._error, Exception) else DistBackendError(repr(self._error))
            future.set_exception(error)  # type: ignore[arg-type]

    def wait(self, timeout: timedelta | None = None) -> bool:
        seconds = seconds_of(timeout)
        if seconds is None and not self._has_ended.is_set():
            self._hurry(self)
        if not self._has_ended.wait(seconds):
            raise DistBackendError(
                f"farheap: the call has timed out after {seconds:g} s, and is still running"
            )
        if self._error is not None:
            raise self._error
        return True

    def is_completed(self) -> bool:
        return self._has_ended.is_set()

    def exception(self) -> BaseException | None:
        return self._error

    def get_future(self) -> Future[Results]:
        future: Future[Results] = Future()
        chained = with_errors_for_cpp(future)
        with self._futures_lock:
            if not self._has_ended.is_set():
                self._futures.append(future)
                return chained
        self._complete(future)
        return chained


class HostQueue:
    """Whichever thread holds `turn` may use the group's team.

    A call that a future's callback makes runs at once, before the queued calls. It therefore has the same
    place in the order on every rank, and the callback can wait for it.
    """

    def __init__(self) -> None:
        self._turn = threading.RLock()
        self._pending: collections.deque[HostWork] = collections.deque()
        self._wakeups = threading.Semaphore(0)
        self._thread: threading.Thread | None = None
        self._runner: int | None = None  # the thread that is running a queued call or its callbacks
        self._is_closed = False
        self._process = os.getpid()
        _queues.add(self)

    def submit(self, call: Callable[[], object], results: Results) -> HostWork:
        work = HostWork(call, results, self._hurry)
        if self._runner == threading.get_ident():
            work.run()
            return work
        self._pending.append(work)
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="farheap-collectives", daemon=True)
            self._thread.start()
        self._wakeups.release()
        return work

    def run_now(self, call: Callable[[], object]) -> None:
        """Makes `call` on this thread, after the calls that are queued."""
        with self._turn:
            while self._pending and self._runner is None:
                self._run_next()
            translating(call)

    def close(self) -> None:
        """Ends the thread once the queued calls have ended."""
        if os.getpid() != self._process:  # a forked child has no such thread, and may find `_turn` taken
            return
        self._is_closed = True
        self._wakeups.release()
        self.run_now(lambda: None)

    def _run_next(self) -> None:
        self._runner = threading.get_ident()
        try:
            self._pending.popleft().run()
        finally:
            self._runner = None

    def _hurry(self, work: HostWork) -> None:
        """Waking the queue's thread takes longer than a short collective."""
        while not work.is_completed() and self._turn.acquire(blocking=False):
            try:
                if self._runner is not None:
                    raise DistBackendError(
                        "farheap: a callback cannot wait for a later call of its own group"
                    )
                if self._pending:
                    self._run_next()
            finally:
                self._turn.release()

    def _serve(self) -> None:
        while self._wakeups.acquire() and not self._is_closed:
            with self._turn:
                if self._pending:
                    self._run_next()


_queues: weakref.WeakSet[HostQueue] = weakref.WeakSet()


@atexit.register
def _finish_queued_calls() -> None:
    """The other ranks need the calls that this one has not waited for. It runs before the jobs are left."""
    if getattr(sys, "last_value", None) is None:
        for queue in list(_queues):
            queue.close()
