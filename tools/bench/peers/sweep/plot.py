"""Draws the ratio of every row of the sweep, with a line for each family."""

from __future__ import annotations

import statistics
from pathlib import Path

from matplotlib.figure import Figure as Canvas

from ..plot import save
from .families import FAMILIES
from .measure import Results
from .report import Families, ratios_of


def draw(families: Families, results: Results, path: Path) -> None:
    lines = {}
    for name, rows in families.items():
        if ratios := [ratio for ratio, _ in ratios_of(rows, results)]:
            lines[f"{name} ({len(ratios)} of {len(rows)} rows)\nagainst {FAMILIES[name].reference.name}"] = (
                ratios
            )
    if not lines:
        raise SystemExit("none of these families has a ratio to draw")
    canvas = Canvas(figsize=(9, 1.2 + 0.45 * len(lines)), layout="constrained")
    axes = canvas.subplots()
    for label, ratios in lines.items():
        axes.scatter(ratios, [label] * len(ratios), s=14, alpha=0.5, color="tab:blue")
        axes.scatter([statistics.geometric_mean(ratios)], [label], s=250, marker="|", color="tab:red")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(title="Time divided by the reference's: each row, and the geometric mean", xscale="log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.set_ylim(len(lines) - 0.5, -0.5)
    save(canvas, path)
