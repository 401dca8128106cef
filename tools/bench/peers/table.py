"""The rows of the comparison, their aims, and how they are written out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from .runs import MOE, OPEN_MPI, UCX_PERFTEST, Figure, Figures, Run, nccl, nvshmem, on_host, ported

Side = tuple[Run, str]  # and the name of one of its figures
Results = Mapping[Run, Figures | str]  # or why there are none


@dataclass(frozen=True)
class Aim:
    """Of farheap's figure over the peer's, of its excess over it, or of the figure itself."""

    kind: Literal["at least", "at most", "excess", "under"]
    bound: float

    def is_met(self, ours: float, theirs: float) -> bool:
        if self.kind == "at least":
            return ours >= self.bound * theirs
        if self.kind == "at most":
            return ours <= self.bound * theirs
        return ours <= theirs + self.bound if self.kind == "excess" else ours < self.bound

    def describe(self, unit: str) -> str:
        if self.kind in ("at least", "at most"):
            return f"{self.kind} {self.bound:g}×"
        bound = Figure(self.bound, unit)
        return f"at most {bound} more" if self.kind == "excess" else f"under {bound}"


@dataclass(frozen=True)
class Row:
    work: str
    ours: Side
    peer: str = ""
    theirs: Side | None = None
    aim: Aim | None = None

    @property
    def sides(self) -> list[Side]:
        return [self.ours, self.theirs] if self.theirs else [self.ours]


def at_least(ratio: float) -> Aim:
    return Aim("at least", ratio)


def at_most(ratio: float) -> Aim:
    return Aim("at most", ratio)


def against(peer: str, ours: Run, theirs: Run, *rows: tuple[str, str, Aim | None]) -> list[Row]:
    """Rows whose figures have the same name on both sides."""
    return [Row(work, (ours, name), peer, (theirs, name), aim) for work, name, aim in rows]


def direct_rows() -> list[Row]:
    alone, their_alone = ported("join", "bandwidths", "words"), nvshmem("join", "bandwidths", "words")
    shared = ported("rally", "collectives", "long", mps=True)
    return [
        *against(
            "NVSHMEM",
            alone,
            their_alone,
            ("Direct: block put, 16 × 1,024 threads", "put 16x1024", at_least(1.4)),
            ("Direct: block get, 16 × 1,024 threads", "get 16x1024", at_least(1.4)),
            ("Direct: block put, 16 × 128 threads", "put 16x128", at_least(5)),
            ("Direct: block get, 16 × 128 threads", "get 16x128", at_least(5)),
            ("Direct: source off by one byte, 128 blocks", "put 128x1024 skewed", at_least(3)),
            ("Direct: scalar put and quiet", "put and quiet", at_most(1.05)),
            ("Direct: fetch-add", "fetch-add", at_most(1.05)),
            ("Join and allocate 512 MiB, on a new daemon", "join", None),
        ),
        *against(
            "NVSHMEM",
            ported("join", warm=True),
            their_alone,
            ("Join and allocate 512 MiB", "join", at_most(0.1)),
        ),
        Row(
            "Direct: the whole GPU",
            (alone, "put 4096x512"),
            "cudaMemcpy",
            (alone, "cudaMemcpy"),
            at_least(0.95),
        ),
        *against(
            "NVSHMEM",
            shared,
            nvshmem("rally", "collectives", mps=True),
            ("Direct: signal round trip (MPS)", "round trip", at_most(1.05)),
            ("Direct: barrier on a stream (MPS)", "barrier", at_most(0.8)),
            ("Direct: 1 KiB all-reduce on a stream (MPS)", "all-reduce 1 KiB", at_most(0.8)),
        ),
        Row(
            "Direct: 64 MiB all-reduce (MPS)",
            (shared, "all-reduce 64 MiB"),
            "cudaMemcpy",
            (alone, "cudaMemcpy 64 MiB"),
            at_most(3),
        ),
    ]


def proxied_rows() -> list[Row]:
    host, bare = on_host("shmem", "scatter", "long"), on_host("bare", "libfabric")
    shared = ported("rally", "collectives", "long", nodes=2, mps=True)
    return [
        *against(
            "Open MPI",
            host,
            OPEN_MPI,
            ("Proxied: scattered 8 B puts, host memory", "scattered puts", at_least(50)),
        ),
        *against(
            "bare libfabric", host, bare, ("Proxied: 1 MiB puts, host memory", "1 MiB puts", at_least(0.9))
        ),
        *against(
            "ucx_perftest",
            ported("scatter", nodes=2),
            UCX_PERFTEST,
            ("Proxied: scattered 8 B puts from a kernel into a GPU", "scattered puts", at_least(200)),
        ),
        *against(
            "ucx_perftest",
            ported("scatter", nodes=2, scatter="writes"),
            UCX_PERFTEST,
            ("Proxied: the same without the scatter kernel", "scattered puts", at_least(15)),
        ),
        *against(
            "NCCL",
            shared,
            nccl("nccl_work.cu"),
            ("Proxied: 64 MiB from GPU to GPU (MPS)", "send 64 MiB", at_least(1.3)),
            ("Proxied: 64 MiB all-reduce (MPS)", "all-reduce 64 MiB", at_most(round(1 / 1.3, 3))),
            ("Proxied: 8 B all-reduce on a stream (MPS)", "all-reduce 8 B", at_most(0.8)),
        ),
        *against(
            "bare libfabric",
            shared,
            bare,
            ("Proxied: signal round trip between kernels (MPS)", "round trip", Aim("excess", 15)),
        ),
        *against(
            "NCCL",
            MOE,
            nccl("nccl_moe.cu"),
            ("Proxied: a round of the mixture of experts (MPS)", "round", None),
        ),
    ]


def idle_rows() -> list[Row]:
    idle = on_host("growth", "idle")
    return [
        Row("An idle daemon: share of a core", (idle, "load"), aim=Aim("under", 0.5)),
        Row("An idle daemon: resident memory", (idle, "memory"), aim=Aim("under", 64)),
    ]


@dataclass(frozen=True)
class Growth:
    """The same work at one size and at ten times that."""

    work: str
    small: Run
    large: Run

    @staticmethod
    def of(things: str, count: int) -> Growth:
        small, large = (on_host("growth", f"{things}={size}") for size in (count, 10 * count))
        return Growth(f"Growth: {count} and {10 * count:,} {things}", small, large)


ROWS = [*direct_rows(), *proxied_rows(), *idle_rows()]
GROWTHS = [Growth.of("ranks", 4), Growth.of("jobs", 10), Growth.of("regions", 100)]


def lack(runs: Iterable[Run], results: Results) -> str | None:
    return next((result for run in runs if isinstance(result := results[run], str)), None)


def figures_of(run: Run, results: Results) -> Figures:
    figures = results[run]
    assert not isinstance(figures, str)
    return figures


def compare(row: Row, results: Results) -> list[str]:
    if reason := lack((run for run, _ in row.sides), results):
        own = results[row.ours[0]]
        return [row.work, "" if isinstance(own, str) else str(own[row.ours[1]]), row.peer, "", "", reason]
    ours, *peers = (figures_of(run, results)[name] for run, name in row.sides)
    cells = [row.work, str(ours), "", "", "", ""]
    for theirs in peers:
        cells[2:4] = f"{row.peer}: {theirs}", f"{ours.value / theirs.value:.3g}×"
    if row.aim:
        is_met = row.aim.is_met(ours.value, peers[0].value if peers else 0)
        cells[4:] = row.aim.describe(ours.unit), "met" if is_met else "missed"
    return cells


def markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rows = [f"| {' | '.join(cells)} |\n" for cells in (header, *lines)]
    return "".join([rows[0], "|---" * len(header) + "|\n", *rows[1:]])


def comparison_table(rows: Sequence[Row], results: Results) -> str:
    return markdown(["Work", "farheap", "Peer", "Ratio", "Aim", ""], (compare(row, results) for row in rows))


def growth_table(growths: Sequence[Growth], results: Results) -> str:
    lines = []
    for growth in growths:
        work = growth.work.removeprefix("Growth: ")
        if reason := lack((growth.small, growth.large), results):
            lines.append([work, reason, "", ""])
            continue
        small, large = figures_of(growth.small, results), figures_of(growth.large, results)
        lines += [[work, name, str(small[name]), str(large[name])] for name in small]
    return markdown(["Load", "Figure", "The fewer", "Ten times as many"], lines)
