"""What `--sweep` does."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..machine import Machine
from .families import FAMILIES, Row, rows_of
from .measure import FAILED, measure
from .report import row_table, summary_table, time_table


def run_sweep(options: argparse.Namespace, scratch: Path) -> int:
    mps = not options.no_mps
    names = filter(options.only.search, FAMILIES)
    families = {name: rows_of(name, options.seed, mps, options.spinning) for name in names}
    rows = [row for family in families.values() for row in family]
    if options.no_references:
        rows = [Row(row.ours, row.ours) for row in rows]
    # Workers limit the time of each shape themselves, so this timeout is only for a launcher that hangs.
    timeout = 120 + len(rows) * (1 + 4 * options.time)
    machine = Machine(options.programs.resolve(), scratch, options.time, timeout, options.builds)
    results = measure(machine, rows, options.repeats, mps)

    sharing = "" if not machine.gpus else ", with MPS" if mps else ", without MPS"
    spinning = ", while the target's kernel spins" if options.spinning else ""
    print(f"Seed {options.seed} on {machine.describe()}{sharing}{spinning}.")
    table = time_table if options.no_references else summary_table
    print(f"\n{table(families, results)}", end="")
    if options.list and not options.no_references:
        print(f"\n{row_table(families, results)}", end="")
    if options.plot:
        from .plot import draw

        draw(families, results, options.plot)
    return 1 if FAILED in results.values() else 0
