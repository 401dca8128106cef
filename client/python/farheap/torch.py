"""farheap's operations as PyTorch operators, for `torch.compile`, CUDA graphs and autograd.

They change no argument and return new tensors, and a compiler keeps them in the program's order. It cannot
know that other ranks write to a symmetric tensor: in a compiled function, read one through `wait` or `get`.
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
    """The combination of every rank's `source`. A sum has a gradient."""
    return _collective(team, _all_reduce, source, op)


def all_gather(team: Team, source: Tensor) -> Tensor:
    """Every rank's `source`, joined along the first axis."""
    return _collective(team, _all_gather, source, team.size)


def reduce_scatter(team: Team, source: Tensor, op: Reduction = "sum") -> Tensor:
    """This rank's share of the first axis of the combination of every rank's `source`."""
    return _collective(team, _reduce_scatter, source, team.size, op)


def all_to_all(team: Team, source: Tensor) -> Tensor:
    """Share `j` of the first axis on rank `i` becomes share `i` on rank `j`."""
    return _collective(team, _all_to_all, source)


def broadcast(team: Team, source: Tensor, root: int = 0) -> Tensor:
    """The `source` of `root`."""
    return _collective(team, _broadcast, source, root, team.rank == root)


def barrier(team: Team) -> None:
    """Completes this rank's operations and waits for every rank: on the current stream, if it uses a GPU."""
    _barrier(team._key, _place(team._job_state.ordinal))


def quiet(job: Job) -> None:
    """Completes this rank's operations: on the current stream, if it uses a GPU."""
    _quiet(job._key, _place(job._job_state.ordinal))


def put(
    job: Job, to: Tensor, source: Tensor, rank: int, signal: Counter | None = None, amount: int = 1
) -> None:
    """Writes `source` to `rank`'s twin of the symmetric `to`, and then adds `amount` to its `signal`."""
    _put(job._key, to.detach(), source.detach(), rank, None if signal is None else signal._key, amount)


def get(job: Job, source: Tensor, rank: int) -> Tensor:
    """A copy of `rank`'s twin of the symmetric `source`."""
    return _tensor(_get(job._key, source.detach(), rank))


def signal(job: Job, counter: Counter, rank: int, amount: int = 1) -> None:
    """Adds `amount` to `rank`'s twin of `counter`."""
    _signal(job._key, _place(counter._ordinal), counter._key, rank, amount)


@overload
def wait(job: Job, counter: Counter, inbox: None = None, amount: int = 1) -> None: ...
@overload
def wait(job: Job, counter: Counter, inbox: Tensor, amount: int = 1) -> Tensor: ...
def wait(job: Job, counter: Counter, inbox: Tensor | None = None, amount: int = 1) -> Tensor | None:
    """Waits for `amount` more signals than earlier calls did, and returns a copy of `inbox` as it is then."""
    _take(job._key, _place(counter._ordinal), counter._key, amount)
    return None if inbox is None else get(job, inbox, job.rank)


def _place(ordinal: int) -> Tensor:
    """For an operator with no other tensor: tells a compiler whether it can be part of a CUDA graph."""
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
        result = source.clone(memory_format=torch.contiguous_format)
        owner.all_reduce(result, op)
    return result


@_operator(_gathered)
def _all_gather(team: int, source: Tensor, ranks: int) -> Tensor:
    with _entering(team, source) as owner:
        result = _gathered(team, source, ranks)
        owner.all_gather(result, _private(team, source))
    return result


@_operator(_scattered)
def _reduce_scatter(team: int, source: Tensor, ranks: int, op: str) -> Tensor:
    with _entering(team, source) as owner:
        _check_shares(source, ranks)
        result = _scattered(team, source, ranks, op)
        owner.reduce_scatter(result, _private(team, source), op)
    return result


@_operator(_like_source)
def _all_to_all(team: int, source: Tensor) -> Tensor:
    with _entering(team, source) as owner:
        _check_shares(source, owner.size)
        result = _like_source(team, source)
        owner.all_to_all(result, _private(team, source))
    return result


@_operator(_like_source)
def _broadcast(team: int, source: Tensor, root: int, is_root: bool) -> Tensor:
    """`is_root` is for the gradient, which a compiler caches for all ranks with the same forward graph."""
    with _entering(team, source) as owner:
        result = _like_source(team, source)
        owner.broadcast(_private(team, source), root, to=result)
    return result


def _private(team: int, source: Tensor) -> Tensor:
    """Contiguous and not symmetric, since an operator's argument need not be the same place on every rank."""
    is_symmetric = owner_of(team)._job_state.core.is_symmetric(source.data_ptr(), 1)
    return source.clone(memory_format=torch.contiguous_format) if is_symmetric else source.contiguous()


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
