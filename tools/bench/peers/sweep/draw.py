"""Draws the shapes of one family from a seed."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from .shape import WORD, Case, Launch, Shape

KIB = 1 << 10
MIB = 1 << 20
MOST_BYTES = 64 * MIB  # of all the items of a shape together

COPIES = ("put", "get")
SIGNALS = ("put_signal_set", "put_signal_add")
VALUES = ("put_value", "get_value")
ATOMICS = ("add", "fetch_add")
ROUND_TRIPS = ("round_trip_set", "round_trip_add")
STRIDED = ("put_strided", "get_strided")
BATCHES = ("put_batch", "get_batch")
ALLOCATION = ("allocate",)

#: The operations that each of farheap's workers has in each scope.
OFFERS: dict[str, dict[str, tuple[str, ...]]] = {
    "native": {
        "thread": COPIES + SIGNALS + VALUES + ATOMICS + ROUND_TRIPS,
        "warp": COPIES + SIGNALS + STRIDED + BATCHES,
        "block": COPIES + SIGNALS + STRIDED + BATCHES,
        "stream": COPIES + SIGNALS + ROUND_TRIPS + STRIDED,
        "host": COPIES + STRIDED + BATCHES + ALLOCATION,
    },
    "nvshmem": {
        "thread": COPIES + SIGNALS + VALUES + ATOMICS + ROUND_TRIPS,
        "warp": COPIES + SIGNALS,
        "block": COPIES + SIGNALS,
        "stream": COPIES + SIGNALS + ROUND_TRIPS + STRIDED,
        "host": COPIES + STRIDED + ALLOCATION,
    },
    "openshmem": {"host": COPIES + SIGNALS + VALUES + ATOMICS + ROUND_TRIPS + STRIDED},
    "python": {"host": COPIES + SIGNALS + ATOMICS + BATCHES},
    "gpu-exports": {"host": BATCHES},
    "host-exports": {"host": BATCHES},
}

# These bounds keep the slowest shapes to about a tenth of a second.
LARGEST_ITEM = {
    "thread": 16 * KIB,
    "warp": MIB,
    "block": MOST_BYTES,
    "stream": MOST_BYTES,
    "host": MOST_BYTES,
}
MOST_ITEMS = {"thread": 16384, "warp": 4096, "block": 4096, "stream": 64, "host": 1024}
MOST_SIGNALS = 4096
MOST_ROWS = 4096  # of a shape that is strided or in batches
ROWS_OF_A_GROUP = 32  # in one strided call or batch in a kernel


@dataclass(frozen=True)
class Draw:
    random: random.Random
    large_job: int  # the ranks of the jobs that have more than two
    mps: bool

    @staticmethod
    def of(seed: int, family: str, mps: bool) -> Draw:
        """Each family has its own random numbers, so its shapes do not depend on which other families run."""
        return Draw(random.Random(f"{seed} {family}"), random.Random(seed).randint(3, 8), mps)

    def launches(self, workers: Sequence[str], nodes: int) -> list[Launch]:
        return [Launch(worker, ranks, nodes) for worker in workers for ranks in (2, self.large_job)]

    def cases(
        self,
        rounds: int,
        launches: Sequence[Launch],
        operations: Sequence[str],
        peers_of: Callable[[Launch], range],
        *,
        only_scope: str | None = None,
        sizes: tuple[int, int] | None = None,
        counts: tuple[int, int] | None = None,
    ) -> Iterator[Case]:
        """Yields `rounds` cases for every combination of a worker, a scope and an operation that it offers.

        `sizes` and `counts` replace the usual least and greatest size and number of the items.
        """
        for worker in dict.fromkeys(launch.worker for launch in launches):
            jobs = [launch for launch in launches if launch.worker == worker]
            for scope, offered in OFFERS[worker].items():
                if only_scope not in (None, scope):
                    continue
                kinds = [operation for operation in offered if operation in operations] * rounds
                fractions = zip(self.fractions(len(kinds)), self.fractions(len(kinds)), strict=True)
                for operation, (size_at, count_at) in zip(kinds, fractions, strict=True):
                    launch = self.random.choice(jobs)
                    size = self.between(*(sizes or size_range(operation, scope)), size_at)
                    least, most = counts or self._count_range(operation, scope)
                    count = self.between(least, min(most, MOST_BYTES // size), count_at)
                    yield Case(launch, self._shape(operation, scope, size, count, peers_of(launch)))

    def fractions(self, count: int) -> list[float]:
        """One from each of `count` equal parts of a little more than 0 to 1, so that the ends occur too."""
        fractions = [(part + self.random.random()) / count * 1.1 - 0.05 for part in range(count)]
        self.random.shuffle(fractions)
        return [min(max(fraction, 0), 1) for fraction in fractions]

    def between(self, least: int, most: int, fraction: float) -> int:
        """On a logarithmic scale. Three in ten of the results are rounded down to a power of two."""
        number: int = round(least * (most / least) ** fraction)
        if self.random.random() < 0.3:
            return max(least, 1 << number.bit_length() - 1)
        return number

    def _count_range(self, operation: str, scope: str) -> tuple[int, int]:
        if operation in ALLOCATION:
            return 1, 1
        if operation in ROUND_TRIPS:
            # Many trips hide the ranks' different starts. Without MPS, each trip waits for two time slices.
            trips = 8 if not self.mps and scope != "host" else 64 if scope == "stream" else 512
            return trips, trips
        if operation in STRIDED + BATCHES:
            return 2, MOST_ROWS
        if operation in SIGNALS:
            return 1, min(MOST_ITEMS[scope], MOST_SIGNALS)
        return 1, MOST_ITEMS[scope]

    def _shape(self, operation: str, scope: str, size: int, count: int, ranks: range) -> Shape:
        choice = self.random.choice
        has_one_peer = operation in STRIDED + ROUND_TRIPS + ALLOCATION
        peers = 1 if has_one_peer else min(count, choice([1, len(ranks)]))
        first_peer = choice(ranks[: len(ranks) - peers + 1])
        if operation in ROUND_TRIPS:
            return Shape(operation, scope, size, count, per_call=count, first_peer=first_peer)

        per_call = 1
        if operation in STRIDED + BATCHES:
            per_call = count if scope in ("stream", "host") else min(count, ROWS_OF_A_GROUP)
        signals = choice([1, min(count, 16), count]) if operation in SIGNALS else 1

        alignment = WORD if is_on_words(operation, scope) else choice([1, 2, 4, 8, 16, 16, 256, 256])
        start = round_up(signals * WORD, 256)
        slots = 1 << (count - 1).bit_length()
        step = 1
        if operation in STRIDED:
            step = 2
            slots *= 2
        elif self.random.random() < 0.75:
            step = self.random.randrange(slots) | 1  # odd, so that no two items have the same slot
        if operation == "add" and self.random.random() < 0.25:
            slots = 1
        return Shape(
            operation,
            scope,
            size,
            count,
            per_call,
            first_peer,
            peers,
            signals,
            pitch=round_up(size, alignment),
            local_offset=start + alignment * self.random.randrange(4),
            remote_offset=start + alignment * self.random.randrange(4),
            slots=slots,
            step=step,
        )


def round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def is_on_words(operation: str, scope: str) -> bool:
    """Outside kernels, strided transfers are those of `shmem_iput64` and `shmem_iget64`."""
    return operation in VALUES + ATOMICS + ROUND_TRIPS or (
        operation in STRIDED and scope in ("stream", "host")
    )


def size_range(operation: str, scope: str) -> tuple[int, int]:
    if is_on_words(operation, scope):
        return WORD, WORD
    if operation in STRIDED + BATCHES:
        return 1, 32 * KIB
    return 1, LARGEST_ITEM[scope]
