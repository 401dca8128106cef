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
    def __init__(self, job: Job, device: torch.device) -> None:
        self._job = job
        self._device = device
        self._streams: dict[Hashable, torch.cuda.Stream] = {}

    def submit(
        self, key: Hashable, call: Callable[[], object], used: Iterable[Tensor], results: Results
    ) -> GpuWork:
        """Makes `call` on the stream for `key`, which first waits for the program's current stream."""
        stream = self._streams.get(key)
        if stream is None:
            stream = self._streams[key] = torch.cuda.Stream(self._device, priority=-1)  # type: ignore[no-untyped-call]
        stream.wait_stream(torch.cuda.current_stream(self._device))
        with stream:
            call()
        for tensor in used:
            tensor.record_stream(stream)
        return GpuWork(self._job, stream, results)
