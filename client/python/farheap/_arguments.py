"""Checks of plain arguments: integers within a range, and times in seconds."""

from __future__ import annotations

import math
import operator
from typing import Any, SupportsIndex

FOREVER = 2**64 - 1


def integer(name: str, value: SupportsIndex, least: int = 0, most: int = 2**64 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, and is {value!r}") from None
    if not least <= number <= most:
        raise ValueError(f"{name} is {number}, and must be from {least} to {most}")
    return number


def nanoseconds(name: str, seconds: Any) -> int:
    """Converts seconds to nanoseconds. None stands for no limit, and gives `FOREVER`."""
    if seconds is None:
        return FOREVER
    try:
        is_time = not math.isnan(seconds) and seconds >= 0
    except TypeError:
        raise TypeError(f"{name} must be a number of seconds, and is {seconds!r}") from None
    if not is_time:
        raise ValueError(f"{name} is {seconds!r}, and must be 0 or more seconds")
    return math.ceil(min(seconds * 1e9, FOREVER))


def time_limit(name: str, seconds: float | None) -> int:
    """Returns a job's timeout in nanoseconds for the library, which reads 0 as "use the default"."""
    return 0 if seconds is None else max(nanoseconds(name, seconds), 1)
