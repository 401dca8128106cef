"""The state that an endpoint shares with its regions and operations."""

from __future__ import annotations

import atexit
import functools
import os
import weakref
from collections.abc import Sequence
from typing import Any, NoReturn

from . import _core, _streams, _waiting
from ._array import ArrayLike
from ._operation import Operation
from ._streams import HOST


class EndpointState:
    """Owns the library's endpoint, and keeps operations and their memory alive while they are in flight."""

    def __init__(self, core: _core.Endpoint) -> None:
        self.core = core
        self.process = os.getpid()
        self._gpus: dict[int, _core.Gpu] = {}
        # The library would cancel an operation that is dropped, and must not outlive its arrays.
        self.in_flight: dict[_core.Operation, object] = {}
        self._sweep_at = 64
        _attached[id(self)] = weakref.ref(self, functools.partial(_attached.pop, id(self)))

    def __del__(self) -> None:
        self.detach()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a farheap endpoint and its regions cannot be sent to another process; "
            "send a region's `handle` or an endpoint's `peer`"
        )

    def detach(self) -> None:
        self.core.detach()
        self.in_flight.clear()

    def _gpu(self, ordinal: int) -> _core.Gpu:
        if ordinal not in self._gpus:
            self._gpus[ordinal] = _core.Gpu(ordinal)
        return self._gpus[ordinal]

    def prepare(self, arrays: Sequence[ArrayLike], role: str, are_written: bool) -> list[_core.Operand]:
        """Describes `arrays` for the library. If any is on a GPU, it first waits for the current stream."""
        operands = [_core.describe(array, role, are_written) for array in arrays]
        for device in {operand._device for operand in operands} - {HOST}:
            end = _core.Event(self._gpu(device))
            end.record(_streams.current(device, *arrays))
            _waiting.poll(end.is_passed)
        return operands

    def track(self, operation: _core.Operation, memory: object, fills_arrays: bool = False) -> Operation[Any]:
        """Keeps `operation` running, and `memory` alive, even if the program drops the result."""
        if len(self.in_flight) >= self._sweep_at:
            for earlier in list(self.in_flight):
                if earlier.has_ended():
                    self.in_flight.pop(earlier, None)
            self._sweep_at = 2 * len(self.in_flight) + 64
        self.in_flight[operation] = memory
        return Operation(self, operation, fills_arrays)


# A dictionary can be copied while other threads add to it, which a `WeakSet` cannot.
_attached: dict[int, weakref.ref[EndpointState]] = {}


@atexit.register
def _detach_all() -> None:
    """The library's threads must not touch arrays that the interpreter is about to free."""
    for reference in _attached.copy().values():
        if endpoint_state := reference():
            endpoint_state.detach()
