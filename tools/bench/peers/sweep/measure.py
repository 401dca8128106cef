"""Measures the cases of the sweep, with as few launches as their failures allow."""

from __future__ import annotations

import logging
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence

from ..machine import Absent, Failed, Machine
from ..runs import parse
from .collective import Collective
from .families import Row
from .shape import Case, Launch, Shape
from .workers import WORKERS, Start

FAILED = "failed"
MOST_STARTS = 4  # of one launch, after which its remaining shapes count as failed

#: The microseconds of a shape, or of one of its round trips. Text says why there is no figure.
Result = float | str
Results = Mapping[Case, Result]


def measure_launch(
    machine: Machine, launch: Launch, shapes: Sequence[Shape | Collective], mps: bool
) -> list[Result]:
    """A worker ends at the first shape that fails, so it is started again for the shapes after that one."""
    results: list[Result] = []
    file = machine.scratch / "shapes"
    for _ in range(MOST_STARTS):
        remaining = shapes[len(results) :]
        if not remaining:
            break
        file.write_text("".join(f"{shape.line()}\n" for shape in remaining))
        failure: Exception | None = None
        try:
            figures = WORKERS[launch.worker](Start(machine, launch, file, mps))
        except Absent as absence:
            return [f"not run: {absence}"] * len(shapes)
        except (Failed, subprocess.SubprocessError) as error:
            failure = error
            figures = parse(error.output) if isinstance(error, Failed) else {}

        done = sum(str(line) in figures for line in range(len(remaining)))
        if failure:
            done = min(done, len(remaining) - 1)  # a failure at the exit counts against the last shape
        for line, shape in enumerate(remaining[:done]):
            trips = shape.count if isinstance(shape, Shape) and shape.is_round_trip else 1
            results.append(figures[str(line)].value / trips)
        if done == len(remaining):
            break
        if "ready" not in figures:
            print(f"The job of {launch} failed to start. {failure or 'It printed nothing.'}", file=sys.stderr)
            break
        print(f"{Case(launch, remaining[done])} failed. {failure or 'It has no figure.'}", file=sys.stderr)
        results.append(FAILED)
    if untried := len(shapes) - len(results):
        print(f"{untried} shapes of {launch} were not tried, and count as failed.", file=sys.stderr)
    return results + [FAILED] * untried


def median_of(results: Sequence[Result]) -> Result:
    """A case that has no figure in one repeat has none at all."""
    reasons = [result for result in results if isinstance(result, str)]
    return reasons[0] if reasons else statistics.median(map(float, results))


def is_absent(results: Iterable[Result]) -> bool:
    return any(isinstance(result, str) and result != FAILED for result in results)


def measure(machine: Machine, rows: Sequence[Row], repeats: int, mps: bool) -> Results:
    """A reference that needs a launch of its own is spared if the machine cannot run any of its rows."""
    samples: dict[Case, list[Result]] = {case: [] for row in rows for case in row}
    launches = dict.fromkeys([row.ours.launch for row in rows] + [row.reference.launch for row in rows])
    for _ in range(repeats):
        for launch in launches:
            wanted = (case for row in rows if not is_absent(samples[row.ours]) for case in row)
            shapes = list(dict.fromkeys(case.shape for case in wanted if case.launch == launch))
            start = time.monotonic()
            for shape, result in zip(shapes, measure_launch(machine, launch, shapes, mps), strict=True):
                samples[Case(launch, shape)].append(result)
            logging.info("%d shapes of %s took %.1f s.", len(shapes), launch, time.monotonic() - start)
    return {case: median_of(taken) if taken else "not run" for case, taken in samples.items()}
