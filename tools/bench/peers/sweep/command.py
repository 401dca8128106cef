"""What `--sweep` does."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..machine import Machine
from .families import FAMILIES, rows_of
from .measure import FAILED, measure
from .report import row_table, summary_table


def run_sweep(options: argparse.Namespace, scratch: Path) -> int:
    mps = not options.no_mps
    names = filter(options.only.search, FAMILIES)
    families = {name: rows_of(name, options.seed, mps, options.spinning) for name in names}
    rows = [row for family in families.values() for row in family]
    # Workers limit the time of each shape themselves, so this timeout is only for a launcher that hangs.
    timeout = 120 + len(rows) * (1 + 4 * options.time)
    machine = Machine(options.programs.resolve(), scratch, options.time, timeout)
    results = measure(machine, rows, options.repeats, mps)

    sharing = "" if not machine.gpus else ", with MPS" if mps else ", without MPS"
    spinning = ", while the target's kernel spins" if options.spinning else ""
    print(f"Seed {options.seed} on {machine.describe()}{sharing}{spinning}.")
    print(f"\n{summary_table(families, results)}", end="")
    if options.list:
        print(f"\n{row_table(families, results)}", end="")
    if options.plot:
        from .plot import draw

        draw(families, results, options.plot)
    return 1 if FAILED in results.values() else 0
