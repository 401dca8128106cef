"""One piece of work of the sweep, and the job that does it."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

from .collective import Collective

WORD = 8  # bytes


@dataclass(frozen=True)
class Shape:
    """Rank 0 applies `operation` to `count` items of `bytes` each, and waits until all have taken effect.

    Every rank has a source buffer and a target buffer. On rank 0 the items lie one after another. On a peer
    each has one of `slots` places. shape.hpp has the same fields in the same order.
    """

    operation: str
    scope: str
    bytes: int
    count: int = 1
    per_call: int = 1  # the items of one strided call or batch, or that one group of threads takes in a row
    first_peer: int = 1
    peers: int = 1  # the items go to this many ranks in turn
    signals: int = 1  # the items signal this many words in turn, which are at the start of the target buffer
    pitch: int = WORD  # the bytes from one place to the next
    local_offset: int = 0
    remote_offset: int = 0
    slots: int = 1  # a power of two
    step: int = 1  # the slots from one item to the next
    spinning: int = 0  # 1 if a kernel of the first peer spins meanwhile, in workers that have kernels

    def peer(self, item: int) -> int:
        return self.first_peer + item % self.peers

    def local(self, item: int) -> int:
        return self.local_offset + item * self.pitch

    def remote(self, item: int) -> int:
        return self.remote_offset + item * self.step % self.slots * self.pitch

    def signal(self, item: int) -> int:
        return item % self.signals * WORD

    @property
    def extent(self) -> int:
        """The bytes of each buffer that the shape may touch, and a margin in which an overrun shows."""
        return max(self.local(self.count), self.remote_offset + self.slots * self.pitch) + 256

    @property
    def alignment(self) -> int:
        """The largest power of two, up to 256, that divides the address of every item."""
        bits = 256 | self.local_offset | self.remote_offset | (self.pitch if self.count > 1 else 0)
        return bits & -bits

    @property
    def is_round_trip(self) -> bool:
        return self.operation.startswith("round_trip")

    def line(self) -> str:
        return " ".join(map(str, dataclasses.astuple(self)))

    @staticmethod
    def parse(line: str) -> Shape:
        operation, scope, *numbers = line.split()
        return Shape(operation, scope, *map(int, numbers))

    def __str__(self) -> str:
        work = f"{self.scope} {self.operation}"
        if self.is_round_trip:
            return work
        if self.operation == "allocate":
            return f"{work}, {self.bytes:,} B"
        parts = [work, f"{self.count:,} × {self.bytes:,} B", f"aligned to {self.alignment}"]
        if self.operation == "add" and self.slots < self.count:
            parts.append(f"words: {self.slots:,}")
        elif self.step > 1 and self.count > 1 and "strided" not in self.operation:
            parts.append("scattered")
        if "signal" in self.operation:
            parts.append(f"signal words: {self.signals:,}")
        if self.peers > 1:
            parts.append(f"{self.peers} peers")
        return ", ".join(parts)


class Launch(NamedTuple):
    """A job of one worker. All the shapes of a launch share its start-up."""

    worker: str  # a key of `WORKERS` in workers.py
    ranks: int
    nodes: int

    def __str__(self) -> str:
        return (
            f"{self.worker}, {self.ranks} ranks on {'1 node' if self.nodes == 1 else f'{self.nodes} nodes'}"
        )


def near_ranks(launch: Launch) -> range:
    """The other ranks on the node of rank 0. `farheap run` gives each node a block of ranks."""
    return range(1, -(-launch.ranks // launch.nodes))


def far_ranks(launch: Launch) -> range:
    return range(near_ranks(launch).stop, launch.ranks)


class Case(NamedTuple):
    launch: Launch
    shape: Shape | Collective

    @property
    def transfer(self) -> Shape:
        assert isinstance(self.shape, Shape)
        return self.shape

    @property
    def collective(self) -> Collective:
        assert isinstance(self.shape, Collective)
        return self.shape

    def __str__(self) -> str:
        return f"{self.shape} ({self.launch})"
