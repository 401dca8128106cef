"""The comparison with the peers runs, and does its sums right. No test here depends on a speed."""

import os
import subprocess
import sys

import pytest
from tools.bench.peers.__main__ import measure
from tools.bench.peers.machine import Absent, Failed
from tools.bench.peers.runs import Figure, Run
from tools.bench.peers.table import Row, compare


def comparison(*arguments, programs=None):
    command = [sys.executable, "-m", "tools.bench.peers", programs or os.environ["FARHEAP_TEST_PROGRAMS"]]
    return subprocess.run(
        [*command, "--time=0.01", "--repeats=1", *arguments], capture_output=True, text=True
    )


def cells(output):
    lines = (line for line in output.splitlines() if line.startswith("| "))
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def giving(unit, *values):
    remaining = iter(values)
    return lambda machine, variables: {"it": Figure(next(remaining), unit)}


def test_the_rows_of_host_memory_have_figures():
    ended = comparison("--only", "1 MiB puts|idle|Growth: .* (ranks|jobs)")
    assert (ended.returncode, ended.stderr) == (0, "")
    table = cells(ended.stdout)
    assert [row[1].split()[1] for row in table[1:4]] == ["GB/s", "%", "MiB"]
    assert table[0] == ["Work", "farheap", "Peer", "Ratio"]
    assert float(table[1][3].removesuffix("×")) > 0
    assert [row[2:] for row in table[2:4]] == [["", ""], ["", ""]]
    assert table[1][2].startswith("bare libfabric: ")
    times = {row[0]: row[3].split()[1] for row in table if row[1] == "time"}
    assert times == {"4 and 40 ranks": "ms", "10 and 100 jobs": "ms"}


def test_a_program_that_fails_gives_no_figure_and_fails_the_command(tmp_path):
    (tmp_path / "farheap").symlink_to(os.path.join(os.environ["FARHEAP_TEST_PROGRAMS"], "farheap"))
    broken = tmp_path / "farheap-compare-growth"
    broken.write_text("#!/bin/sh\nprintf 'load\\t0\\t%%\\n'; echo cannot find the right data >&2; exit 1\n")
    broken.chmod(0o755)
    ended = comparison("--only", "share of a core|1 MiB puts", programs=tmp_path)
    assert ended.returncode == 1
    assert "cannot find the right data" in ended.stderr
    absent = f"not run: no farheap-compare-shmem in {tmp_path}"
    assert [(row[1], row[-1]) for row in cells(ended.stdout)[1:]] == [("", absent), ("", "failed")]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--only", "("], "no regular expression"),
        (["--only", "zebra"], "no row has"),
        (["--time=0"], "above 0"),
    ],
)
def test_a_mistake_is_named(arguments, words):
    ended = comparison(*arguments)
    assert ended.returncode == 2
    assert words in ended.stderr


@pytest.mark.parametrize(("unit", "expected"), [("GB/s", 5), ("us", 2)])
def test_a_peer_gets_the_median_of_its_best_setting(unit, expected):
    run = Run(giving(unit, 1, 5, 2, 4, 90, 6), settings=[{"A": "1"}, {"A": "2"}])
    assert measure(None, [[run], [run]], repeats=3) == {run: {"it": Figure(expected, unit)}}


@pytest.mark.parametrize(("trouble", "reason"), [(Absent("no GPU"), "not run: no GPU"), (Failed(), "failed")])
def test_a_peer_is_spared_when_its_row_cannot_be_had(trouble, reason):
    def fail(machine, variables):
        raise trouble

    ours, theirs = Run(fail), Run(giving("us"))
    row = Row("work", (ours, "it"), "peer", (theirs, "it"))
    assert compare(row, measure(None, [[ours, theirs]], repeats=2))[-1] == reason


def test_a_long_time_is_shown_in_milliseconds():
    assert [str(Figure(value, "us")) for value in (999, 47812.9)] == ["999 µs", "47.8 ms"]


def test_our_figure_is_shown_without_its_peer():
    def miss(machine, variables):
        raise Absent("no peer")

    ours, theirs = Run(giving("us", 3, 4, 5)), Run(miss)
    results = measure(None, [[ours, theirs]], repeats=3)
    row = Row("work", (ours, "it"), "peer", (theirs, "it"))
    assert compare(row, results) == ["work", "4 µs", "peer", "not run: no peer"]


@pytest.mark.parametrize(
    ("unit", "our_value", "their_value", "expected"),
    [
        ("us", 30, 20, ["30 µs", "peer: 20 µs", "1.5×"]),
        ("us", 20, 30, ["20 µs", "peer: 30 µs", "0.667×"]),
        ("us", 1500, 500, ["1.5 ms", "peer: 500 µs", "3×"]),
        ("GB/s", 30, 20, ["30 GB/s", "peer: 20 GB/s", "1.5×"]),
    ],
)
def test_the_ratio_is_our_figure_over_the_peers(unit, our_value, their_value, expected):
    ours, theirs = Run(giving(unit, our_value)), Run(giving(unit, their_value))
    row = Row("work", (ours, "it"), "peer", (theirs, "it"))
    results = measure(None, [[ours, theirs]], repeats=1)
    assert compare(row, results) == ["work", *expected]


def test_a_row_without_a_peer_has_no_ratio():
    ours = Run(giving("MiB", 30))
    results = measure(None, [[ours]], repeats=1)
    assert compare(Row("work", (ours, "it")), results) == ["work", "30 MiB", "", ""]
