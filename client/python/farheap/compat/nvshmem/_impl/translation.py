"""Turns farheap's exceptions into NVSHMEM4Py's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import farheap

from .definitions import NvshmemError, NvshmemInvalid

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def translated(
    call: Callable[_Arguments, _Result], refusal: Callable[[str], Exception] = NvshmemInvalid
) -> Callable[_Arguments, _Result]:
    """Within `call`, a bad argument is a `TypeError` or a `ValueError`, as it is in farheap."""

    @functools.wraps(call)
    def outer(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        try:
            return call(*arguments, **options)
        except (TypeError, ValueError) as error:
            raise refusal(f"{call.__name__}: {error}") from error
        except farheap.Error as error:
            raise NvshmemError(f"{call.__name__}: {error}") from error

    return outer


def translated_to_error(call: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """For the calls on teams, whose bad arguments are an `NvshmemError` in NVSHMEM4Py."""
    return translated(call, NvshmemError)
