"""An endpoint's unfinished operations, and the messages that its receives return."""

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
    """The result of `Endpoint.receive`.

    Attributes:
        sender: The peer that sent the message. Send to it to reply.
        tag: The tag that the message was sent with.
        sizes: The size in bytes of each part, as it was sent.
        parts: The contents of each part if the receive was given no arrays, and otherwise an empty list.
    """

    sender: int
    tag: int
    sizes: list[int]
    parts: list[bytes] = dataclasses.field(repr=False)


class Operation(Generic[_Outcome]):
    """An endpoint's transfer, message or wait, which you can poll with `done`, `wait` for, or `await`.

    Cancelling an `await` also cancels the operation. A receive returns a `Message`, and is cancelled if you
    drop it. A send, a put or a get returns None, and continues if you drop it.
    """

    def __init__(self, endpoint_state: EndpointState, core: _core.Operation, fills_arrays: bool) -> None:
        """@private Programs get operations from the methods of `Endpoint` and `Region`."""
        self._endpoint_state = endpoint_state
        self._core = core
        self._fills_arrays = fills_arrays

    def done(self) -> bool:
        """Returns whether the operation has ended, successfully or not. It does not block."""
        return self._core.has_ended()

    def cancel(self) -> None:
        """Ends the operation with `CancelledError`, unless it is too late. Call `wait` to learn the outcome.

        A receive can be cancelled until the program has been given its message. The message then goes to the
        next receive. A send can be cancelled until its last byte has left. Puts and gets cannot be cancelled.
        """
        self._core.cancel()

    def wait(self, timeout: float | None = None) -> _Outcome:
        """Blocks until the operation has ended, and returns its result or raises its error.

        After `timeout` seconds it raises `TimedOutError`. The operation then continues, and you can wait
        again.
        """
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
        """Cancels it and waits for its last write, since the program may then reuse its arrays."""
        import asyncio

        self.cancel()
        while self._fills_arrays and not self._core.has_ended():
            with contextlib.suppress(asyncio.CancelledError):
                yield from self._until_ended()


class Receive(Operation[Message]):
    """A receive. It is also a coroutine, so that a task cancelled before its first step still cancels it."""

    def __init__(self, endpoint_state: EndpointState, core: _core.Operation, fills_arrays: bool) -> None:
        super().__init__(endpoint_state, core, fills_arrays)
        self._steps_by_task: dict[object, Generator[Any, None, Message]] = {}

    def done(self) -> bool:
        """Returns whether it has ended. A message that is in the program's arrays then counts as received."""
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
