"""Sends and receives CPU tensors through an endpoint, which has tags and can receive from any rank."""

from __future__ import annotations

import threading
import time
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor
from torch.distributed import DistBackendError
from torch.futures import Future

from .._errors import TimedOutError
from .._operation import Message, Operation
from ._errors import translating
from ._host_queue import HostWork
from ._membership import Membership
from ._work import Results, Work, seconds_of

#: An endpoint knows nothing of the job, so a wait looks this often whether the job has failed.
_SLICE_SECONDS = 0.05


class MessageWork(Work):
    """A send, or a receive into `buffer`, which is `tensor` itself if that is contiguous."""

    def __init__(
        self, messages: HostMessages, operation: Operation[Any], tensor: Tensor, buffer: Tensor
    ) -> None:
        super().__init__([tensor])
        self._messages = messages
        self._operation = operation
        self._buffer = buffer
        self._sender = -1
        self._is_finished = False

    def wait(self, timeout: timedelta | None = None) -> bool:
        if not self._is_finished:
            translating(lambda: self._finish(seconds_of(timeout)))
        return True

    def _finish(self, seconds: float | None) -> None:
        message = self._messages.await_operation(self._operation, seconds)
        if message is not None:
            self._sender = self._messages.rank_of(message.sender)
            if message.sizes[0] != self._buffer.nbytes:
                raise DistBackendError(
                    f"farheap: rank {self._sender} has sent {message.sizes[0]} bytes to a tensor of "
                    f"{self._buffer.nbytes}; receive into a tensor of the same size"
                )
            if self._buffer is not self._results[0]:
                self._results[0].copy_(self._buffer)
        self._is_finished = True

    def is_completed(self) -> bool:
        return self._operation.done() and self.wait()

    def source_rank(self) -> int:
        return self._sender

    _source_rank = source_rank

    def get_future(self) -> Future[Results]:
        waiter = HostWork(self.wait, self._results, lambda _: None)
        threading.Thread(target=waiter.run, name="farheap-message", daemon=True).start()
        return waiter.get_future()


class HostMessages:
    """The groups of one job share its endpoint, and differ in the upper half of their tags."""

    def __init__(self, membership: Membership) -> None:
        self._membership = membership
        self._endpoint = membership.endpoint
        self._peers = [self._endpoint.peer_of(rank) for rank in membership.ranks]

    def _tag(self, tag: int) -> int:
        return self._membership.number << 32 | tag % 2**32

    def rank_of(self, peer: int) -> int:
        return self._peers.index(peer)

    def send(self, tensor: Tensor, rank: int, tag: int) -> MessageWork:
        buffer = tensor.contiguous()
        return MessageWork(
            self, self._endpoint.send(buffer, self._peers[rank], self._tag(tag)), tensor, buffer
        )

    def receive(self, tensor: Tensor, rank: int | None, tag: int) -> MessageWork:
        buffer = tensor if tensor.is_contiguous() else torch.empty(tensor.shape, dtype=tensor.dtype)
        sender = None if rank is None else self._peers[rank]
        return MessageWork(self, self._endpoint.receive(buffer, sender, self._tag(tag)), tensor, buffer)

    def await_operation(self, operation: Operation[Message | None], seconds: float | None) -> Message | None:
        limit = seconds or self._membership.timeout
        deadline = time.monotonic() + limit
        while True:
            try:
                return operation.wait(min(limit, _SLICE_SECONDS))
            except TimedOutError:
                self._membership.job.check()
                if time.monotonic() > deadline:
                    raise TimedOutError(
                        f"a send or a receive has timed out after {limit:g} s; the other rank must make the "
                        "matching call, with the same tag"
                    ) from None
