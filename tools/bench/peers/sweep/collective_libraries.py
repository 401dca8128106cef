"""How each library that the sweep calls from PyTorch makes a collective call."""

from __future__ import annotations

import abc
import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from .collective import Collective
from .collective_data import Operands


class Way(NamedTuple):
    """One way to do a shape. `call` makes or queues the collective once, and `result` is where it ends up."""

    call: Callable[[], object]
    result: torch.Tensor


def bound(call: Callable[..., object], shape: Collective, operands: Operands) -> Callable[[], object]:
    """Gives `call` its arguments, which farheap and `torch.distributed` take in the same order."""
    to, source = operands
    arguments = {"barrier": (), "broadcast": (to, shape.root), "all_reduce": (to,)}
    return functools.partial(call, *arguments.get(shape.operation, (to, source)))


class Library(abc.ABC):
    """Every rank makes one, once the default process group exists. It registers its end with `exits`."""

    @abc.abstractmethod
    def __init__(self, exits: contextlib.ExitStack) -> None: ...

    def symmetric_buffer(self, size: int, device: torch.device) -> torch.Tensor | None:
        """Returns the bytes to use for results, or None if the library takes ordinary tensors."""
        return None

    @abc.abstractmethod
    def ways(self, shape: Collective, operands: Operands) -> list[Way]:
        """The fastest of them counts."""


class Farheap(Library):
    def __init__(self, exits: contextlib.ExitStack) -> None:
        self._job = joined_job(exits)

    def ways(self, shape: Collective, operands: Operands) -> list[Way]:
        return [Way(bound(getattr(self._job, shape.operation), shape, operands), operands.to)]


class FarheapSymmetric(Farheap):
    def symmetric_buffer(self, size: int, device: torch.device) -> torch.Tensor:
        buffer: torch.Tensor = self._job.tensor(size, torch.uint8, device)
        return buffer


@functools.cache
def joined_job(exits: contextlib.ExitStack) -> Any:
    """A process joins once. The peers' own jobs do not need the package."""
    import farheap

    return exits.enter_context(farheap.join())


class Gloo(Library):
    """The default process group, which has no setting that speeds up a single call."""

    def __init__(self, exits: contextlib.ExitStack) -> None:
        self._group = dist.group.WORLD

    def ways(self, shape: Collective, operands: Operands) -> list[Way]:
        names = {
            "all_gather": "all_gather_into_tensor",
            "all_to_all": "all_to_all_single",
            "reduce_scatter": "reduce_scatter_tensor",
        }
        call = functools.partial(
            getattr(dist, names.get(shape.operation, shape.operation)), group=self._group
        )
        return [Way(bound(call, shape, operands), operands.to)]


class Nccl(Gloo):
    """Each rank passes for a host, which makes NCCL use its sockets and lets it run with one GPU."""

    def __init__(self, exits: contextlib.ExitStack) -> None:
        os.environ["NCCL_HOSTID"] = f"rank-{dist.get_rank()}"
        self._group = dist.new_group(backend="nccl")
        # NCCL connects the ranks at the first call that needs it, which may take longer than a shape may.
        words = torch.zeros(2, dist.get_world_size(), device="cuda")
        dist.all_reduce(words, group=self._group)
        dist.all_to_all_single(words[0], words[1], group=self._group)
        torch.cuda.synchronize()


class TorchSymmetric(Library):
    """It has only an all-reduce, of float32 or bfloat16, whose size must be a multiple of 4 bytes."""

    def __init__(self, exits: contextlib.ExitStack) -> None:
        assert dist.group.WORLD is not None
        self._group = dist.group.WORLD

    def symmetric_buffer(self, size: int, device: torch.device) -> torch.Tensor:
        from torch.distributed import _symmetric_memory

        buffer = _symmetric_memory.empty(size, dtype=torch.uint8, device=device)
        _symmetric_memory.rendezvous(buffer, self._group)
        return buffer

    def ways(self, shape: Collective, operands: Operands) -> list[Way]:
        arguments = operands.to, "sum", self._group.group_name
        out = torch.empty_like(operands.to)
        calls = torch.ops.symm_mem
        return [
            Way(functools.partial(calls.one_shot_all_reduce_out.default, *arguments, out), out),
            Way(functools.partial(calls.two_shot_all_reduce_.default, *arguments), operands.to),
        ]


class Mpi(Library):
    def __init__(self, exits: contextlib.ExitStack) -> None:
        from mpi4py import MPI

        self._mpi: Any = MPI
        exits.callback(MPI.Finalize)

    def ways(self, shape: Collective, operands: Operands) -> list[Way]:
        world = self._mpi.COMM_WORLD
        to, source = (tensor.numpy() for tensor in operands)
        calls: dict[str, tuple[Any, ...]] = {
            "barrier": (world.Barrier,),
            "broadcast": (world.Bcast, to, shape.root),
            "all_gather": (world.Allgather, source, to),
            "all_to_all": (world.Alltoall, source, to),
            "reduce_scatter": (world.Reduce_scatter_block, source, to),
            "all_reduce": (world.Allreduce, self._mpi.IN_PLACE, to),
        }
        call, *arguments = calls[shape.operation]
        return [Way(functools.partial(call, *arguments), operands.to)]


LIBRARIES: dict[str, Callable[[contextlib.ExitStack], Library]] = {
    "farheap": Farheap,
    "farheap-symmetric": FarheapSymmetric,
    "gloo": Gloo,
    "nccl": Nccl,
    "torch-symmetric": TorchSymmetric,
    "mpi": Mpi,
}
