"""farheap's operations as PyTorch operators, for `torch.compile`, CUDA graphs and autograd.

The operators return new tensors and do not change their arguments, and `torch.compile` keeps them in program
order. It cannot know that other ranks write to a symmetric tensor, so in a compiled function read such a
tensor only through `wait` or `get`.

Every rank of the team must call a collective. Its gradient is that of the sum of all ranks' losses.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, overload

import torch
from torch import Tensor

from ._array import Counter
from ._enums import Reduction
from ._job import Job
from ._keys import owner_of
from ._streams import HOST
from ._team import Team

if torch.__version__ < "2.11.0a0":
    raise ImportError(f"farheap.torch needs PyTorch 2.11 or later, and this is {torch.__version__}")

from . import _inductor, _tensors

__all__ = [
    "all_gather",
    "all_reduce",
    "all_to_all",
    "barrier",
    "broadcast",
    "get",
    "put",
    "quiet",
    "reduce_scatter",
    "signal",
    "wait",
]


def all_reduce(team: Team, source: Tensor, op: Reduction = "sum") -> Tensor:
    """Returns every rank's `source` combined element by element with `op`. Only `"sum"` has a gradient."""
    return _collective(team, _all_reduce, source, op)


def all_gather(team: Team, source: Tensor) -> Tensor:
    """Returns every rank's `source`, concatenated along the first axis in order of rank."""
    return _collective(team, _all_gather, source, team.size)


def reduce_scatter(team: Team, source: Tensor, op: Reduction = "sum") -> Tensor:
    """Combines every rank's `source` with `op`, and returns this rank's block of the result.

    The first axis is divided into `team.size` equal blocks. Only `"sum"` has a gradient.
    """
    return _collective(team, _reduce_scatter, source, team.size, op)


def all_to_all(team: Team, source: Tensor) -> Tensor:
    """Returns a tensor whose block `i` on rank `j` is block `j` of `source` on rank `i`.

    The first axis is divided into `team.size` equal blocks.
    """
    return _collective(team, _all_to_all, source)


def broadcast(team: Team, source: Tensor, root: int = 0) -> Tensor:
    """Returns a copy of the `source` of rank `root`. Every rank passes a tensor of the same shape
    and type.
    """
    return _collective(team, _broadcast, source, root, team.rank == root)


def barrier(team: Team) -> None:
    """Waits until every rank has completed its earlier operations and entered the barrier.

    If the rank uses a GPU, the barrier is queued on the current stream.
    """
    _barrier(team._key, _place(team._job_state.ordinal))


def quiet(job: Job) -> None:
    """Waits until this rank's earlier operations are complete.

    If the rank uses a GPU, the wait is queued on the current stream.
    """
    _quiet(job._key, _place(job._job_state.ordinal))


def put(
    job: Job, to: Tensor, source: Tensor, rank: int, signal: Counter | None = None, amount: int = 1
) -> None:
    """Copies `source` into the symmetric tensor `to` on `rank`. It has no gradient.

    If `signal` is given, `amount` is then added to that counter on `rank`. A rank that sees the addition also
    sees the data.
    """
    _put(job._key, to.detach(), source.detach(), rank, None if signal is None else signal._key, amount)


def get(job: Job, source: Tensor, rank: int) -> Tensor:
    """Returns a copy of the symmetric tensor `source` on `rank`. It has no gradient."""
    return _tensor(_get(job._key, source.detach(), rank))


def signal(job: Job, counter: Counter, rank: int, amount: int = 1) -> None:
    """Atomically adds `amount` to `counter` on `rank`."""
    _signal(job._key, _place(counter._ordinal), counter._key, rank, amount)


@overload
def wait(job: Job, counter: Counter, inbox: None = None, amount: int = 1) -> None: ...
@overload
def wait(job: Job, counter: Counter, inbox: Tensor, amount: int = 1) -> Tensor: ...
def wait(job: Job, counter: Counter, inbox: Tensor | None = None, amount: int = 1) -> Tensor | None:
    """Waits until `counter` has reached `amount` plus the amounts of all earlier calls, as `Job.take` does.

    Returns a copy of this rank's symmetric tensor `inbox` as it is after the wait, or None without an
    `inbox`.
    """
    _take(job._key, _place(counter._ordinal), counter._key, amount)
    return None if inbox is None else get(job, inbox, job.rank)


def _place(ordinal: int) -> Tensor:
    """Returns a tensor whose device tells `torch.compile` whether an operator can be in a CUDA graph."""
    return torch.empty(0, device="cpu" if ordinal == HOST else f"cuda:{ordinal}")


def _tensor(result: Any) -> Tensor:
    return result  # type: ignore[no-any-return]


def _collective(team: Team, operator: Any, *arguments: Any) -> Tensor:
    """PyTorch may refuse an argument before the operator runs, and the other ranks must learn of that too."""
    if torch.compiler.is_compiling():
        return _tensor(operator(team._key, *arguments))
    with team._collectives.refusing():
        return _tensor(operator(team._key, *arguments))


@contextlib.contextmanager
def _entering(team: int, source: Tensor) -> Iterator[Any]:
    """Surrounds the work of a collective's operator, and gives its team."""
    with owner_of(team)._collectives.refusing():
        _tensors.check_memory(source, "the source")  # before PyTorch copies it
        yield owner_of(team)


def _check_shares(source: Tensor, ranks: int) -> None:
    if source.dim() > 0 and source.shape[0] % ranks != 0:
        raise ValueError(
            f"the source has shape {tuple(source.shape)}, and its first axis must be a multiple of {ranks}"
        )


def _operator(shape_of_result: Callable[..., Tensor | None]) -> Callable[[Callable[..., Any]], Any]:
    """Registers a function as the operator `farheap::NAME`. `shape_of_result` stands in for it in a trace."""

    def register(function: Callable[..., Any]) -> Any:
        operator = torch.library.custom_op(f"farheap::{function.__name__[1:]}", function, mutates_args=())
        operator.register_fake(shape_of_result)
        _inductor.keep_in_order(operator)
        return operator

    return register


def _nothing(*_: object) -> None:
    return None


def _like_source(_team: int, source: Tensor, *_: object) -> Tensor:
    return source.new_empty(source.shape)


def _gathered(_team: int, source: Tensor, ranks: int) -> Tensor:
    return source.new_empty((ranks * (source.shape[0] if source.dim() else 1), *source.shape[1:]))


def _scattered(_team: int, source: Tensor, ranks: int, _op: str) -> Tensor:
    return source.new_empty((source.shape[0] // ranks if source.dim() else 0, *source.shape[1:]))


def _stream_of(place: Tensor) -> Any:
    return torch.cuda.current_stream(place.device) if place.is_cuda else None


@_operator(_like_source)
def _all_reduce(team: int, source: Tensor, op: str) -> Tensor:
    with _entering(team, source) as owner:
        result = _like_source(team, source)
        owner.all_reduce(source.contiguous(), op, to=result)
    return result


@_operator(_gathered)
def _all_gather(team: int, source: Tensor, ranks: int) -> Tensor:
    with _entering(team, source) as owner:
        result = _gathered(team, source, ranks)
        owner.all_gather(result, source.contiguous())
    return result


@_operator(_scattered)
def _reduce_scatter(team: int, source: Tensor, ranks: int, op: str) -> Tensor:
    with _entering(team, source) as owner:
        _check_shares(source, ranks)
        result = _scattered(team, source, ranks, op)
        owner.reduce_scatter(result, source.contiguous(), op)
    return result


@_operator(_like_source)
def _all_to_all(team: int, source: Tensor) -> Tensor:
    with _entering(team, source) as owner:
        _check_shares(source, owner.size)
        result = _like_source(team, source)
        owner.all_to_all(result, source.contiguous())
    return result


@_operator(_like_source)
def _broadcast(team: int, source: Tensor, root: int, is_root: bool) -> Tensor:
    """`is_root` is for the gradient, which `torch.compile` caches for all ranks with one forward graph."""
    with _entering(team, source) as owner:
        result = _like_source(team, source)
        owner.broadcast(source.contiguous(), root, to=result)
    return result


@_operator(_nothing)
def _barrier(team: int, place: Tensor) -> None:
    owner_of(team).barrier(stream=_stream_of(place))


@_operator(_nothing)
def _quiet(job: int, place: Tensor) -> None:
    owner_of(job).quiet(stream=_stream_of(place))


@_operator(_nothing)
def _put(job: int, to: Tensor, source: Tensor, rank: int, counter: int | None, amount: int) -> None:
    _tensors.check_memory(source, "the source")
    if counter is None:
        owner_of(job).put(to, source.contiguous(), rank)
    else:
        owner_of(job).put_signal(to, source.contiguous(), rank, owner_of(counter), amount)


@_operator(_like_source)
def _get(job: int, source: Tensor, rank: int) -> Tensor:
    result = _like_source(job, source)
    owner_of(job).get(result, source, rank)
    return result


@_operator(_nothing)
def _signal(job: int, place: Tensor, counter: int, rank: int, amount: int) -> None:
    owner_of(job).signal(owner_of(counter), rank, amount)


@_operator(_nothing)
def _take(job: int, place: Tensor, counter: int, amount: int) -> None:
    owner_of(job).take(owner_of(counter), amount)


# Each rank's result feeds that rank's loss, and a gradient is that of the sum of all ranks' losses.


def _differentiate(operator: Any, backward: Callable[..., Tensor]) -> None:
    """`backward` takes the operator's arguments, with the result's gradient in place of the source."""

    def remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.team, source, *ctx.rest = inputs
        ctx.source_shape = source.shape

    def pull_back(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        pulled = backward(ctx.team, gradient, *ctx.rest).reshape(ctx.source_shape)
        return None, pulled, *(None for _ in ctx.rest)

    operator.register_autograd(pull_back, setup_context=remember)


def _summed(op: str, gradient: Tensor) -> Tensor:
    if op != "sum":
        raise NotImplementedError(
            f"a reduction by {op!r} has no gradient here; detach its source, or use a sum"
        )
    return gradient


def _at_root(is_root: bool, gradient: Tensor) -> Tensor:
    """Zero on the other ranks. A product with 0 would be NaN where the gradient is not finite."""
    return torch.where(gradient.new_full((), is_root, dtype=torch.bool), gradient, 0)


_differentiate(_all_reduce, lambda team, gradient, op: _all_reduce(team, _summed(op, gradient), op))
_differentiate(_all_gather, lambda team, gradient, ranks: _reduce_scatter(team, gradient, ranks, "sum"))
_differentiate(
    _reduce_scatter, lambda team, gradient, ranks, op: _all_gather(team, _summed(op, gradient), ranks)
)
_differentiate(_all_to_all, _all_to_all)
_differentiate(
    _broadcast, lambda team, gradient, _, is_root: _at_root(is_root, _all_reduce(team, gradient, "sum"))
)
