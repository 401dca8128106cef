"""The process group, whose methods have the names and the arguments that PyTorch calls."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

import _farheap_backend

from .._job import Job
from .._team import Team
from . import _collectives
from ._batches import Batch, size_of_calling_batch
from ._collectives import Operator
from ._communicator import Communicator
from ._errors import translating
from ._membership import Membership
from ._work import Work, seconds_of

Tensors = Tensor | Sequence[Tensor]


def _plain(tensor: Tensor) -> Tensor:
    """Returns the tensor's memory. As with other backends, autograd does not see what a collective writes."""
    if tensor.is_sparse:
        return tensor
    if type(tensor).__name__ == "AsyncCollectiveTensor":  # the result of a functional collective
        tensor = tensor.wait()  # type: ignore[attr-defined]
    return tensor.data


def _each(tensors: Tensors) -> list[Tensor]:
    return [_plain(tensors)] if isinstance(tensors, Tensor) else [_plain(tensor) for tensor in tensors]


def _one(tensors: Tensors) -> Tensor:
    listed = _each(tensors)
    if len(listed) != 1:
        raise ValueError(
            f"farheap takes one tensor from each rank, and got {len(listed)}; start a rank for each"
        )
    return listed[0]


def _source(tensors: Tensors) -> Tensor:
    return _one(tensors).contiguous()


def _sources(tensors: Tensors) -> list[Tensor]:
    return [tensor.contiguous() for tensor in _each(tensors)]


def _one_list(lists: Sequence[Any]) -> list[Tensor]:
    """PyTorch passes a list of tensors either as it is, or inside another list."""
    return _each(lists[0] if len(lists) == 1 and not isinstance(lists[0], Tensor) else lists)


def _operator(opts: Any) -> Operator:
    """In place of options, a method can get the operator or the root alone."""
    return Operator("sum") if opts is None else Operator.of(getattr(opts, "reduceOp", opts))


def _root(opts: Any) -> int:
    return 0 if opts is None else int(getattr(opts, "rootRank", opts))


@dataclasses.dataclass(frozen=True)
class _Capabilities:
    """Answers what PyTorch asks of the backend behind a group."""

    supports_coalescing: bool
    options = None
    supports_splitting = False
    supports_shrinking = False
    _supports_time_estimate = False

    def name(self) -> str:
        return _farheap_backend.NAME

    def supports_tensor_alloc(self, device: torch.device) -> bool:
        return False


class _StandIn(torch._C._distributed_c10d.Backend):
    def getBackendName(self) -> str:
        return _farheap_backend.NAME


# PyTorch's stubs overload these methods, and differ between its releases.
# mypy: disable-error-code="assignment, override"
class ProcessGroupFarheap(dist.ProcessGroup):
    """What `init_process_group("farheap")` and `new_group` make. Use it through `torch.distributed`."""

    def __init__(self, rank: int, size: int, membership: Membership | None, timeout: float) -> None:
        """@private Without a `membership`, the group waits for `reconfigure`."""
        super().__init__(rank, size)  # type: ignore[call-arg]
        self._rank, self._size = rank, size
        self._communicator = None if membership is None else Communicator(membership)
        self._timeout = timeout
        self._handle = Membership.make_handle() if membership is None else None
        self._batch: Batch | None = None
        self._name = self._description = ""
        self._register_stand_in()

    def _register_stand_in(self) -> None:
        """PyTorch 2.16 wants a backend object behind every group. PyTorch 2.11 cannot make one."""
        with contextlib.suppress(TypeError):
            self._stand_in = _StandIn(self._rank, self._size)
            self._set_default_backend(self.BackendType.CUSTOM)
            for device in self._device_types:
                self._register_backend(device, self.BackendType.CUSTOM, self._stand_in)

    @property
    def _open(self) -> Communicator:
        if self._communicator is None:
            raise dist.DistBackendError(
                "farheap: the group has been destroyed or aborted, or is not configured yet"
            )
        return self._communicator

    @property
    def job(self) -> Job:
        """The job that the group belongs to."""
        return self._open.membership.job

    def _run(
        self, opts: Any, results: list[Tensor], sources: list[Tensor], call: Callable[[Team], object]
    ) -> Work:
        if not results and not sources:
            return Work([])
        return self._open.run(call, results, sources, getattr(opts, "asyncOp", True))

    # ---- Collectives. Where there are two names, the first is that of PyTorch 2.11. ----

    def allreduce(self, tensors: Tensors, opts: Any = None) -> Work:
        data, op = _each(tensors), _operator(opts)
        return self._run(opts, data, [], lambda team: _collectives.all_reduce(team, data, op))

    allreduce_coalesced = allreduce

    def reduce(self, tensors: Tensors, opts: Any = None, op: Any = None) -> Work:
        data, root = _one(tensors), _root(opts)
        name, factor = _operator(op if isinstance(opts, int) else opts)
        return self._run(opts, [data], [], lambda team: team.reduce(data, root, name, factor=factor))

    def broadcast(self, tensors: Tensors, opts: Any = None) -> Work:
        data, root = _one(tensors), _root(opts)
        return self._run(opts, [data], [], lambda team: team.broadcast(data, root))

    def allgather(self, outputs: Sequence[Any], inputs: Tensors, opts: Any = None) -> Work:
        to, source = _one_list(outputs), _source(inputs)
        return self._run(opts, to, [source], lambda team: _collectives.all_gather(team, to, source))

    def allgather_coalesced(
        self, outputs: Sequence[Sequence[Tensor]], inputs: Tensors, opts: Any = None
    ) -> Work:
        by_rank, sources = [_each(tensors) for tensors in outputs], _sources(inputs)

        def call(team: Team) -> None:
            for source, *to in zip(sources, *by_rank, strict=True):
                _collectives.all_gather(team, to, source)

        return self._run(opts, [tensor for tensors in by_rank for tensor in tensors], sources, call)

    def _allgather_base(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        results, sources = _each(outputs), _sources(inputs)
        pairs = list(zip(results, sources, strict=True))
        return self._run(opts, results, sources, lambda team: [team.all_gather(*pair) for pair in pairs])

    allgather_into_tensor_coalesced = all_gather_single = all_gather_single_coalesced = _allgather_base

    def gather(self, outputs: Sequence[Any], inputs: Tensors, opts: Any = None) -> Work:
        to, source, root = _one_list(outputs), _source(inputs), _root(opts)
        return self._run(opts, to, [source], lambda team: _collectives.gather(team, to, source, root))

    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        to, source, root = _plain(output), _source(input), _root(opts)
        return self._run(opts, [to], [source], lambda team: team.gather(to, source, root))

    def scatter(self, outputs: Tensors, inputs: Sequence[Any], opts: Any = None) -> Work:
        to, sources, root = _one(outputs), _one_list(inputs), _root(opts)
        return self._run(opts, [to], sources, lambda team: _collectives.scatter(team, to, sources, root))

    def reduce_scatter(self, outputs: Tensors, inputs: Sequence[Any], opts: Any = None) -> Work:
        to, sources, op = _one(outputs), _one_list(inputs), _operator(opts)
        return self._run(opts, [to], sources, lambda team: _collectives.reduce_scatter(team, to, sources, op))

    def _reduce_scatter_base(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        results, sources, (name, factor) = _each(outputs), _sources(inputs), _operator(opts)
        pairs = list(zip(results, sources, strict=True))
        return self._run(
            opts,
            results,
            sources,
            lambda team: [team.reduce_scatter(*pair, name, factor=factor) for pair in pairs],
        )

    reduce_scatter_tensor_coalesced = reduce_scatter_single = reduce_scatter_single_coalesced = (
        _reduce_scatter_base
    )

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        to, sources = _each(outputs), _sources(inputs)
        return self._run(opts, to, sources, lambda team: _collectives.all_to_all(team, to, sources))

    def alltoall_base(
        self,
        output: Tensor,
        input: Tensor,
        output_splits: Sequence[int],
        input_splits: Sequence[int],
        opts: Any = None,
    ) -> Work:
        to, source, splits = _plain(output), _source(input), (list(output_splits), list(input_splits))
        return self._run(
            opts, [to], [source], lambda team: _collectives.all_to_all_single(team, to, source, *splits)
        )

    all_to_all_single = alltoall_base

    def barrier(self, opts: Any = None) -> Work:
        timeout = getattr(opts, "timeout", None)
        is_async = getattr(opts, "asyncOp", True)
        work = self._open.barrier(is_async or seconds_of(timeout) is not None)
        if not is_async:
            work.wait(timeout)
        return work

    def monitored_barrier(self, timeout: timedelta, wait_all_ranks: bool = False) -> None:
        self.barrier().wait(timeout)

    # ---- Sends and receives ----

    def send(self, tensors: Tensors, rank: int, tag: int = 0) -> Work | None:
        data, messages = _one(tensors), self._open.host_messages
        self._check_rank(rank)
        if data.is_cuda:
            return self._add_to_batch(data, rank, sends=True)
        return translating(lambda: messages.send(data, rank, tag))

    def recv(self, tensors: Tensors, rank: int, tag: int = 0) -> Work | None:
        data, messages = _one(tensors), self._open.host_messages
        self._check_rank(rank)
        if data.is_cuda:
            return self._add_to_batch(data, rank, sends=False)
        return translating(lambda: messages.receive(data, rank, tag))

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        data, messages = _one(tensors), self._open.host_messages
        if data.is_cuda:
            raise ValueError("a receive into a CUDA tensor must name its source; pass src")
        return translating(lambda: messages.receive(data, None, tag))

    def _check_rank(self, rank: int) -> None:
        if not 0 <= rank < self._size:
            raise ValueError(f"there is no rank {rank} in a group of {self._size}")

    def _add_to_batch(self, data: Tensor, rank: int, *, sends: bool) -> Work | None:
        batch = self._batch = self._batch or Batch(size_of_calling_batch())
        (batch.sends if sends else batch.receives).append((data, rank))
        return self._end_coalescing(data.device) if batch.is_full() else None

    def _start_coalescing(self, device: torch.device) -> None:
        self._batch = Batch()

    def _end_coalescing(self, device: torch.device) -> Work:
        """Without sends and receives, the result stands for the collectives that have been queued."""
        batch, self._batch = self._batch, None
        if batch is not None and (batch.sends or batch.receives):
            return self._open.exchange_on_gpu(batch.sends, batch.receives)
        return self._open.after_queued_calls(torch.device(device))

    # ---- Life cycle ----

    def shutdown(self) -> None:
        communicator, self._communicator = self._communicator, None
        if communicator is not None:
            translating(communicator.close)

    def abort(self) -> None:
        """Fails the group's job on every rank, which ends all its calls."""
        if self._communicator is not None:
            self._communicator.membership.abandon()
        self.shutdown()

    @property
    def supports_reconfigure(self) -> bool:
        return self._handle is not None

    def get_reconfigure_handle(self) -> str:
        if self._handle is None:
            raise dist.DistBackendError("farheap: pass enable_reconfigure=True to init_process_group")
        return self._handle

    def reconfigure(self, opts: Any) -> Work:
        own = self.get_reconfigure_handle()
        handles = opts.handles if isinstance(opts.handles, list) else sorted(opts.handles)
        timeout = seconds_of(opts.timeout) or self._timeout
        self.abort()
        membership = translating(lambda: Membership.through_handles(handles, own, opts.uuid, timeout))
        self._communicator = Communicator(membership)
        self._rank, self._size = membership.job.rank, membership.job.size
        return Work([])

    # ---- What PyTorch asks about a group. Its C++ calls the names in camel case. ----

    def rank(self) -> int:
        return self._rank

    def size(self) -> int:
        return self._size

    def name(self) -> str:
        return _farheap_backend.NAME

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    getRank, getSize, getBackendName = rank, size, name

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu"), torch.device("cuda")]

    def _get_backend(self, device: torch.device) -> _Capabilities:
        return _Capabilities(supports_coalescing=torch.device(device).type == "cuda")


def create(options: Any, job: object) -> ProcessGroupFarheap:
    """Makes a group for PyTorch. `job` is what the program has passed as `pg_options`."""
    rank, size, timeout = options.group_rank, options.group_size, options.timeout.total_seconds()
    world = dist.group.WORLD

    def join() -> Membership | None:
        if getattr(options, "enable_reconfigure", False):
            return None
        if isinstance(job, Job):
            if (job.rank, job.size) != (rank, size):
                raise ValueError(f"{job!r} cannot be rank {rank} of a group of {size}")
            return Membership.of_job(job, timeout, is_programs=True)
        if isinstance(world, ProcessGroupFarheap):
            return world._open.membership.subgroup(options.global_ranks_in_group, options.group_id, timeout)
        return Membership.through_store(options.store, rank, size, timeout, may_end_process=True)

    return ProcessGroupFarheap(rank, size, translating(join), timeout)
