"""The exceptions, the names of teams, and the other plain types."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

#: Whatever farheap takes for a stream: one of cuda.core, PyTorch or CuPy, or a handle.
NvshmemStreamsType = Any


class _Failure(Exception):
    def __init__(self, msg: str) -> None:
        super().__init__(msg)
        self.msg = msg


class NvshmemInvalid(_Failure):
    """A call was refused for its arguments, or because `init` has not been called."""


class NvshmemError(_Failure):
    """A call failed. If farheap raised an error, that is the `__cause__`."""


@dataclasses.dataclass(frozen=True)
class Version:
    """The releases whose interfaces are offered."""

    openshmem_spec_version: str = ""
    nvshmem4py_version: str = ""
    libnvshmem_version: str = ""


class NvshmemStream:
    """Gives a PyTorch stream the protocol by which cuda.core takes it."""

    def __init__(self, pt_stream: Any) -> None:
        self.pt_stream = pt_stream
        self.handle = int(pt_stream.cuda_stream)

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


class TeamNames(Mapping[str, int]):
    """The handles of this PE's teams, by attribute or by key. Splits add to them."""

    TEAM_INVALID = -1
    TEAM_WORLD = 0
    TEAM_SHARED = 1
    TEAM_NODE = 2
    TEAM_SAME_MYPE_NODE = 3

    def __init__(self) -> None:
        self._predefined = {name: team for name, team in vars(TeamNames).items() if name.startswith("TEAM_")}
        self._made: dict[str, int] = {}

    def __getitem__(self, name: str) -> int:
        return (self._predefined | self._made)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._predefined | self._made)

    def __len__(self) -> int:
        return len(self._predefined) + len(self._made)

    def __getattr__(self, name: str) -> int:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self:
            raise AttributeError(f"there is no team {name}; this PE has {', '.join(self)}")
        return self[name]

    def __repr__(self) -> str:
        return f"Teams({dict(self)})"


Teams = TeamNames()
