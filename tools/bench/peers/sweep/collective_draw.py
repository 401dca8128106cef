"""Draws the shapes of the families of collectives."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from .collective import ELEMENT_BYTES, MOVES, SUMS, Collective, blocks_of
from .draw import KIB, MIB, Draw
from .shape import Case, Launch

LEAST_BYTES = 8
MOST_BYTES = 256 * MIB
MOST_IN_KERNEL = {"thread": 4 * KIB, "warp": 128 * KIB, "block": 2 * MIB}  # so that a call takes milliseconds
#: NVSHMEM aborts a reduce-scatter whose source is larger than half of its scratch memory.
NVSHMEM_SCRATCH = 16 * MIB

# Each pair is the ranks and the nodes of a job.
ONE_NODE = ((2, 1), (3, 1), (4, 1), (8, 1))
GPU_NODES = ((2, 2), (4, 4), (8, 2))
CPU_NODES = ((2, 2), (3, 3), (4, 4), (8, 2))


def launches(worker: str, layouts: Sequence[tuple[int, int]]) -> list[Launch]:
    return [Launch(worker, *layout) for layout in layouts]


def most_bytes(operation: str, scope: str) -> int:
    if (operation, scope) == ("reduce_scatter", "stream"):
        return NVSHMEM_SCRATCH // 2
    return MOST_IN_KERNEL.get(scope, MOST_BYTES)


def collectives(
    draw: Draw,
    jobs: Sequence[Launch],
    scope: str,
    library: str,
    operations: Sequence[str] = MOVES + SUMS,
    elements: Sequence[str] = tuple(ELEMENT_BYTES),
) -> Iterator[Case]:
    """Yields a case for each operation in each of `jobs`. An operation's sizes spread over the whole range.

    The type of the elements matters only to sums, so the other operations move float32.
    """
    for operation in operations:
        for launch, fraction in zip(jobs, draw.fractions(len(jobs)), strict=True):
            size = draw.between(LEAST_BYTES, most_bytes(operation, scope), fraction)
            # Every block is whole words, as PyTorch's symmetric memory needs, and half are whole vectors.
            blocks = blocks_of(operation, launch.ranks)
            unit = blocks * (draw.random.choice((4, 16)) if size >= 16 * blocks else 4)
            size = max(unit, size - size % unit)
            element = draw.random.choice(elements) if operation in SUMS else "float32"
            root = draw.random.randrange(launch.ranks) if operation == "broadcast" else 0
            yield Case(launch, Collective(operation, scope, library, element, size, root))


def with_barriers(draw: Draw, jobs: Sequence[Launch], scope: str, library: str) -> Iterator[Case]:
    yield from (Case(launch, Collective("barrier", scope, library)) for launch in jobs)
    yield from collectives(draw, jobs, scope, library)


def in_kernels(draw: Draw) -> Iterator[Case]:
    for scope in MOST_IN_KERNEL:
        yield from with_barriers(draw, launches("nvshmem-collectives", ONE_NODE) * 2, scope, "nvshmem")


def on_streams(draw: Draw) -> Iterator[Case]:
    return with_barriers(draw, launches("nvshmem-collectives", ONE_NODE) * 2, "stream", "nvshmem")


def symmetric_tensors(draw: Draw) -> Iterator[Case]:
    """PyTorch's symmetric memory sums no integers."""
    jobs = launches("torch-gpu", ONE_NODE) * 3
    for scope in ("eager", "graph"):
        yield from collectives(
            draw, jobs, scope, "farheap-symmetric", ["all_reduce"], ["float32", "bfloat16"]
        )


def far_gpu_tensors(draw: Draw) -> Iterator[Case]:
    return collectives(draw, launches("torch-gpu", GPU_NODES) * 2, "eager", "farheap")


def near_cpu_tensors(draw: Draw) -> Iterator[Case]:
    return with_barriers(draw, launches("torch-cpu", ONE_NODE), "eager", "farheap")


def far_cpu_tensors(draw: Draw) -> Iterator[Case]:
    return with_barriers(draw, launches("torch-cpu", CPU_NODES), "eager", "farheap")


def far_cpu_tensors_for_mpi(draw: Draw) -> Iterator[Case]:
    """MPI has no bfloat16, and on one machine it cannot keep shared memory to the ranks of one node."""
    for case in far_cpu_tensors(draw):
        if case.launch.ranks == case.launch.nodes and case.collective.element != "bfloat16":
            yield case


def long_all_reduce(launch: Launch) -> Callable[[Draw], list[Case]]:
    return lambda _: [Case(launch, Collective("all_reduce", "eager", "farheap", "float32", 64 * MIB))]
