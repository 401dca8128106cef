"""The rows of the comparison, and how they are written as tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from .runs import MOE, OPEN_MPI, UCX_PERFTEST, Figures, Run, nccl, nvshmem, on_host, ported

Side = tuple[Run, str]  # and the name of one of its figures
Results = Mapping[Run, Figures | str]  # or why there are none


@dataclass(frozen=True)
class Row:
    work: str
    ours: Side
    peer: str = ""
    theirs: Side | None = None

    @property
    def sides(self) -> list[Side]:
        return [self.ours, self.theirs] if self.theirs else [self.ours]


def against(peer: str, ours: Run, theirs: Run, *rows: tuple[str, str]) -> list[Row]:
    """Each of `rows` is a label and the name of a figure that both runs report."""
    return [Row(work, (ours, name), peer, (theirs, name)) for work, name in rows]


def direct_rows() -> list[Row]:
    alone, their_alone = ported("join", "bandwidths", "words"), nvshmem("join", "bandwidths", "words")
    shared = ported("rally", "collectives", "long", mps=True)
    return [
        *against(
            "NVSHMEM",
            alone,
            their_alone,
            ("Direct: block put, 16 × 1,024 threads", "put 16x1024"),
            ("Direct: block get, 16 × 1,024 threads", "get 16x1024"),
            ("Direct: block put, 16 × 128 threads", "put 16x128"),
            ("Direct: block get, 16 × 128 threads", "get 16x128"),
            ("Direct: source off by one byte, 128 blocks", "put 128x1024 skewed"),
            ("Direct: scalar put and quiet", "put and quiet"),
            ("Direct: fetch-add", "fetch-add"),
            ("Join and allocate 512 MiB, on a new daemon", "join"),
        ),
        *against("NVSHMEM", ported("join", warm=True), their_alone, ("Join and allocate 512 MiB", "join")),
        Row("Direct: the whole GPU", (alone, "put 4096x512"), "cudaMemcpy", (alone, "cudaMemcpy")),
        *against(
            "NVSHMEM",
            shared,
            nvshmem("rally", "collectives", mps=True),
            ("Direct: signal round trip (MPS)", "round trip"),
            ("Direct: barrier on a stream (MPS)", "barrier"),
            ("Direct: 1 KiB all-reduce on a stream (MPS)", "all-reduce 1 KiB"),
        ),
        Row(
            "Direct: 64 MiB all-reduce (MPS)",
            (shared, "all-reduce 64 MiB"),
            "cudaMemcpy",
            (alone, "cudaMemcpy 64 MiB"),
        ),
    ]


def proxied_rows() -> list[Row]:
    host, bare = on_host("shmem", "scatter", "long"), on_host("bare", "libfabric")
    shared = ported("rally", "collectives", "long", nodes=2, mps=True)
    return [
        *against("Open MPI", host, OPEN_MPI, ("Proxied: scattered 8 B puts, host memory", "scattered puts")),
        *against("bare libfabric", host, bare, ("Proxied: 1 MiB puts, host memory", "1 MiB puts")),
        *against(
            "ucx_perftest",
            ported("scatter", nodes=2),
            UCX_PERFTEST,
            ("Proxied: scattered 8 B puts from a kernel into a GPU", "scattered puts"),
        ),
        *against(
            "ucx_perftest",
            ported("scatter", nodes=2, scatter="writes"),
            UCX_PERFTEST,
            ("Proxied: the same with no kernel of the daemon's", "scattered puts"),
        ),
        *against(
            "NCCL",
            shared,
            nccl("nccl_work.cu"),
            ("Proxied: 64 MiB from GPU to GPU (MPS)", "send 64 MiB"),
            ("Proxied: 64 MiB all-reduce (MPS)", "all-reduce 64 MiB"),
            ("Proxied: 8 B all-reduce on a stream (MPS)", "all-reduce 8 B"),
        ),
        *against(
            "bare libfabric",
            shared,
            bare,
            ("Proxied: signal round trip between kernels (MPS)", "round trip"),
        ),
        *against(
            "NCCL", MOE, nccl("nccl_moe.cu"), ("Proxied: a round of the mixture of experts (MPS)", "round")
        ),
    ]


def idle_rows() -> list[Row]:
    idle = on_host("growth", "idle")
    return [
        Row("An idle daemon: share of a core", (idle, "load")),
        Row("An idle daemon: resident memory", (idle, "memory")),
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
    """The cells of a row. If a run has no figures, the reason takes the place of the ratio."""
    our_run, our_name = row.ours
    if reason := lack((run for run, _ in row.sides), results):
        own = results[our_run]
        return [row.work, "" if isinstance(own, str) else str(own[our_name]), row.peer, reason]
    ours = figures_of(our_run, results)[our_name]
    if row.theirs is None:
        return [row.work, str(ours), "", ""]
    their_run, their_name = row.theirs
    theirs = figures_of(their_run, results)[their_name]
    return [row.work, str(ours), f"{row.peer}: {theirs}", f"{ours.value / theirs.value:.3g}×"]


def markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rows = [f"| {' | '.join(cells)} |\n" for cells in (header, *lines)]
    return "".join([rows[0], "|---" * len(header) + "|\n", *rows[1:]])


def comparison_table(rows: Sequence[Row], results: Results) -> str:
    return markdown(["Work", "farheap", "Peer", "Ratio"], (compare(row, results) for row in rows))


def growth_table(growths: Sequence[Growth], results: Results) -> str:
    lines = []
    for growth in growths:
        work = growth.work.removeprefix("Growth: ")
        if reason := lack((growth.small, growth.large), results):
            lines.append([work, reason, "", ""])
            continue
        small, large = figures_of(growth.small, results), figures_of(growth.large, results)
        lines += [[work, name, str(small[name]), str(large[name])] for name in small]
    return markdown(["Load", "Figure", "Smaller load", "Larger load"], lines)
