"""Draws how many times better farheap is than each peer, and how its costs grow."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure as Canvas

from .table import Growth, Results, Row, figures_of, lack


def save(canvas: Canvas, path: Path) -> None:
    """The same drawing always gives the same file."""
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "farheap"}):
        canvas.savefig(path, metadata={"Date": None})


def draw_bars(axes: Any, title: str, bars: dict[str, float], reference: float) -> None:
    """From 1, on a scale of ratios."""
    drawn = axes.barh(list(bars), [ratio - 1 for ratio in bars.values()], left=1, height=0.6)
    axes.bar_label(drawn, [f"{ratio:.3g}×" for ratio in bars.values()], padding=3)
    axes.axvline(reference, color="black", linewidth=0.8)
    axes.set(title=title, xscale="log", xlim=(min(1, *bars.values()) / 4, 4 * max(reference, *bars.values())))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.invert_yaxis()


def draw(rows: Sequence[Row], growths: Sequence[Growth], results: Results, path: Path) -> None:
    leads = {}
    for row in rows:
        if row.theirs and not lack((run for run, _ in row.sides), results):
            ours, theirs = (figures_of(run, results)[name] for run, name in row.sides)
            ratio = ours.value / theirs.value
            leads[f"{row.work}\nagainst {row.peer}"] = ratio if ours.unit.endswith("/s") else 1 / ratio
    factors = {}
    for growth in growths:
        if not lack((growth.small, growth.large), results):
            small, large = figures_of(growth.small, results), figures_of(growth.large, results)
            things = growth.work.rpartition(" ")[2]
            for name in small:
                if min(small[name].value, large[name].value) > 0:
                    factors[f"{things}: {name}"] = large[name].value / small[name].value

    panels = [("Times as fast as the peer", leads, 1.0), ("Cost at ten times as many", factors, 10.0)]
    panels = [panel for panel in panels if panel[1]]
    if not panels:
        raise SystemExit("none of these rows has a ratio to draw")
    heights = [1 + 0.2 * sum(2 if "\n" in label else 1 for label in bars) for _, bars, _ in panels]
    canvas = Canvas(figsize=(9, sum(heights)), layout="constrained")
    grid = canvas.subplots(len(panels), 1, height_ratios=heights, squeeze=False)
    for (axes,), panel in zip(grid, panels, strict=True):
        draw_bars(axes, *panel)
    save(canvas, path)
