"""An endpoint's work under way, and the messages that its receives give."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from . import _core, _waiting
from ._arguments import nanoseconds
from ._errors import Error, TimedOutError

if TYPE_CHECKING:
    from ._endpoint_state import EndpointState

_Outcome = TypeVar("_Outcome")


@dataclasses.dataclass(frozen=True)
class Message:
    """What a receive has taken.

    Attributes:
        sender: the peer to answer.
        sizes: of its parts as they were sent, in bytes.
        parts: their contents, if the receive was given no arrays.
    """

    sender: int
    tag: int
    sizes: list[int]
    parts: list[bytes] = dataclasses.field(repr=False)


class Operation(Generic[_Outcome]):
    """Work under way, to be polled, waited for or awaited. Cancelling an `await` cancels the operation too.

    A receive gives a `Message`, and is cancelled if it is dropped. A send, a put or a get goes on.
    """

    def __init__(self, endpoint_state: EndpointState, core: _core.Operation, fills_arrays: bool) -> None:
        self._endpoint_state = endpoint_state
        self._core = core
        self._fills_arrays = fills_arrays

    def done(self) -> bool:
        """Whether it has ended, well or not."""
        return self._core.has_ended()

    def cancel(self) -> None:
        """Ends it with `CancelledError` if it is not too late for that. `wait` says which it was.

        A receive can be cancelled until the program has been given its message, which then goes to the next
        receive. A send can be cancelled until its last byte has left.
        """
        self._core.cancel()

    def wait(self, timeout: float | None = None) -> _Outcome:
        """Raises `TimedOutError` after `timeout` seconds, and can then be called again."""
        try:
            if self._core.peek(nanoseconds("timeout", timeout)) is None:
                raise _timed_out(timeout)
        finally:
            if self.done():
                self._endpoint_state.in_flight.pop(self._core, None)
        return cast("_Outcome", None)

    def __await__(self) -> Generator[Any, None, _Outcome]:
        steps = self._steps()
        next(steps)
        return steps

    def _steps(self) -> Generator[Any, None, _Outcome]:
        try:
            yield  # `__await__` runs it to here, so that a cancellation is caught from the very start
            if not self._core.has_ended():
                yield from self._until_ended()
        except GeneratorExit:
            self.cancel()
            raise
        except BaseException:
            yield from self._cancel_and_drain()
            raise
        return self.wait()

    def _until_ended(self) -> Generator[Any, None, None]:
        return _waiting.readable(self._core.descriptor()).__await__()

    def _cancel_and_drain(self) -> Generator[Any, None, None]:
        """Waits for the last write, since the program may reuse its arrays once it is cancelled."""
        import asyncio

        self.cancel()
        while self._fills_arrays and not self._core.has_ended():
            with contextlib.suppress(asyncio.CancelledError):
                yield from self._until_ended()


class Receive(Operation[Message]):
    """It is also a coroutine, so that a task which is cancelled before its first step still cancels it."""

    def __init__(self, endpoint_state: EndpointState, core: _core.Operation, fills_arrays: bool) -> None:
        super().__init__(endpoint_state, core, fills_arrays)
        self._steps_by_task: dict[object, Generator[Any, None, Message]] = {}

    def done(self) -> bool:
        """Whether it has ended, well or not. A message that is in the arrays by then counts as received."""
        if not self._core.has_ended():
            return False
        if self._fills_arrays:
            with contextlib.suppress(Error):  # which `wait` raises
                self._core.is_taken = True
        return True

    def wait(self, timeout: float | None = None) -> Message:
        try:
            fields = self._core.peek(nanoseconds("timeout", timeout))
            if not fields:
                raise _timed_out(timeout)
            message = Message(*fields)
            self._core.is_taken = True
        except BaseException:
            del self  # or the traceback would keep a receive posted that the program has dropped
            raise
        return message

    def send(self, _value: None) -> Any:
        return self._step(None)

    def throw(self, error: BaseException) -> Any:
        return self._step(error)

    def close(self) -> None:
        self.cancel()

    def _step(self, error: BaseException | None) -> Any:
        import asyncio

        task = asyncio.current_task()
        steps = self._steps_by_task.pop(task, None) or self.__await__()
        awaited = next(steps) if error is None else steps.throw(error)
        self._steps_by_task[task] = steps
        return awaited


def _timed_out(timeout: float | None) -> TimedOutError:
    return TimedOutError(f"an operation has not ended within {timeout} s; it goes on")
