"""Requests, which a job's non-blocking calls return."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any

from . import _core, _waiting
from ._arguments import nanoseconds
from ._errors import TimedOutError


class Request:
    """A job's unfinished operation, which you can poll with `done`, `wait` for, or `await`.

    All three raise `JobFailedError` if the job fails first. The operation continues even if you drop the
    request or cancel an `await` of it.
    """

    def __init__(self, core: _core.Job, is_done: Callable[[], bool]) -> None:
        """@private Programs get requests from the non-blocking methods of `Job`."""
        self._core = core
        self._is_done = is_done
        self._was_done = False

    def done(self) -> bool:
        """Returns whether the operation is complete. It does not block."""
        self._was_done = self._was_done or self._is_done()
        return self._was_done

    def wait(self, timeout: float | None = None) -> None:
        """Blocks until the operation is complete.

        After `timeout` seconds it raises `TimedOutError`. The operation then continues, and you can wait
        again.
        """
        if not _waiting.poll(self.done, nanoseconds("timeout", timeout) / 1e9):
            rank = self._core.rank
            raise TimedOutError(f"rank {rank} waited {timeout} s for a request", rank=rank)

    def __await__(self) -> Generator[Any, None, None]:
        return self._finish().__await__()

    async def _finish(self) -> None:
        import asyncio

        for pause in _waiting.pauses(self.done):
            await asyncio.sleep(pause)


class Transfers(Request):
    """Covers every operation that host threads have started so far. It wakes asyncio through a descriptor."""

    def __init__(self, core: _core.Job) -> None:
        self._ticket = ticket = core.request()
        super().__init__(core, lambda: core.request_wait(ticket, 0, True))

    def wait(self, timeout: float | None = None) -> None:
        self._core.request_wait(self._ticket, nanoseconds("timeout", timeout), False)

    async def _finish(self) -> None:
        if not self.done():
            await _waiting.readable(self._core.request_descriptor(self._ticket))
            self.wait()


class Started(Request):
    """A collective, send or receive that runs on a thread of the library. It raises that call's errors."""

    def __init__(self, core: _core.Job, call: _core.StartedCall) -> None:
        self._call = call
        super().__init__(core, lambda: call.wait(0, True))

    def wait(self, timeout: float | None = None) -> None:
        self._call.wait(nanoseconds("timeout", timeout), False)


def of_streams(core: _core.Job, ends: list[_core.Event]) -> Request:
    """Returns a request for the streams to pass the events `ends`, and for host operations started so far."""
    transfers = Transfers(core)

    def is_done() -> bool:
        are_passed = all(end.is_passed() for end in ends)
        core.check()  # a stream also passes its event if the job has failed
        return are_passed and transfers.done()

    return Request(core, is_done)
