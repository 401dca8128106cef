"""Gives teams and counters numbers, because a PyTorch operator cannot take a Python object."""

from __future__ import annotations

import itertools
import weakref
from typing import Any

_next = itertools.count()
_owners: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def issue(owner: object) -> int:
    key = next(_next)
    _owners[key] = owner
    return key


def owner_of(key: int) -> Any:
    try:
        return _owners[key]
    except KeyError:
        raise ReferenceError(
            "the operator's job, team or counter is gone; keep it until the backward pass"
        ) from None
