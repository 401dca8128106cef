"""What every kind of the backend's `Work` has in common."""

from __future__ import annotations

from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

Results = list[Tensor]


def seconds_of(timeout: timedelta | None) -> float | None:
    """PyTorch passes None, zero or a negative time for no limit."""
    return timeout.total_seconds() if timeout is not None and timeout > timedelta(0) else None


class Work(dist.Work):
    """By itself, it stands for a call that had finished, or was on the current stream, when it returned."""

    def __init__(self, results: Results) -> None:
        super().__init__()
        self._results = results

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True

    def is_success(self) -> bool:
        return self.is_completed() and self.exception() is None

    def exception(self) -> BaseException | None:
        return None

    def result(self) -> Results:
        return self._results

    def synchronize(self) -> None:
        self.wait()

    def block_current_stream(self) -> None:
        self.wait()

    def get_future(self) -> Future[Results]:
        """A future that is made for GPU tensors makes its consumers wait for the current stream."""
        devices: list[int | str | torch.device] = [
            tensor.device for tensor in self._results[:1] if tensor.is_cuda
        ]
        future: Future[Results] = Future(devices=devices)
        future.set_result(self._results)
        return future


def with_errors_for_cpp(future: Future[Results]) -> Future[Results]:
    """DDP waits in C++, which takes the exception of `set_exception` for a result. A callback that raises
    sets a real error.
    """
    return future.then(Future.value)
