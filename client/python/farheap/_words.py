"""Describes atomics, signals and waits on words to the library."""

from __future__ import annotations

from typing import Any

from . import _core, _dtypes
from ._array import ArrayLike
from ._enums import ATOMIC_COMPARE_SWAP, ATOMIC_READ, ATOMICS, BITWISE, COMPARISONS, choose

#: The fields of a `farheap_update` or a `farheap_watch`, in the order in which `_core` takes them.
Fields = tuple[int, int, int, int, int]


class Word:
    """One element of a symmetric array, of 32 or 64 bits."""

    def __init__(self, array: ArrayLike) -> None:
        self.operand = _core.describe_dense(array, "the word", True)
        self.dtype = _dtypes.of_word(_dtypes.of(self.operand))
        if self.operand.nbytes != self.dtype.itemsize:
            raise ValueError(f"the word has shape {self.operand.shape}; slice out one element, like a[3:4]")

    def _fields(self, op: int, value: Any = 0, expected: Any = 0) -> Fields:
        return (
            op,
            self.dtype.number,
            self.operand.address,
            self.dtype.pack(value),
            self.dtype.pack(expected),
        )

    def update(self, op: object, value: int | float) -> Fields:
        number = choose("op", op, ATOMICS)
        if op in BITWISE and not self.dtype.is_integer:
            raise TypeError(f"there is no {op!r} of {self.dtype.name}; use a word of integers")
        return self._fields(number, value)

    def read(self) -> Fields:
        return self._fields(ATOMIC_READ)

    def compare_swap(self, expected: int | float, value: int | float) -> Fields:
        return self._fields(ATOMIC_COMPARE_SWAP, value, expected)


def watch(words: _core.Operand, compare: object, value: int) -> Fields:
    dtype = _dtypes.of(words)
    if not dtype.is_integer:
        raise TypeError(f"the words hold {dtype.name}; waits are on integers, or on a Counter")
    comparison = choose("compare", compare, COMPARISONS)
    return dtype.number, comparison, words.address, words.nbytes // dtype.itemsize, dtype.pack(value)
