"""The families of the sweep: which shapes each draws, and what it compares them with."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from . import collective_draw
from .draw import (
    ALLOCATION,
    ATOMICS,
    BATCHES,
    COPIES,
    KIB,
    MOST_ITEMS,
    OFFERS,
    ROUND_TRIPS,
    SIGNALS,
    STRIDED,
    VALUES,
    Draw,
    round_up,
)
from .shape import WORD, Case, Launch, Shape, far_ranks, near_ranks

Cases = Callable[[Draw], Iterable[Case]]


class Row(NamedTuple):
    ours: Case
    reference: Case


class Reference(NamedTuple):
    name: str
    of: Callable[[Case], Case]


@dataclass(frozen=True)
class Family:
    reference: Reference
    cases: Cases
    drawn_as: str | None = None  # a family whose random numbers it uses, to get the same shapes


def through(worker: str, interface: str) -> Callable[[Case], Case]:
    """The same shape in another worker. If its interface lacks the call, each item is a plain put or get."""

    def reference(case: Case) -> Case:
        launch, shape = case.launch, case.transfer
        if shape.operation not in OFFERS[interface][shape.scope]:
            shape = replace(shape, operation=shape.operation.partition("_")[0])
        return Case(launch._replace(worker=worker), shape)

    return reference


def on_one_node(case: Case) -> Case:
    return Case(case.launch._replace(nodes=1), case.shape)


def as_one_put(case: Case) -> Case:
    """Each peer gets its share of the bytes in one aligned put. A stream makes it in place of a kernel."""
    launch, shape = case.launch, case.transfer
    size = -(-shape.count * shape.bytes // shape.peers)
    operation = "put" if "put" in OFFERS[launch.worker]["host"] else "put_batch"
    scope = "host" if shape.scope == "host" else "stream"
    put = Shape(operation, scope, size, shape.peers, first_peer=shape.first_peer, peers=shape.peers)
    return Case(launch, replace(put, pitch=round_up(size, 256)))


def without_signals(case: Case) -> Case:
    return Case(case.launch, replace(case.transfer, operation="put"))


def with_spinning_peer(case: Case) -> Case:
    """In a collective every rank is busy anyway."""
    return Case(case.launch, replace(case.shape, spinning=1)) if isinstance(case.shape, Shape) else case


def on_bare_transport(case: Case) -> Case:
    return Case(Launch("libfabric", 2, 2), Shape("round_trip_set", "host", WORD))


def collective_of(library: str, worker: str | None = None) -> Callable[[Case], Case]:
    """The same collective from `library`, in a job of `worker`, or else in the same job."""
    return lambda case: Case(
        case.launch._replace(worker=worker or case.launch.worker), replace(case.collective, library=library)
    )


def with_one_rank_on_each_node(case: Case) -> Case:
    return Case(case.launch._replace(ranks=case.launch.nodes), case.shape)


NVSHMEM = Reference("NVSHMEM", through("NVSHMEM", "nvshmem"))
OPEN_MPI = Reference("Open MPI", through("Open MPI", "openshmem"))
FROM_C = Reference("the same from C", through("openshmem", "openshmem"))
ONE_NODE = Reference("a job of one node", on_one_node)
ONE_PUT = Reference("one put", as_one_put)
PUTS_ALONE = Reference("the puts alone", without_signals)
BARE = Reference("bare libfabric", on_bare_transport)
NVSHMEM_COLLECTIVES = Reference("NVSHMEM", collective_of("nvshmem", "NVSHMEM-collectives"))
SYMMETRIC_MEMORY = Reference("PyTorch's symmetric memory", collective_of("torch-symmetric"))
NCCL = Reference("NCCL", collective_of("nccl", "NCCL"))
GLOO = Reference("Gloo", collective_of("gloo"))
MPI = Reference("Open MPI", collective_of("mpi", "MPI"))
TWO_RANKS = Reference("a job of 2 ranks", with_one_rank_on_each_node)
MAPPED = Reference("GPUs that map each other", collective_of("farheap", "torch-gpu"))

GPU = ("native", "nvshmem")
HOST = ("openshmem",)
TRANSFERS = COPIES + STRIDED + BATCHES
WORDS = VALUES + ATOMICS


def near(workers: tuple[str, ...], operations: tuple[str, ...], rounds: int) -> Cases:
    return lambda draw: draw.cases(rounds, draw.launches(workers, 1), operations, near_ranks)


def far(workers: tuple[str, ...], operations: tuple[str, ...], rounds: int) -> Cases:
    return lambda draw: draw.cases(rounds, draw.launches(workers, 2), operations, far_ranks)


def neighbours(draw: Draw) -> Iterable[Case]:
    launches = [Launch(worker, draw.large_job, 2) for worker in GPU]
    return draw.cases(2, launches, SIGNALS + ATOMICS + ROUND_TRIPS, near_ranks)


def far_words(draw: Draw) -> Iterable[Case]:
    """Two more rounds have the greatest count, and one of them is of short puts."""
    launches, most = draw.launches(GPU, 2), (MOST_ITEMS["thread"],) * 2
    yield from draw.cases(2, launches, WORDS, far_ranks)
    yield from draw.cases(1, launches, WORDS, far_ranks, counts=most)
    yield from draw.cases(1, launches, ["put"], far_ranks, only_scope="thread", sizes=(64, 64), counts=most)


def tokens(operations: tuple[str, ...], rounds: int) -> Cases:
    """What a layer of a mixture of experts sends."""
    return lambda draw: draw.cases(
        rounds,
        draw.launches(GPU, 2),
        operations,
        far_ranks,
        only_scope="warp",
        sizes=(256, 14 * KIB),
        counts=(4096, 4096),
    )


def host_scatter(draw: Draw) -> Iterable[Case]:
    launches = [Launch("openshmem", 2, 2)]
    for case in draw.cases(6, launches, ["put_value"], far_ranks, counts=(1024, 16384)):
        # A step near the golden section of the slots puts consecutive items far apart.
        yield Case(case.launch, replace(case.transfer, step=int(case.transfer.slots * 0.618) | 1))


def pages(worker: str) -> Cases:
    return lambda draw: draw.cases(
        6,
        [Launch(worker, 2, 2)],
        BATCHES,
        far_ranks,
        sizes=(4 * KIB, 32 * KIB),
        counts=(64, 4096),
    )


def python(draw: Draw) -> Iterable[Case]:
    operations = OFFERS["python"]["host"]
    yield from draw.cases(2, [Launch("python", 2, 1)], operations, near_ranks)
    yield from draw.cases(2, [Launch("python", 2, 2)], operations, far_ranks)


FAMILIES = {
    "one-node": Family(NVSHMEM, near(GPU, TRANSFERS + SIGNALS + WORDS + ROUND_TRIPS, 3)),
    "allocation": Family(NVSHMEM, near(GPU, ALLOCATION, 6)),
    "neighbours": Family(ONE_NODE, neighbours),
    "far-transfers": Family(ONE_PUT, far(GPU, TRANSFERS, 2)),
    "far-words": Family(ONE_PUT, far_words),
    "far-signals": Family(PUTS_ALONE, far(GPU, SIGNALS, 2)),
    "far-tokens": Family(ONE_PUT, tokens(COPIES, 2)),
    "far-token-signals": Family(PUTS_ALONE, tokens(("put_signal_add",), 2)),
    "far-round-trips": Family(BARE, far(GPU, ROUND_TRIPS, 1)),
    "far-pages": Family(ONE_PUT, pages("gpu-exports")),
    "host-scatter": Family(OPEN_MPI, host_scatter),
    "host-transfers": Family(ONE_PUT, far(HOST, TRANSFERS, 5)),
    "host-words": Family(ONE_PUT, far(HOST, WORDS, 3)),
    "host-signals": Family(PUTS_ALONE, far(HOST, SIGNALS, 6)),
    "host-round-trips": Family(BARE, far(HOST, ROUND_TRIPS, 2)),
    "host-pages": Family(ONE_PUT, pages("host-exports")),
    "host-python": Family(FROM_C, python),
    "collective-kernel": Family(NVSHMEM_COLLECTIVES, collective_draw.in_kernels),
    "collective-stream": Family(NVSHMEM_COLLECTIVES, collective_draw.on_streams),
    "collective-symmetric": Family(SYMMETRIC_MEMORY, collective_draw.symmetric_tensors),
    "collective-nccl": Family(NCCL, collective_draw.far_gpu_tensors),
    "collective-gloo-node": Family(GLOO, collective_draw.near_cpu_tensors),
    "collective-gloo-far": Family(GLOO, collective_draw.far_cpu_tensors),
    "collective-mpi": Family(MPI, collective_draw.far_cpu_tensors_for_mpi, drawn_as="collective-gloo-far"),
    "collective-ranks": Family(TWO_RANKS, collective_draw.long_all_reduce(Launch("torch-gpu", 8, 2))),
    "collective-unmapped": Family(MAPPED, collective_draw.long_all_reduce(Launch("torch-unmapped", 8, 1))),
}


def rows_of(name: str, seed: int, mps: bool = True, spinning: bool = False) -> list[Row]:
    family = FAMILIES[name]
    draw = Draw.of(seed, family.drawn_as or name, mps)
    cases = dict.fromkeys(family.cases(draw))  # a case that is drawn twice counts once
    rows = [Row(case, family.reference.of(case)) for case in cases]
    return [Row(*map(with_spinning_peer, row)) for row in rows] if spinning else rows
