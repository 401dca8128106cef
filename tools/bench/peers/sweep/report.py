"""The tables of the sweep. A ratio is a shape's time divided by that of its reference."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence

from ..runs import Figure
from ..table import markdown
from .families import FAMILIES, Row
from .measure import FAILED, Result, Results

Families = Mapping[str, Sequence[Row]]


def ratio_of(row: Row, results: Results) -> Result:
    """Returns the reason if either side has no figure. A failure comes before any other reason."""
    ours, theirs = results[row.ours], results[row.reference]
    if FAILED in (ours, theirs):
        return FAILED
    if isinstance(ours, str):
        return ours
    return theirs if isinstance(theirs, str) else ours / theirs


def ratios_of(rows: Sequence[Row], results: Results) -> list[tuple[float, Row]]:
    """Returns the rows that have a ratio, from the largest ratio to the smallest."""
    measured = [(ratio, row) for row in rows if not isinstance(ratio := ratio_of(row, results), str)]
    return sorted(measured, key=lambda pair: -pair[0])


def times(ratio: Result) -> str:
    return ratio if isinstance(ratio, str) else f"{float(f'{ratio:.3g}'):,g}×"


def duration(result: Result) -> str:
    return result if isinstance(result, str) else str(Figure(result, "us"))


def summarise(name: str, rows: Sequence[Row], results: Results) -> list[str]:
    """The cells of a family. A mean that lacks some of the rows says so."""
    reasons = [ratio for row in rows if isinstance(ratio := ratio_of(row, results), str)]
    count = str(len(rows)) + "".join(f" ({reasons.count(each)} {each})" for each in dict.fromkeys(reasons))
    cells = [name, FAMILIES[name].reference.name, count]
    measured = ratios_of(rows, results)
    if not measured:
        return [*cells, "", "", ""]
    mean = times(statistics.geometric_mean(ratio for ratio, _ in measured))
    if reasons:
        mean += f" over {len(measured)} of {len(rows)}"
    ratio, worst = measured[0]
    sides = f"{duration(results[worst.ours])} against {duration(results[worst.reference])}"
    return [*cells, mean, times(ratio), f"{worst.ours}: {sides}"]


def summary_table(families: Families, results: Results) -> str:
    header = ["Family", "Reference", "Rows", "Geometric mean", "Worst", "Worst row"]
    return markdown(header, (summarise(name, rows, results) for name, rows in families.items()))


def row_table(families: Families, results: Results) -> str:
    """In each family, the rows without a ratio come first, and then the worst."""
    lines = []
    for name, rows in families.items():
        lacking = [row for row in rows if isinstance(ratio_of(row, results), str)]
        for row in lacking + [row for _, row in ratios_of(rows, results)]:
            sides = [duration(results[case]) for case in row]
            lines.append([name, str(row.ours), *sides, times(ratio_of(row, results))])
    return markdown(["Family", "Shape", "Time", "Reference", "Ratio"], lines)


def time_table(families: Families, results: Results) -> str:
    """farheap's times alone, in the order in which they were drawn, so that two runs can be compared."""
    lines = (
        [name, str(ours), duration(results[ours])] for name, rows in families.items() for ours, _ in rows
    )
    return markdown(["Family", "Shape", "Time"], lines)
