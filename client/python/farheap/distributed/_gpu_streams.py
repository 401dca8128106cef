"""Runs a group's calls on CUDA tensors on streams of their own, beside the program's."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from datetime import timedelta

import torch
from torch import Tensor
from torch.distributed import DistBackendError
from torch.futures import Future

from .. import _waiting
from .._job import Job
from ._errors import translating
from ._work import Results, Work, seconds_of

_COLLECTIVES = "collectives"  # the key of their stream


class GpuWork(Work):
    """The work that is on `stream` when it is made."""

    def __init__(self, job: Job, stream: torch.cuda.Stream, results: Results) -> None:
        super().__init__(results)
        self._job = job
        self._stream = stream
        self._end = stream.record_event()

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Makes the current stream wait. As with NCCL, the host waits only if there is a `timeout`."""
        torch.cuda.current_stream(self._stream.device).wait_event(self._end)
        seconds = seconds_of(timeout)
        if seconds is not None and not _waiting.poll(self._end.query, seconds):
            raise DistBackendError(
                f"farheap: the call has timed out after {seconds:g} s, and is still running"
            )
        translating(self._job.check)
        return True

    def is_completed(self) -> bool:
        return bool(self._end.query())

    def exception(self) -> BaseException | None:
        try:
            translating(self._job.check)
        except DistBackendError as error:
            return error
        return None

    def get_future(self) -> Future[Results]:
        with self._stream:
            return super().get_future()


class GpuStreams:
    """A team keeps its calls in order across streams, except those in graphs.

    So once a graph has captured a collective, all collectives go through one stream. There each call and each
    replay waits for an event that the one before has recorded.
    """

    def __init__(self, job: Job, device: torch.device) -> None:
        self._job = job
        self._device = device
        self._streams: dict[Hashable, torch.cuda.Stream] = {}
        self._last_end: torch.cuda.Event | None = None

    def _stream(self, key: Hashable) -> torch.cuda.Stream:
        if key not in self._streams:
            self._streams[key] = torch.cuda.Stream(self._device, priority=-1)  # type: ignore[no-untyped-call]
        return self._streams[key]

    def submit(
        self, key: Hashable, call: Callable[[], object], used: Iterable[Tensor], results: Results
    ) -> GpuWork:
        """Makes `call` on the stream for `key`, which first waits for the program's current stream."""
        stream = self._stream(key)
        stream.wait_stream(torch.cuda.current_stream(self._device))
        with stream:
            call()
        for tensor in used:
            tensor.record_stream(stream)
        return GpuWork(self._job, stream, results)

    def has_met_graph(self) -> bool:
        if self._last_end is None and torch.cuda.is_current_stream_capturing():
            self._last_end = torch.cuda.Event(external=True)  # type: ignore[no-untyped-call]
            with self._stream(_COLLECTIVES):  # which is not in the capture yet
                self._last_end.record()
        return self._last_end is not None

    def submit_collective(
        self, call: Callable[[], object], used: Iterable[Tensor], results: Results
    ) -> GpuWork:
        def after_replays() -> None:
            assert self._last_end is not None
            self._last_end.wait()
            call()
            self._last_end.record()

        return self.submit(_COLLECTIVES, after_replays if self.has_met_graph() else call, used, results)

    def await_collectives(self) -> None:
        """Makes the current stream wait for the collectives that have been queued."""
        if _COLLECTIVES in self._streams:
            self.submit_collective(lambda: None, [], []).wait()
