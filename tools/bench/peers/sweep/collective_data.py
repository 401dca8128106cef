"""The data of a collective on PyTorch's tensors, and the result that each rank must find."""

from __future__ import annotations

from typing import NamedTuple

import torch

from .collective import ELEMENT_BYTES, SUMS, Collective, blocks_of

PERIOD = 65521  # the elements after which a source repeats. It is prime, so a misplaced block shows.
MARGIN = 256  # the bytes after a result, in which an overrun shows


class Operands(NamedTuple):
    """A broadcast and an all-reduce are in place, as in `torch.distributed`, so they have one tensor."""

    to: torch.Tensor
    source: torch.Tensor


def repeat_into(to: torch.Tensor, period: torch.Tensor, start: int = 0) -> None:
    """Fills `to` with the endless repetition of `period`, from its element `start` on."""
    period = period.roll(-(start % PERIOD))
    whole = len(to) // PERIOD * PERIOD
    to[:whole].view(whole // PERIOD, PERIOD).copy_(period)
    to[whole:].copy_(period[: len(to) - whole])


class Data:
    """Sources hold whole numbers from 1 to 31, so a sum over 8 ranks is exact in every type and any order."""

    def __init__(self, rank: int, ranks: int, extent: int, device: torch.device) -> None:
        self.rank = rank
        self.ranks = ranks
        generator = torch.Generator().manual_seed(0)
        self._periods = torch.randint(1, 32, (2, ranks, PERIOD), generator=generator).to(device)
        self._expected = torch.empty(extent, dtype=torch.uint8, device=device)

    def operands(self, shape: Collective, first: torch.Tensor, second: torch.Tensor) -> Operands:
        """Returns views of two buffers of bytes. The result is always at the start of the first."""
        count = shape.bytes // ELEMENT_BYTES[shape.element]
        block = count // blocks_of(shape.operation, self.ranks)
        dtype = getattr(torch, shape.element)
        to = first.view(dtype)[: block if shape.operation == "reduce_scatter" else count]
        if shape.operation in ("broadcast", "all_reduce"):
            return Operands(to, to)
        return Operands(to, second.view(dtype)[: block if shape.operation == "all_gather" else count])

    def fill(self, operands: Operands, first: torch.Tensor, seed: int) -> None:
        """Zeroes the result and its margin, and writes this rank's source for `seed`, which is 0 or 1."""
        first[: operands.to.nbytes + MARGIN].zero_()
        repeat_into(operands.source, self._periods[seed, self.rank].to(operands.source.dtype))

    def is_right(self, shape: Collective, result: torch.Tensor, seed: int) -> bool:
        expected = self._expected[: result.nbytes].view(result.dtype)
        periods = self._periods[seed].to(result.dtype)
        if shape.operation == "broadcast":
            repeat_into(expected, periods[shape.root])
        elif shape.operation in SUMS:
            start = self.rank * len(result) if shape.operation == "reduce_scatter" else 0
            repeat_into(expected, self._periods[seed].sum(0).to(result.dtype), start)
        elif shape.operation != "barrier":
            for period, block in zip(periods, expected.view(self.ranks, -1), strict=True):
                repeat_into(block, period, self.rank * len(block) if shape.operation == "all_to_all" else 0)
        return torch.equal(result.view(torch.int32), expected.view(torch.int32))
