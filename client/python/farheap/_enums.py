"""The words that stand for the enums of the C interface, and the checks of plain arguments."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from typing import Any, Literal, SupportsIndex, TypeVar

Memory = Literal["host", "gpu"]
Reduction = Literal["sum", "product", "min", "max", "and", "or", "xor"]
Atomic = Literal["set", "add", "and", "or", "xor"]
Comparison = Literal["==", "!=", ">", ">=", "<", "<="]

IS_ON_GPU = {"host": False, "gpu": True}
REDUCTIONS = {"sum": 0, "product": 1, "min": 2, "max": 3, "and": 4, "or": 5, "xor": 6}
ATOMICS = {"set": 2, "add": 4, "and": 5, "or": 6, "xor": 7}
ATOMIC_READ = 3
ATOMIC_COMPARE_SWAP = 8
BITWISE = ("and", "or", "xor")
COMPARISONS = {"==": 0, "!=": 1, ">": 2, ">=": 3, "<": 4, "<=": 5}
FOREVER = 2**64 - 1

_Meaning = TypeVar("_Meaning")


def choose(name: str, word: object, meanings: Mapping[str, _Meaning]) -> _Meaning:
    if isinstance(word, str) and word in meanings:
        return meanings[word]
    raise ValueError(f"{name} is {word!r}, and must be one of {', '.join(map(repr, meanings))}")


def integer(name: str, value: SupportsIndex, least: int = 0, most: int = 2**64 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, and is {value!r}") from None
    if not least <= number <= most:
        raise ValueError(f"{name} is {number}, and must be from {least} to {most}")
    return number


def nanoseconds(name: str, seconds: Any) -> int:
    """None is for ever."""
    if seconds is None:
        return FOREVER
    try:
        is_time = not math.isnan(seconds) and seconds >= 0
    except TypeError:
        raise TypeError(f"{name} must be a number of seconds, and is {seconds!r}") from None
    if not is_time:
        raise ValueError(f"{name} is {seconds!r}, and must be 0 or more seconds")
    return math.ceil(min(seconds * 1e9, FOREVER))
