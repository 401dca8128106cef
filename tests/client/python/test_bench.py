"""python -m farheap.bench: its rows, its checks of data and its options. Nothing here depends on speed."""

import importlib.util
import io
import itertools
import json
import os
import re
import subprocess
import sys

import numpy
import pytest
import torch  # noqa: F401 (once here, instead of in each forked rank)

import farheap
from farheap.bench import _options, _timing
from farheap.bench._run import run
from harness import TIMEOUT

AXES = ("operation", "array", "path", "mode", "buffers", "bytes")
COLLECTIVES = ("all_reduce", "reduce_scatter", "all_gather", "all_to_all", "broadcast")


def printed_by(job, arguments):
    out = io.StringIO()
    run(job, _options.parse(["--time", "0", *arguments.split()]), out)
    return out.getvalue()


def measure(launch, arguments, ranks=2):
    first, *others = launch(lambda job: printed_by(job, f"--json {arguments}"), ranks)
    assert not any(others)
    return json.loads(first)


def failures(launch, arguments, prepare=lambda job: None, ranks=2):
    """What each rank is told when the run fails, after `prepare(job)`."""

    def rank(_):
        with pytest.raises((_options.BenchError, farheap.JobFailedError)) as raised, farheap.join() as job:
            prepare(job)
            printed_by(job, f"--arrays numpy --sizes 8 {arguments}")
        return str(raised.value)

    return launch.processes(rank, ranks)


def cases(report):
    return [tuple(row[axis] for axis in AXES) for row in report["rows"]]


def test_each_axis_gives_its_transfers(on_two_nodes):
    report = measure(on_two_nodes, "--tests put,get --arrays numpy,torch-cpu --sizes 3,4KiB --buffers 1,3", 3)
    axes = ("put", "get"), ("numpy", "torch-cpu"), ("direct", "proxied"), ("blocking", "asyncio"), (1, 3)
    assert sorted(cases(report)) == sorted(itertools.product(*axes, (3, 4096)))
    for row in report["rows"]:
        moved = row["gigabytes_per_second"] * row["latency_us"] * 1e3
        assert moved == pytest.approx(row["buffers"] * row["bytes"])


def test_each_axis_gives_its_collectives(launch):
    tests = ",".join(("barrier", *COLLECTIVES))
    report = measure(launch, f"--tests {tests} --arrays numpy,torch-cpu --sizes 8,1K", 3)
    path = "direct" if launch.nodes == 1 else "proxied"
    expected = itertools.product(COLLECTIVES, ("numpy", "torch-cpu"), [path], ["blocking"], [None], (8, 1024))
    assert cases(report)[0] == ("barrier", None, path, "blocking", None, None)
    assert sorted(cases(report)[1:]) == sorted(expected)


def test_a_reduction_reports_the_whole_elements_that_it_moved(on_one_node):
    report = measure(on_one_node, "--tests all_reduce,broadcast --arrays numpy --sizes 5")
    assert [row["bytes"] for row in report["rows"]] == [8, 5]


def test_overhead_is_the_difference_from_c(launch):
    rows = measure(launch, "--tests overhead --arrays numpy,torch-cpu")["overhead"]
    assert [(row["source"], row["bytes"]) for row in rows] == [("farheap", 8), ("numpy", 8), ("torch-cpu", 8)]
    for row in rows:
        assert row["c_us"] > 0
        assert row["overhead_us"] == pytest.approx(row["python_us"] - row["c_us"])


@pytest.mark.parametrize(
    ("method", "arguments", "taker"),
    [
        ("put", "--tests put --buffers 1 --modes blocking", 1),
        ("get", "--tests get --buffers 1 --modes blocking", 0),
        ("put_many", "--tests put --buffers 3 --modes asyncio", 1),
        ("get_many", "--tests get --buffers 3 --modes blocking", 0),
        ("put", "--tests overhead", 1),
        ("put", "--tests barrier", 1),
    ],
)
def test_a_byte_that_is_not_transferred_is_noticed(on_one_node, method, arguments, taker):
    def spoil(job):
        real = getattr(job, method)

        def short(to, source, rank):
            return to[:-1], source[:-1], rank

        if job.rank == 0 and method.endswith("many"):
            setattr(job, method, lambda batch: real([*batch[:-1], short(*batch[-1])]))
        elif job.rank == 0:
            setattr(job, method, lambda *transfer: real(*short(*transfer)))

    for message in failures(on_one_node, arguments, spoil):
        assert re.search(f"left wrong data on rank {taker}, in 1 of .* is 0 and should be", message)


@pytest.mark.parametrize("operation", COLLECTIVES)
def test_a_wrong_bit_in_one_rank_s_result_is_noticed(on_one_node, operation):
    def spoil(job):
        real = getattr(job, operation)

        def spoiled(first, *rest, **options):
            real(first, *rest, **options)
            result = options.get("to", first)
            if isinstance(result, numpy.ndarray):  # and not one of the benchmark's own agreements
                result.view("uint8")[-1] ^= 1

        if job.rank == 1:
            setattr(job, operation, spoiled)

    for message in failures(on_one_node, f"--tests {operation}", spoil):
        assert f"{operation} of 8 B of numpy left wrong data on rank 1, in 1 of" in message


def test_an_array_type_that_one_rank_lacks_is_left_out_unless_it_was_chosen(on_one_node):
    def hide(job):
        sys.modules["cupy"] = None
        if job.rank == 1:
            sys.modules["torch"] = None

    def body(job):
        hide(job)
        return printed_by(job, "--tests broadcast --sizes 8 --json")

    report = json.loads(on_one_node(body)[0])
    assert [row["array"] for row in report["rows"]] == ["numpy"]
    assert "Leaving out torch-cpu: another rank cannot use it." in report["notes"]
    for refusal in failures(on_one_node, "--arrays torch-cpu", hide):
        assert re.search("cannot measure torch-cpu: .*; leave it out of --arrays", refusal)


def test_one_rank_is_refused(on_one_node):
    assert "two ranks or more" in failures(on_one_node, "", ranks=1)[0]


@pytest.mark.parametrize("call_seconds", [1e-8, 2e-3])
def test_a_row_is_bounded_by_time(monkeypatch, call_seconds):
    spent = []

    def loop(count):
        spent.append(count * call_seconds)
        return spent[-1]

    monkeypatch.setattr(_timing, "perf_counter", lambda: sum(spent))
    assert _timing.median_seconds([loop], 0.05) == [pytest.approx(call_seconds)]
    assert 0.05 <= sum(spent) < 0.06


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("--tests put,scan", "--tests: 'scan' is not one of overhead, barrier, put"),
        ("--arrays jax", "--arrays: 'jax' is not one of numpy, torch-cpu, torch-gpu, cupy"),
        ("--modes threads", "--modes: 'threads' is not one of blocking, asyncio"),
        ("--sizes 8,big", "--sizes: .big. is not a size; write it like"),
        ("--sizes 8,", "--sizes: .. is not a size"),
        ("--sizes 0", "a size is 1 byte or more"),
        ("--buffers 0", "--buffers: '0' is not a whole number from 1"),
        ("--buffers 1.5", "--buffers: '1.5' is not a whole number from 1"),
        ("--time 3", "--time: .3. is not a duration; write it like"),
        ("--tests barrier --modes asyncio", "only put and get can be awaited"),
        ("--fast", "unrecognized arguments: --fast"),
    ],
)
def test_bad_options_are_refused(capsys, arguments, error):
    with pytest.raises(SystemExit) as raised:
        _options.parse(arguments.split())
    assert raised.value.code == 2
    assert re.search(error, capsys.readouterr().err)


def test_with_no_launcher_it_starts_two_ranks_and_prints_aligned_tables(sockets):
    arguments = ["--tests", "overhead,barrier,put", "--arrays", "numpy", "--sizes", "64K", "--time", "1ms"]
    ended = subprocess.run(
        [sys.executable, "-m", "farheap.bench", *arguments],
        env={**os.environ, "FARHEAP_SOCKET": sockets[0]},
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert ended.returncode == 0, ended.stderr
    notes, overhead, rows = (part.splitlines() for part in ended.stdout.split("\n\n"))
    assert notes == ["2 ranks on 1 node."]
    assert (len(overhead), len(rows)) == (3, 6)
    assert len(set(map(len, overhead))) == len(set(map(len, rows))) == 1
    assert re.fullmatch(r"put +numpy +direct +asyncio +8 +64 KiB +[\d.]+ [num]?s +[\d.]+ [kMG]B/s", rows[-1])


def test_torch_and_cupy_on_the_gpu(launch, gpu):
    arrays = ["torch-gpu", "cupy"] if importlib.util.find_spec("cupy") else ["torch-gpu"]
    tests = ",".join(("put", "get", *COLLECTIVES))
    report = measure(launch, f"--tests {tests} --arrays {','.join(arrays)} --sizes 8,64KiB --buffers 1,3")
    path, sizes = ["direct" if launch.nodes == 1 else "proxied"], (8, 65536)
    transfers = itertools.product(("put", "get"), arrays, path, ("blocking", "asyncio"), (1, 3), sizes)
    collectives = itertools.product(COLLECTIVES, arrays, path, ["blocking"], [None], sizes)
    assert sorted(cases(report)) == sorted([*transfers, *collectives])
