"""Decides where each call of a process group runs: on the calling thread, the group's thread or a stream."""

from __future__ import annotations

import functools
import threading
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

Collective = Callable[[Team], object]
#: A tensor, and the rank that it goes to or comes from.
Transfer = tuple[Tensor, int]


class Communicator:
    """CPU and CUDA tensors have a team each, and so an order of calls each, as with Gloo beside NCCL.

    Each team reserves its scratch at its first collective. Left to itself, it would go without scratch if the
    ranks came far apart.
    """

    def __init__(self, membership: Membership) -> None:
        self.membership = membership
        self.host_messages = HostMessages(membership)
        self._host_team, self._gpu_team = membership.form_team(), membership.form_team()
        self._has_host_scratch = self._has_gpu_scratch = False
        self._queue = HostQueue()
        self._streams: GpuStreams | None = None
        self._gpu_turn = threading.Lock()
        self._finished = Work([])

    def run(
        self, collective: Collective, results: Results, sources: Sequence[Tensor], is_async: bool
    ) -> Work:
        """Runs a collective that writes `results` and reads `sources`."""
        model = (results or sources)[0]
        if not model.is_cuda:
            return self._run_on_host(
                functools.partial(self._with_host_scratch, collective), results, is_async
            )
        with self._gpu_turn:
            return translating(lambda: self._run_on_gpu(collective, model, results, sources, is_async))

    def barrier(self, is_async: bool) -> Work:
        """Like NCCL's barrier, it also waits for the collectives on the GPU and for the current stream."""

        def call() -> None:
            if self._streams is not None:
                with self._gpu_turn:
                    self._streams.await_collectives()
            self._host_team.barrier()

        return self._run_on_host(call, [], is_async)

    def _with_host_scratch(self, collective: Collective) -> None:
        if not self._has_host_scratch:
            self._has_host_scratch = True
            self._host_team.reserve_scratch("host")
        collective(self._host_team)

    def _run_on_host(self, call: Callable[[], object], results: Results, is_async: bool) -> Work:
        if not is_async:
            self._queue.run_now(call)
            return self._finished
        return self._queue.submit(
            torch.inference_mode()(call) if torch.is_inference_mode_enabled() else call, results
        )

    def _run_on_gpu(
        self,
        collective: Collective,
        model: Tensor,
        results: Results,
        sources: Sequence[Tensor],
        is_async: bool,
    ) -> Work:
        streams = self._open_gpu(model.device)
        if not self._has_gpu_scratch:
            self._has_gpu_scratch = True
            self._gpu_team.reserve_scratch("gpu")
        if model.is_sparse:  # The host waits for it anyway, and it replaces the tensor's buffers.
            streams.await_collectives()
            collective(self._gpu_team)
            return Work(results)
        if not is_async and not streams.has_met_graph():
            collective(self._gpu_team)
            return self._finished
        work = streams.submit_collective(lambda: collective(self._gpu_team), [*results, *sources], results)
        if not is_async:
            work.wait()
        return work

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
            return streams.submit(
                key, lambda: self._gpu_team.send_and_receive(sends, receives), tensors, tensors
            )

        return translating(submit)

    def after_queued_calls(self, device: torch.device) -> Work:
        """Returns work that ends when the collectives that have been queued for `device` have."""
        if device.type == "cuda" and self._streams is not None:
            return self._streams.submit_collective(lambda: None, [], [])
        return self._queue.submit(lambda: None, [])

    def close(self) -> None:
        self._queue.close()
        self.membership.close()
