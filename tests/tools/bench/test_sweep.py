"""The sweep draws, runs, checks and sums up its shapes. No test here depends on a speed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from tools.bench.peers.machine import Failed, Machine
from tools.bench.peers.runs import Figure
from tools.bench.peers.sweep.collective import MOVES, SUMS, Collective, blocks_of
from tools.bench.peers.sweep.draw import MOST_BYTES, OFFERS
from tools.bench.peers.sweep.families import FAMILIES, Row, rows_of
from tools.bench.peers.sweep.measure import FAILED, MOST_STARTS, measure_launch, median_of
from tools.bench.peers.sweep.report import row_table, summarise
from tools.bench.peers.sweep.shape import Case, Launch, Shape, far_ranks, near_ranks
from tools.bench.peers.sweep.workers import WORKERS

PROGRAMS = Path(os.environ["FARHEAP_TEST_PROGRAMS"])
PUT = Shape("put", "host", 100, count=5, pitch=101, local_offset=3, remote_offset=1, slots=8, step=3)
GET = Shape("get", "host", 100)


def all_rows(seed, kind=Shape):
    return [row for name in FAMILIES for row in rows_of(name, seed) if isinstance(row.ours.shape, kind)]


def sweep(*arguments):
    command = [sys.executable, "-m", "tools.bench.peers", PROGRAMS, "--time=0.001", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def cells(output):
    lines = (line for line in output.splitlines() if line.startswith("| "))
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def test_a_seed_gives_the_same_shapes_in_every_process():
    script = "from tools.bench.peers.sweep.families import *; print([rows_of(name, 7) for name in FAMILIES])"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == str([rows_of(name, 7) for name in FAMILIES])
    assert rows_of("one-node", 7) != rows_of("one-node", 8)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_every_seed_has_every_operation_of_every_worker_and_scope(seed):
    drawn = {(launch.worker, shape.scope, shape.operation) for (launch, shape), _ in all_rows(seed)}
    offered = {
        (worker, scope, each)
        for worker in OFFERS
        for scope in OFFERS[worker]
        for each in OFFERS[worker][scope]
    }
    assert offered - drawn == set()
    assert drawn - offered == set()


def test_the_seeds_cover_the_ranges():
    cases = [row.ours for seed in range(1, 21) for row in all_rows(seed)]
    sizes = {shape.bytes for _, shape in cases}
    assert (min(sizes), max(sizes)) == (1, 64 << 20)
    assert {size.bit_length() for size in sizes if size.bit_count() > 1} == set(range(2, 27))
    assert {launch.ranks for launch, _ in cases} == set(range(2, 9))
    assert {shape.alignment for _, shape in cases} >= {1, 2, 4, 8, 16, 256}
    assert {shape.count for _, shape in cases} >= {1, 4096, 16384}
    assert {shape.peers for _, shape in cases} == set(range(1, 8))


@pytest.mark.parametrize("seed", [1, 2])
def test_the_items_of_a_shape_fit_and_do_not_overlap(seed):
    for launch, shape in {case for row in all_rows(seed) for case in row}:
        assert Shape.parse(shape.line()) == shape
        assert 1 <= shape.first_peer <= launch.ranks - shape.peers
        assert shape.bytes <= shape.pitch
        assert shape.bytes * shape.count < MOST_BYTES + shape.peers
        if shape.operation != "add" and not shape.is_round_trip:
            places = {(shape.peer(item), shape.remote(item)) for item in range(shape.count)}
            assert len(places) == shape.count
        if "signal" in shape.operation:
            assert shape.signals * 8 <= shape.remote_offset


def test_each_family_reaches_the_ranks_and_has_the_reference_that_it_names():
    for (launch, shape), reference in rows_of("neighbours", 1):
        assert launch.nodes == 2
        assert shape.peer(shape.peers - 1) in near_ranks(launch)
        assert reference == (launch._replace(nodes=1), shape)
    for (launch, shape), (other, put) in rows_of("far-transfers", 1):
        assert shape.first_peer in far_ranks(launch)
        assert (other, put.operation, put.first_peer) == (launch, "put", shape.first_peer)
        assert put.count == put.peers == shape.peers
        assert 0 <= put.count * put.bytes - shape.count * shape.bytes < shape.peers
    for (_, shape), (_, puts) in rows_of("far-signals", 1):
        assert puts.line() == shape.line().replace(shape.operation, "put")
    for _, (launch, shape) in rows_of("one-node", 1):
        assert launch.worker == "NVSHMEM"
        assert shape.operation in OFFERS["nvshmem"][shape.scope]


def test_the_collectives_cover_the_ranges_and_divide_among_their_ranks():
    cases = [case for seed in range(1, 11) for row in all_rows(seed, Collective) for case in row]
    sizes = {shape.bytes for _, shape in cases if shape.operation != "barrier"}
    assert (min(sizes), max(sizes)) == (8, 256 << 20)
    assert {launch.ranks for launch, _ in cases} == {2, 3, 4, 8}
    for launch, shape in cases:
        assert launch.worker in WORKERS
        assert Collective.parse(shape.line()) == shape
        assert shape.bytes % (4 * blocks_of(shape.operation, launch.ranks)) == 0
        assert shape.root < launch.ranks


def test_open_mpi_meets_the_shapes_that_gloo_meets():
    gloo, mpi = ({ours for ours, _ in rows_of(f"collective-{name}", 1)} for name in ("gloo-far", "mpi"))
    assert set() < mpi < gloo


@pytest.mark.parametrize("ranks", [3, 6])
def test_the_far_ranks_are_those_that_the_launcher_puts_on_another_node(tmp_path, ranks):
    command = ["sh", "-c", 'echo "$FARHEAP_RANK $FARHEAP_SOCKET"']
    output = Machine(PROGRAMS, tmp_path, 0.001).run_job(command, {}, nodes=2, ranks=ranks)
    sockets = dict(line.split() for line in output.splitlines())
    far = [rank for rank in range(ranks) if sockets[str(rank)] != sockets["0"]]
    assert far == list(far_ranks(Launch("native", ranks, 2)))


def summary_of(*pairs):
    launch = Launch("native", 2, 2)
    rows, results = [], {}
    for size, pair in enumerate(pairs, 1):
        rows.append(Row(Case(launch, Shape("get", "warp", size)), Case(launch, Shape("put", "stream", size))))
        results.update(zip(rows[-1], pair, strict=True))
    return summarise("far-transfers", rows, results)[2:], cells(row_table({"far-transfers": rows}, results))[
        1:
    ]


def test_a_family_has_its_geometric_mean_and_its_worst_row():
    summary, listed = summary_of((10.0, 20.0), (3200.0, 100.0), (8.0, 2.0))
    worst = "warp get, 1 × 2 B, aligned to 256 (native, 2 ranks on 2 nodes): 3.2 ms against 100 µs"
    assert summary == ["3", "4×", "32×", worst]
    assert [row[-1] for row in listed] == ["32×", "4×", "0.5×"]


def test_a_mean_says_which_rows_it_lacks():
    summary, listed = summary_of(
        (2.0, 1.0), (FAILED, 1.0), (1.0, FAILED), (8.0, 1.0), (1.0, "not run: no peer")
    )
    assert summary[:3] == ["5 (2 failed) (1 not run: no peer)", "4× over 2 of 5", "8×"]
    assert [row[-1] for row in listed] == [FAILED, FAILED, "not run: no peer", "8×", "2×"]
    assert summary_of((FAILED, 1.0))[0] == ["1 (1 failed)", "", "", ""]


def test_one_failed_repeat_fails_a_shape():
    assert (median_of([1.0, 9.0, 2.0]), median_of([1.0, FAILED, 2.0])) == (2.0, FAILED)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([1, 13, 3, 13], [1, FAILED, 3, FAILED]),
        ([13] * MOST_STARTS + [5], [FAILED] * (MOST_STARTS + 1)),
    ],
)
def test_a_worker_is_started_again_after_a_shape_that_fails(tmp_path, monkeypatch, sizes, expected):
    def worker(start):
        figures = {"ready": Figure(1, "shapes")}
        for line, text in enumerate(start.shapes.read_text().splitlines()):
            size = Shape.parse(text).bytes
            if size == 13:
                raise Failed(
                    "", "".join(f"{name}\t{value}\t{unit}\n" for name, (value, unit) in figures.items())
                )
            figures[str(line)] = Figure(size, "us")
        return figures

    monkeypatch.setitem(WORKERS, "native", worker)
    shapes = [Shape("put", "host", size) for size in sizes]
    assert (
        measure_launch(Machine(PROGRAMS, tmp_path, 0.001), Launch("native", 2, 1), shapes, False) == expected
    )


def test_a_sweep_of_host_memory_has_figures():
    ended = sweep("--sweep", "--seed=2", "--list", "--only=host-pages")
    assert (ended.returncode, ended.stderr) == (0, "")
    table = cells(ended.stdout)
    count = len(rows_of("host-pages", 2))
    assert table[1][:3] == ["host-pages", "one put", str(count)]
    ratios = [float(row[-1].removesuffix("×").replace(",", "")) for row in table[3:]]
    assert len(ratios) == count
    assert min(ratios) > 0


@pytest.mark.parametrize(("worker", "ranks"), [("openshmem", 3), ("python", 3), ("host-exports", 2)])
def test_a_host_worker_passes_its_check_with_every_operation(tmp_path, worker, ranks):
    places = {"count": 6, "local_offset": 64, "remote_offset": 72, "slots": 16, "step": 2, "signals": 4}
    shapes = [Shape(each, "host", 8, peers=ranks - 1, **places) for each in OFFERS[worker]["host"]]
    for index, shape in enumerate(shapes):
        if shape.is_round_trip or "strided" in shape.operation:  # these have one peer
            shapes[index] = Shape(shape.operation, "host", 8, per_call=6, **places)
    results = measure_launch(Machine(PROGRAMS, tmp_path, 0.001), Launch(worker, ranks, 2), shapes, False)
    assert [type(result) for result in results] == [float] * len(shapes)


def test_a_put_that_loses_a_byte_fails_its_shape_alone(tmp_path, capsys):
    (tmp_path / "short.c").write_text(
        "#include <stddef.h>\n"
        "void pshmem_putmem_nbi(void*, const void*, size_t, int);\n"
        "void shmem_putmem_nbi(void* to, const void* from, size_t bytes, int pe) {\n"
        "  pshmem_putmem_nbi(to, from, bytes - 1, pe);\n"
        "}\n"
    )
    subprocess.run(["cc", "-shared", "-fPIC", "short.c", "-o", "short.so"], cwd=tmp_path, check=True)
    (tmp_path / "farheap").symlink_to(PROGRAMS / "farheap")
    worker = tmp_path / "farheap-compare-sweep-shmem"
    worker.write_text(f'#!/bin/sh\nLD_PRELOAD={tmp_path}/short.so exec {PROGRAMS / worker.name} "$@"\n')
    worker.chmod(0o755)
    results = measure_launch(
        Machine(tmp_path, tmp_path, 0.001), Launch("openshmem", 2, 1), [GET, PUT, GET], False
    )
    assert [result == FAILED for result in results] == [False, True, False]
    assert "cannot find the right data on rank 1" in capsys.readouterr().err


def test_a_python_put_that_loses_a_byte_fails_its_shape_alone(tmp_path, monkeypatch, capsys):
    (tmp_path / "sitecustomize.py").write_text(
        "import farheap\n"
        "farheap.Job.put_nbi = lambda job, to, source, rank: job.put(to[:-1], source[:-1], rank)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    results = measure_launch(
        Machine(PROGRAMS, tmp_path, 0.001), Launch("python", 2, 1), [GET, PUT, GET], False
    )
    assert [result == FAILED for result in results] == [False, True, False]
    assert "cannot find the right data on rank 1" in capsys.readouterr().err


def test_a_collective_passes_its_check_unless_it_loses_an_element(tmp_path, monkeypatch, capsys):
    pytest.importorskip("torch")
    (tmp_path / "sitecustomize.py").write_text(
        "import farheap\n"
        "whole = farheap.Job.all_reduce\n"
        "farheap.Job.all_reduce = lambda job, tensor: whole(job, tensor[:-1])\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    shapes = [
        Collective(operation, "eager", library, "bfloat16", 1200, root=1)
        for library in ("gloo", "farheap")
        for operation in MOVES + SUMS
    ]
    results = measure_launch(Machine(PROGRAMS, tmp_path, 0.001), Launch("torch-cpu", 2, 2), shapes, False)
    assert [shape for shape, result in zip(shapes, results, strict=True) if result == FAILED] == shapes[-1:]
    assert "cannot find the right data" in capsys.readouterr().err


def test_a_sweep_without_references_lists_only_times():
    ended = sweep("--sweep", "--no-references", "--only=host-round-trips")
    assert (ended.returncode, ended.stderr) == (0, "")
    header, *rows = cells(ended.stdout)
    assert header == ["Family", "Shape", "Time"]
    assert [row[1] for row in rows] == [str(ours) for ours, _ in rows_of("host-round-trips", 1)]


@pytest.mark.parametrize(
    ("arguments", "words"), [(["--seed=3"], "need --sweep"), (["--sweep", "--only=zebra"], "no family has")]
)
def test_a_mistake_is_named(arguments, words):
    ended = sweep(*arguments)
    assert ended.returncode == 2
    assert words in ended.stderr
