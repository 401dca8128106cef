"""Decides where each call of a process group runs: on the calling thread, the group's thread or a stream."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .._team import Team
from ._errors import translating
from ._gpu_streams import GpuStreams
from ._host_messages import HostMessages
from ._host_queue import HostQueue
from ._membership import Membership
from ._work import Results, Work

#: A tensor, and the rank that it goes to or comes from.
Transfer = tuple[Tensor, int]


class Communicator:
    def __init__(self, membership: Membership) -> None:
        self.membership = membership
        self.team = membership.team
        self.host_messages = HostMessages(membership)
        self._queue = HostQueue()
        self._streams: GpuStreams | None = None
        self._has_scratch = {False: False, True: False}  # by whether it is on the GPU
        self._finished = Work([])

    def run(
        self,
        collective: Callable[[Team], object],
        results: Results,
        sources: Sequence[Tensor],
        is_async: bool,
    ) -> Work:
        """Runs a collective that writes `results` and reads `sources`. A barrier has neither."""
        model = results[0] if results else sources[0] if sources else None
        on_gpu = model is not None and model.is_cuda
        call: Callable[[], object] = functools.partial(collective, self.team)
        if model is not None and not self._has_scratch[on_gpu]:
            self._has_scratch[on_gpu] = True
            if on_gpu:
                self._queue.run_now(functools.partial(self._reserve_gpu_scratch, model.device))
            else:
                call = functools.partial(self._reserve_host_scratch, call)

        # In a graph, only a common stream keeps the calls from different streams in order.
        if on_gpu and (is_async or torch.cuda.is_current_stream_capturing()):
            assert self._streams is not None
            work = self._streams.submit(
                None, lambda: self._queue.run_now(call), [*results, *sources], results
            )
            if not is_async:
                work.wait()
            return work
        if is_async:
            return self._queue.submit(
                torch.inference_mode()(call) if torch.is_inference_mode_enabled() else call, results
            )
        self._queue.run_now(call)
        return self._finished

    def _reserve_host_scratch(self, then: Callable[[], object]) -> None:
        """Left to itself, the team would go without scratch if the ranks came far apart."""
        self.team.reserve_scratch("host")
        then()

    def _reserve_gpu_scratch(self, device: torch.device) -> None:
        self._open_gpu(device)
        self.team.reserve_scratch("gpu")

    def _open_gpu(self, device: torch.device) -> GpuStreams:
        if self._streams is None:
            self.membership.job._job_state.bind_gpu(device.index)
            self.membership.guard_gpu_work()
            self._streams = GpuStreams(self.membership.job, device)
        return self._streams

    def exchange_on_gpu(self, sends: Sequence[Transfer], receives: Sequence[Transfer]) -> Work:
        """A send ends only with its receive, so each peer and each direction has its own stream."""
        tensors = [tensor for tensor, _ in (*sends, *receives)]
        key = (len(sends), (sends or receives)[0][1]) if len(tensors) == 1 else "batches"

        def submit() -> Work:
            streams = self._open_gpu(tensors[0].device)
            return streams.submit(key, lambda: self.team.send_and_receive(sends, receives), tensors, tensors)

        return translating(submit)

    def after_queued_calls(self, device: torch.device) -> Work:
        """Returns work that ends when the collectives that have been queued for `device` have."""
        if device.type == "cuda" and self._streams is not None:
            return self._streams.submit(None, lambda: None, [], [])
        return self._queue.submit(lambda: None, [])

    def close(self) -> None:
        self._queue.close()
        self.membership.close()
