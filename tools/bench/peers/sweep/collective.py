"""One collective call of the sweep."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

MOVES = ("broadcast", "all_gather", "all_to_all")
SUMS = ("reduce_scatter", "all_reduce")
ELEMENT_BYTES = {"float32": 4, "bfloat16": 2, "int32": 4}


def blocks_of(operation: str, ranks: int) -> int:
    """The number of equal blocks into which a collective divides its larger buffer."""
    return ranks if operation in ("all_gather", "all_to_all", "reduce_scatter") else 1


@dataclass(frozen=True)
class Collective:
    """Every rank makes one call of `operation`. collective.hpp reads the same fields in the same order."""

    operation: str  # "barrier", or one of `MOVES` or `SUMS`
    scope: str  # "thread", "warp", "block" or "stream", or from PyTorch "eager" or "graph"
    library: str  # "nvshmem" for NVSHMEM's interface, or a key of `LIBRARIES` in collective_libraries.py
    element: str = "float32"
    bytes: int = 0  # of the larger buffer
    root: int = 0

    def line(self) -> str:
        return " ".join(map(str, dataclasses.astuple(self)))

    @staticmethod
    def parse(line: str) -> Collective:
        operation, scope, library, element, size, root = line.split()
        return Collective(operation, scope, library, element, int(size), int(root))

    def __str__(self) -> str:
        parts = [f"{self.scope} {self.operation}"]
        if self.operation != "barrier":
            parts.append(f"{self.bytes:,} B of {self.element}")
        if self.operation == "broadcast":
            parts.append(f"from rank {self.root}")
        if self.library not in ("nvshmem", "farheap"):
            parts.append(self.library)
        return ", ".join(parts)
