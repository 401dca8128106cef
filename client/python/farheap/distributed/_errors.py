"""Raises farheap's failures as the exception that programs expect of a backend."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from torch.distributed import DistBackendError

from .._errors import Error, InvalidArgumentError

_Result = TypeVar("_Result")


def translating(call: Callable[[], _Result]) -> _Result:
    """Returns `call()`. The original exception stays as the `__cause__`."""
    try:
        return call()
    except InvalidArgumentError:
        raise
    except Error as error:
        raise DistBackendError(f"farheap: {error}") from error
