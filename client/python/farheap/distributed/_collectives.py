"""PyTorch's collectives on lists and on splits, in terms of a team's collectives on single tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from .._enums import Reduction
from .._team import Team

_REDUCTIONS: dict[Any, Reduction] = {
    ReduceOp.SUM: "sum",
    ReduceOp.PREMUL_SUM: "sum",
    ReduceOp.AVG: "average",
    ReduceOp.PRODUCT: "product",
    ReduceOp.MIN: "min",
    ReduceOp.MAX: "max",
    ReduceOp.BAND: "and",
    ReduceOp.BOR: "or",
    ReduceOp.BXOR: "xor",
}


class Operator(NamedTuple):
    name: Reduction
    factor: float | None = None

    @staticmethod
    def of(op: Any) -> Operator:
        """Takes a `ReduceOp` or one of its constants."""
        kind = getattr(op, "op", op)
        if kind != ReduceOp.PREMUL_SUM:
            return Operator(_REDUCTIONS[kind])
        return Operator("sum", float(op.__getstate__()[1]))  # PyTorch 2.11 shows the factor nowhere else


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def _room_for(tensors: Sequence[Tensor]) -> Tensor:
    return tensors[0].new_empty(sum(tensor.numel() for tensor in tensors))


def _split_into(tensors: Sequence[Tensor], whole: Tensor) -> None:
    for tensor, part in zip(tensors, torch.split(whole, [tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(part.view(tensor.shape))


def _check_one_for_each_rank(team: Team, tensors: Sequence[Tensor], own: Tensor, role: str) -> None:
    if len(tensors) != team.size:
        raise ValueError(f"{role} has {len(tensors)} tensors, and needs one for each of {team.size} ranks")
    if any(tensor.dtype != own.dtype for tensor in tensors):
        raise ValueError(f"{role} must have only tensors of {own.dtype}")


def _are_even(tensors: Sequence[Tensor]) -> bool:
    return all(tensor.numel() == tensors[0].numel() for tensor in tensors)


def all_reduce(team: Team, tensors: Sequence[Tensor], op: Operator) -> None:
    if len(tensors) > 1 and all(
        tensor.dtype == tensors[0].dtype and not tensor.is_sparse for tensor in tensors
    ):
        whole = _joined(tensors)
        team.all_reduce(whole, op.name, factor=op.factor)
        _split_into(tensors, whole)
        return
    for tensor in tensors:
        if tensor.is_sparse:
            _all_reduce_sparse(team, tensor, op)
        else:
            team.all_reduce(tensor, op.name, factor=op.factor)


def _all_reduce_sparse(team: Team, tensor: Tensor, op: Operator) -> None:
    if op != Operator("sum"):
        raise ValueError(f"sparse tensors can only be summed, and the operator is {op.name}")
    own = tensor.coalesce()
    total = torch.tensor(len(own.values()), device=own.device)
    team.all_reduce(total)
    indices = own.indices().new_empty((int(total), own.sparse_dim()))
    values = own.values().new_empty((int(total), *own.values().shape[1:]))
    team.all_gather_uneven(indices, own.indices().T)
    team.all_gather_uneven(values, own.values())
    tensor.copy_(torch.sparse_coo_tensor(indices.T, values, own.shape, check_invariants=False).coalesce())


def all_gather(team: Team, outputs: Sequence[Tensor], source: Tensor) -> None:
    _check_one_for_each_rank(team, outputs, source, "the list of outputs")
    if _are_even(outputs):
        whole = _room_for(outputs)
        team.all_gather(whole, source)
        _split_into(outputs, whole)
        return
    outputs[team.rank].copy_(source.reshape(outputs[team.rank].shape))
    for root, output in enumerate(outputs):
        team.broadcast(output, root)


def gather(team: Team, outputs: Sequence[Tensor], source: Tensor, root: int) -> None:
    if team.rank != root:
        team.gather(None, source, root)
        return
    _check_one_for_each_rank(team, outputs, source, "the list of outputs")
    whole = _room_for(outputs)
    team.gather(whole, source, root)
    _split_into(outputs, whole)


def scatter(team: Team, output: Tensor, sources: Sequence[Tensor], root: int) -> None:
    if team.rank == root:
        _check_one_for_each_rank(team, sources, output, "the list of inputs")
        if not _are_even(sources):
            raise ValueError("the inputs of a scatter must all have the same size")
    team.scatter(output, _joined(sources) if team.rank == root else None, root)


def reduce_scatter(team: Team, output: Tensor, sources: Sequence[Tensor], op: Operator) -> None:
    _check_one_for_each_rank(team, sources, output, "the list of inputs")
    if _are_even(sources):
        team.reduce_scatter(output, _joined(sources), op.name, factor=op.factor)
        return
    for root, source in enumerate(sources):
        team.reduce(source, root, op.name, to=output if root == team.rank else None, factor=op.factor)


def all_to_all(team: Team, outputs: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    _check_one_for_each_rank(team, sources, sources[0], "the list of inputs")
    _check_one_for_each_rank(team, outputs, sources[0], "the list of outputs")
    whole = _room_for(outputs)
    _exchange(team, whole, _joined(sources), [*map(Tensor.numel, outputs)], [*map(Tensor.numel, sources)])
    _split_into(outputs, whole)


def all_to_all_single(
    team: Team, output: Tensor, source: Tensor, output_splits: Sequence[int], source_splits: Sequence[int]
) -> None:
    if not output_splits and not source_splits:
        team.all_to_all(output, source)
        return
    expected, sent = _counts_of(team, output, output_splits), _counts_of(team, source, source_splits)
    whole = output.view(-1) if output.is_contiguous() else _room_for([output])
    _exchange(team, whole, source.reshape(-1), expected, sent)
    if not output.is_contiguous():
        _split_into([output], whole)


def _counts_of(team: Team, tensor: Tensor, splits: Sequence[int]) -> list[int]:
    """Returns the number of elements in each split of the first dimension."""
    rows = list(splits) or [len(tensor) // team.size] * team.size
    if len(rows) != team.size or sum(rows) != len(tensor) or min(rows) < 0:
        raise ValueError(f"{rows} does not split {len(tensor)} rows among {team.size} ranks")
    return [count * math.prod(tensor.shape[1:]) for count in rows]


def _exchange(team: Team, output: Tensor, source: Tensor, expected: list[int], sent: list[int]) -> None:
    """On a GPU the host does not wait, so it cannot compare the counts that arrive with those it expects."""
    if source.is_cuda:
        counts = torch.tensor(sent, device="cpu", pin_memory=True).to(source.device, non_blocking=True)
        team.all_to_all_counted(output, torch.empty_like(counts), source, counts)
    elif (received := team.all_to_all_uneven(output, source, sent)) != expected:
        raise ValueError(f"rank {team.rank} expected {expected} elements from the ranks, and got {received}")
