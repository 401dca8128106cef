"""Measures farheap beside its peers, by turns, and prints the tables of docs/performance.md.

A row that needs a GPU or a peer that this machine lacks says so. The status is 1 if a program has failed.
"""

from __future__ import annotations

import argparse
import logging
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .machine import Absent, Failed, Machine
from .runs import Figures, Run, best
from .sweep.command import run_sweep
from .sweep.families import FAMILIES
from .table import GROWTHS, ROWS, Results, comparison_table, growth_table

FAILED = "failed"


def measure(machine: Machine, needs: Sequence[Sequence[Run]], repeats: int) -> Results:
    """`needs` has the runs of each row. Its peer is spared if the first, farheap's, cannot be had."""
    samples: dict[Run, list[list[Figures]]] = {
        run: [[] for _ in run.settings] for runs in needs for run in runs
    }
    lacks: dict[Run, str] = {}
    for repeat in range(repeats):
        for runs in needs:
            for run in runs:
                if run in lacks or runs[0] in lacks or len(samples[run][0]) > repeat:
                    continue
                try:
                    for variables, taken in zip(run.settings, samples[run], strict=True):
                        taken.append(run.measure(machine, variables))
                except Absent as absence:
                    lacks[run] = f"not run: {absence}"
                except (Failed, subprocess.SubprocessError) as failure:
                    print(failure, file=sys.stderr)
                    lacks[run] = FAILED
    return {run: lacks.get(run) or (best(taken) if taken[0] else "not run") for run, taken in samples.items()}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m tools.bench.peers", description=__doc__)
    parser.add_argument("programs", type=Path, help="build/bin, or the bin/ of `tools/dev bundle --tests`")
    parser.add_argument("--only", default="", metavar="REGEX", help="the rows whose first cell has it")
    parser.add_argument(
        "--time", type=float, metavar="SECONDS", help="for each figure of a run: 0.3, or 0.01 in a sweep"
    )
    parser.add_argument(
        "--repeats", type=int, help="of each run: 3, or 1 in a sweep; a figure is their median"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw the ratios; needs Matplotlib")
    parser.add_argument(
        "--builds",
        type=Path,
        metavar="FOLDER",
        help="keep the peers' programs there for later runs",
    )
    parser.add_argument("--verbose", action="store_true", help="show each command and its output as it ends")
    sweep = parser.add_argument_group("the sweep")
    sweep.add_argument(
        "--sweep", action="store_true", help="measure families of random shapes; --only chooses families"
    )
    sweep.add_argument("--seed", type=int, metavar="N", help="from which the shapes are drawn: 1")
    sweep.add_argument("--list", action="store_true", help="show every row, and not only each family's worst")
    sweep.add_argument(
        "--no-mps", action="store_true", help="let the ranks take turns on a GPU that they share"
    )
    sweep.add_argument("--spinning", action="store_true", help="keep a kernel of the target rank spinning")
    sweep.add_argument("--no-references", action="store_true", help="measure and list only farheap's times")
    options = parser.parse_args()

    switches = options.list, options.no_mps, options.spinning, options.no_references
    if not options.sweep and (options.seed is not None or any(switches)):
        parser.error("--seed, --list, --no-mps, --spinning and --no-references need --sweep")
    if options.no_references and options.plot:
        parser.error("--plot draws ratios, and --no-references leaves none; leave one of them out")
    defaults = {"time": 0.01, "repeats": 1, "seed": 1} if options.sweep else {"time": 0.3, "repeats": 3}
    for name, value in defaults.items():
        if getattr(options, name) is None:
            setattr(options, name, value)
    try:
        only = options.only = re.compile(options.only)
    except re.error as error:
        parser.error(f"--only is no regular expression: {error}")
    if options.sweep and not any(map(only.search, FAMILIES)):
        parser.error(f"no family has {only.pattern!r}; they are {', '.join(FAMILIES)}")
    if not options.sweep and not any(
        map(only.search, [row.work for row in ROWS] + [each.work for each in GROWTHS])
    ):
        parser.error(f"no row has {only.pattern!r}; leave --only out to see them all")
    if options.repeats < 1 or not 0 < options.time <= 10:
        parser.error("--repeats must be at least 1, and --time above 0 and at most 10")
    if not (options.programs / "farheap").exists():
        parser.error(f"there is no farheap in {options.programs}; run tools/dev build, and name build/bin")
    return options


def run_comparison(options: argparse.Namespace, scratch: Path) -> int:
    rows = [row for row in ROWS if options.only.search(row.work)]
    growths = [growth for growth in GROWTHS if options.only.search(growth.work)]
    needs = [[run for run, _ in row.sides] for row in rows] + [[each.small, each.large] for each in growths]
    machine = Machine(options.programs.resolve(), scratch, options.time, builds=options.builds)
    results = measure(machine, needs, options.repeats)
    print(f"On {machine.describe()}.")
    if rows:
        print(f"\n{comparison_table(rows, results)}", end="")
    if growths:
        print(f"\n{growth_table(growths, results)}", end="")
    if options.plot:
        from .plot import draw

        draw(rows, growths, results, options.plot)
    return 1 if FAILED in results.values() else 0


def main() -> int:
    options = parse_options()
    logging.basicConfig(format="%(message)s", level=logging.INFO if options.verbose else logging.WARNING)
    with tempfile.TemporaryDirectory(prefix="farheap-") as scratch:
        run = run_sweep if options.sweep else run_comparison
        return run(options, Path(scratch))


if __name__ == "__main__":
    sys.exit(main())
