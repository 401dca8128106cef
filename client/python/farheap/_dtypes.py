"""Element types: their names, their numbers in DLPack and in the C interface, and their words."""

from __future__ import annotations

import contextlib
import struct
import sys
from typing import Any, NamedTuple

from ._core import Operand

_OWN_CODES = 128
_BOOL, _LAST_COMPLEX, _LAST_REDUCIBLE, _OTHER_TYPE = 12, 15, 19, 64  # of `farheap_type`


class DType(NamedTuple):
    name: str
    code: int  # DLPack's, or from `_OWN_CODES` on one of our own
    bits: int
    number: int  # the `farheap_type`
    letter: str = ""  # the format in `struct`, if it can be a word

    @property
    def itemsize(self) -> int:
        return self.bits // 8

    @property
    def is_integer(self) -> bool:
        return self.number < 8

    @property
    def is_in_dlpack(self) -> bool:
        return self.code < _OWN_CODES

    @property
    def is_in_numpy(self) -> bool:
        return self.number <= _LAST_COMPLEX and self.name not in ("bfloat16", "complex32")

    @property
    def reductions(self) -> tuple[str, ...]:
        ordered, bitwise = ("sum", "product", "min", "max"), ("and", "or", "xor")
        if self.is_integer:
            return (*ordered, *bitwise, "average")
        if self.number == _BOOL:
            return (*ordered, *bitwise)
        if _BOOL < self.number <= _LAST_COMPLEX:
            return ("sum", "average")
        return (*ordered, "average") if self.number <= _LAST_REDUCIBLE else ()

    def pack(self, value: int | float) -> int:
        """The bits of `value` as a word of this type."""
        try:
            return int.from_bytes(struct.pack(self.letter, value), sys.byteorder)
        except (struct.error, OverflowError):
            raise ValueError(f"{value!r} is not a value of {self.name}") from None

    def unpack(self, word: bytes) -> int | float:
        value: int | float = struct.unpack_from(self.letter, word)[0]
        return value


#: The types of PyTorch that it only stores.
_OPAQUE_NAMES = (
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in range(1, 8)),
    *("bits1x8", "bits2x4", "bits4x2", "bits8", "bits16"),
)
_ALL = (
    DType("int8", 0, 8, 0, "b"),
    DType("uint8", 1, 8, 1, "B"),
    DType("int16", 0, 16, 2, "h"),
    DType("uint16", 1, 16, 3, "H"),
    DType("int32", 0, 32, 4, "i"),
    DType("uint32", 1, 32, 5, "I"),
    DType("int64", 0, 64, 6, "q"),
    DType("uint64", 1, 64, 7, "Q"),
    DType("float32", 2, 32, 8, "f"),
    DType("float64", 2, 64, 9, "d"),
    DType("float16", 2, 16, 10),
    DType("bfloat16", 4, 16, 11),
    DType("bool", 6, 8, 12),
    DType("complex32", 5, 32, 13),
    DType("complex64", 5, 64, 14),
    DType("complex128", 5, 128, 15),
    DType("float8_e4m3fn", 10, 8, 16),
    DType("float8_e4m3fnuz", 11, 8, 17),
    DType("float8_e5m2", 12, 8, 18),
    DType("float8_e5m2fnuz", 13, 8, 19),
    DType("float8_e8m0fnu", 14, 8, 20),
    DType("float4_e2m1fn_x2", _OWN_CODES, 8, 21),
    *(
        DType(name, _OWN_CODES + index, 16 if name == "bits16" else 8, _OTHER_TYPE + index)
        for index, name in enumerate(_OPAQUE_NAMES, 1)
    ),
)
_BY_NAME = {dtype.name: dtype for dtype in _ALL}
_BY_CODE = {(dtype.code, dtype.bits): dtype for dtype in _ALL}
_BUILT_IN = {int: "int64", float: "float64", complex: "complex128", bool: "bool"}


def parse(dtype: Any) -> DType:
    """Takes a name, a dtype or scalar type of NumPy, CuPy or PyTorch, or one of Python's numbers."""
    if isinstance(dtype, type):
        numpy = sys.modules.get("numpy")
        is_numpys = numpy is not None and issubclass(dtype, numpy.generic)
        name = str(numpy.dtype(dtype)) if numpy and is_numpys else _BUILT_IN.get(dtype)
    else:
        name = str(dtype).removeprefix("torch.")
    if name not in _BY_NAME and isinstance(dtype, str) and "numpy" in sys.modules:
        with contextlib.suppress(TypeError, ValueError, SyntaxError):
            name = str(sys.modules["numpy"].dtype(dtype))  # such as "f4" or "double"
    if name is not None and name.startswith(("qint", "quint")):
        raise TypeError(f"dtype is {dtype!r}, and a quantized tensor is more than its bytes; use integers")
    if name not in _BY_NAME:
        raise TypeError(f"dtype is {dtype!r}, and must be one of {', '.join(_BY_NAME)}")
    return _BY_NAME[name]


def find(code: int, bits: int) -> DType:
    return _BY_CODE.get((code, bits)) or DType(
        f"DLPack's type {code} of {bits} bits", code, bits, _OTHER_TYPE
    )


def of(operand: Operand) -> DType:
    return find(*operand._type)


def of_word(dtype: DType) -> DType:
    """`dtype`, if there are atomics on it."""
    if not dtype.letter or dtype.bits < 32:
        raise TypeError(f"the word holds {dtype.name}; atomics are on integers and floats of 32 or 64 bits")
    return dtype


def name_of(code: int, bits: int) -> str:
    return find(code, bits).name
