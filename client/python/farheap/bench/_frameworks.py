"""The types of array. Data gets in and out by plain copies, so no framework has to compile a kernel."""

from __future__ import annotations

import abc
import array
from collections.abc import Callable
from typing import Any

import numpy as np

from .._array import Array, ArrayLike
from .._enums import Memory
from .._job import Job
from ._data import Data
from ._options import BenchError


class Framework(abc.ABC):
    """Making one raises if this rank cannot use it."""

    name: str
    memory: Memory

    @abc.abstractmethod
    def view(self, symmetric: Array) -> ArrayLike: ...

    @abc.abstractmethod
    def ordinary(self, data: Data) -> ArrayLike:
        """A copy in memory that the framework allocates."""

    @abc.abstractmethod
    def write(self, to: ArrayLike, data: Data) -> None: ...

    @abc.abstractmethod
    def read(self, source: ArrayLike) -> Data: ...

    def symmetric(self, job: Job, data: Data) -> ArrayLike:
        """Collective: a copy in symmetric memory, which other ranks can rely on after a barrier."""
        view = self.view(job.array(data.shape, data.dtype, self.memory))
        self.write(view, data)
        return view


class NumPy(Framework):
    name = "numpy"
    memory = "host"

    def view(self, symmetric: Array) -> ArrayLike:
        return symmetric.numpy()

    def ordinary(self, data: Data) -> ArrayLike:
        return data.copy()

    def write(self, to: ArrayLike, data: Data) -> None:
        to[...] = data

    def read(self, source: ArrayLike) -> Data:
        return np.asarray(source)


class Torch(Framework):
    def __init__(self, job: Job, memory: Memory) -> None:
        import torch

        self.name, self.memory = "torch-gpu" if memory == "gpu" else "torch-cpu", memory
        self._from_numpy = torch.from_numpy
        self._device = torch.device("cpu")
        if memory == "gpu":
            self._device = torch.device("cuda", _choose_gpu(job, torch.cuda.device_count()))
            torch.cuda.set_device(self._device)

    def view(self, symmetric: Array) -> ArrayLike:
        return symmetric.torch()

    def ordinary(self, data: Data) -> ArrayLike:
        return self._from_numpy(data).to(self._device, copy=True)

    def write(self, to: ArrayLike, data: Data) -> None:
        to.copy_(self._from_numpy(data))

    def read(self, source: ArrayLike) -> Data:
        return np.asarray(source.cpu().numpy())


class CuPy(Framework):
    name = "cupy"
    memory = "gpu"

    def __init__(self, job: Job) -> None:
        import cupy

        self._cupy: Any = cupy
        cupy.cuda.Device(_choose_gpu(job, cupy.cuda.runtime.getDeviceCount())).use()

    def view(self, symmetric: Array) -> ArrayLike:
        return symmetric.cupy()

    def ordinary(self, data: Data) -> ArrayLike:
        copy = self._cupy.empty(data.shape, data.dtype)
        self.write(copy, data)
        return copy

    def write(self, to: ArrayLike, data: Data) -> None:
        to.set(data)
        self._cupy.cuda.get_current_stream().synchronize()  # `data` may go once this returns

    def read(self, source: ArrayLike) -> Data:
        return np.asarray(source.get())


def _choose_gpu(job: Job, gpus: int) -> int:
    """A node's ranks take its GPUs in turn."""
    if gpus == 0:
        raise BenchError("it finds no GPU")
    return sum(job.is_direct(rank) for rank in range(job.rank)) % gpus


# Those on the host come first: once a rank has bound a GPU, each quiet and barrier also waits for its stream.
_MAKERS: dict[str, Callable[[Job], Framework]] = {
    "numpy": lambda job: NumPy(),
    "torch-cpu": lambda job: Torch(job, "host"),
    "torch-gpu": lambda job: Torch(job, "gpu"),
    "cupy": CuPy,
}


def find_usable(job: Job, chosen: list[str] | None, note: Callable[[str], None]) -> list[Framework]:
    """Collective: those that every rank can use. One that was `chosen` and is not among them is an error."""
    usable = []
    for name, make in _MAKERS.items():
        if chosen is not None and name not in chosen:
            continue
        framework, lack = None, "another rank cannot use it"
        try:
            made = make(job)
            made.read(made.ordinary(np.zeros(1, np.uint8)))  # starts CUDA on the chosen GPU
            framework = made
        except Exception as error:  # each framework has its own for a missing library, driver or GPU
            lack = str(error).strip().partition("\n")[0] or type(error).__name__
        everywhere = array.array("q", [framework is not None])
        job.all_reduce(everywhere, "min")
        if framework is not None and everywhere[0]:
            usable.append(framework)
        elif chosen is None:
            note(f"Leaving out {name}: {lack}.")
        else:
            raise BenchError(f"rank {job.rank} cannot measure {name}: {lack}; leave it out of --arrays")
    return usable
