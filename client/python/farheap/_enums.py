"""The strings that stand for the enums of the C interface."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, TypeVar

Memory = Literal["host", "gpu"]
Reduction = Literal["sum", "product", "min", "max", "and", "or", "xor", "average"]
Atomic = Literal["set", "add", "and", "or", "xor"]
Comparison = Literal["==", "!=", ">", ">=", "<", "<="]

IS_ON_GPU = {"host": False, "gpu": True}
REDUCTIONS = {"sum": 0, "product": 1, "min": 2, "max": 3, "and": 4, "or": 5, "xor": 6, "average": 7}
PREMULTIPLIED_SUM = 8
ATOMICS = {"set": 2, "add": 4, "and": 5, "or": 6, "xor": 7}
ATOMIC_READ = 3
ATOMIC_COMPARE_SWAP = 8
BITWISE = ("and", "or", "xor")
COMPARISONS = {"==": 0, "!=": 1, ">": 2, ">=": 3, "<": 4, "<=": 5}

_Meaning = TypeVar("_Meaning")


def choose(name: str, word: object, meanings: Mapping[str, _Meaning]) -> _Meaning:
    if isinstance(word, str) and word in meanings:
        return meanings[word]
    raise ValueError(f"{name} is {word!r}, and must be one of {', '.join(map(repr, meanings))}")
