"""The state that a job shares with its teams and arrays."""

from __future__ import annotations

import struct
from typing import NoReturn

from . import _core, _streams, _waiting
from ._arguments import integer
from ._errors import InvalidArgumentError
from ._streams import HOST, Stream


class JobState:
    """Holds the library's job and the rank's GPU, and chooses the stream on which each operation runs."""

    def __init__(self, core: _core.Job, size: int) -> None:
        self.core = core
        self.size = size
        self.gpu: _core.Gpu | None = None  # until the rank binds one
        self.ordinal = HOST  # of that GPU, in a form that `torch.compile` can trace
        self.registered: dict[int, _core.Operand] = {}  # memory that others may use, by region

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a farheap job, and its teams and arrays, cannot be sent to another process; "
            "send a copy of the data, or let that process join a job"
        )

    def refuse(self, cause: str) -> NoReturn:
        raise InvalidArgumentError(cause, rank=self.core.rank)

    def checked_rank(self, rank: int) -> int:
        return integer("rank", rank, 0, self.size - 1)

    def bind_gpu(self, ordinal: int = HOST) -> _core.Gpu:
        """Returns the rank's GPU. A rank that has none takes `ordinal`, or else the thread's current GPU."""
        if self.gpu is None:
            handle = (
                self.core.device() if ordinal == HOST else _core.Gpu(ordinal).as_current(self.core.device)
            )
            self.gpu = _core.Gpu(_core.Gpu.ordinal_holding(struct.unpack_from("P", handle)[0]))
            self.ordinal = self.gpu.ordinal
        if ordinal not in (HOST, self.ordinal):
            self.refuse(
                f"GPU {ordinal} is not this rank's, which is GPU {self.ordinal}; move the array there, "
                "or choose the GPU before the job first uses one"
            )
        return self.gpu

    def stream_for(self, stream: Stream, operands: tuple[_core.Operand, ...], *arrays: object) -> int | None:
        """Returns the stream for an operation on `operands`, or None if the calling thread is to run it.

        A kernel cannot reach ordinary host memory. So if one operand is there and another is on the GPU, this
        waits for the stream and returns None.
        """
        handle = None if stream is None else _streams.handle_of(stream)
        devices = [operand._device for operand in operands]
        if handle is None and all(device == HOST for device in devices):
            return None
        for device in devices:
            if device != HOST:
                self.bind_gpu(device)
        gpu = self.bind_gpu()
        if handle is not None:
            return handle
        handle = _streams.current(gpu.ordinal, *arrays)
        if HOST not in devices or gpu.is_capturing(handle):
            return handle
        self.synchronize(handle)
        return None

    def stream_for_all(self, stream: Stream) -> int | None:
        """Like `stream_for`, for a call with no operands. The thread runs it unless a graph is being
        captured.
        """
        if stream is not None:
            return self.stream_for(stream, ())
        if self.gpu is None:
            return None
        self.core.check()  # a forked child must not reach the driver
        handle = _streams.current(self.ordinal)
        if self.gpu.is_capturing(handle):
            return handle
        self.synchronize(handle)
        return None

    def wait_for_array(self, operand: _core.Operand, array: object) -> None:
        """Waits for the stream that may still use `array`, before a call that only a thread can make."""
        handle = self.stream_for(None, (operand,), array)
        if handle is not None:
            self.synchronize(handle)

    def record_event(self, stream: int) -> _core.Event:
        """Returns an event that passes when `stream` has finished the work queued so far."""
        gpu = self.bind_gpu()
        if gpu.is_capturing(stream):
            self.refuse("a call that waits on the host cannot be captured in a CUDA graph; make it outside")
        event = _core.Event(gpu)
        event.record(stream)
        return event

    def synchronize(self, stream: int) -> None:
        """Waits until `stream` has finished the work queued so far."""
        _waiting.poll(self.record_event(stream).is_passed)
