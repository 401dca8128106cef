"""A process's attachment to its daemon outside any job: for named regions, exports and messages."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NoReturn

from . import _core
from ._arguments import integer, nanoseconds
from ._array import ArrayLike
from ._endpoint_state import EndpointState
from ._enums import IS_ON_GPU, Memory, choose
from ._job import Job
from ._operation import Message, Operation, Receive
from ._region import Region

Arrays = ArrayLike | Sequence[ArrayLike]


def attach(name: str | None = None, *, socket: str | os.PathLike[str] | None = None) -> Endpoint:
    """Needs no launcher and no rank. Under `name`, other processes can `connect` to this one."""
    path = None if socket is None else os.fspath(socket)
    for option, text in (("name", name), ("socket", path)):
        if not isinstance(text, str | None):
            raise TypeError(f"{option} must be a string, and is of type {type(text).__name__}")
    return Endpoint(_core.attach(path, name))


def attach_ranks(job: Job) -> Endpoint:
    """Collective: an endpoint for each rank, which knows the others' by `peer_of`."""
    return Endpoint(_core.attach_ranks(job._job_state.core))


def _account(name: str | int | None) -> str:
    return "" if name is None else str(name)


def _listed(arrays: Arrays) -> Sequence[ArrayLike]:
    return arrays if isinstance(arrays, list | tuple) else [arrays]


class Endpoint:
    """Made by `attach`. It lives as long as any of its regions or operations, or until it is closed."""

    def __init__(self, core: _core.Endpoint) -> None:
        self._core = core
        self._endpoint_state = EndpointState(core)

    def __reduce__(self) -> NoReturn:
        self._endpoint_state.__reduce__()

    def __enter__(self) -> Endpoint:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Withdraws its exports and cancels what is under way. Arrays of its regions stay readable."""
        self._endpoint_state.detach()

    def create(
        self, name: str, nbytes: int, memory: Memory = "host", *, group: str | int | None = None
    ) -> Region:
        """A zeroed named region, which others see once it is published. Members of `group` may use it too."""
        on_gpu = choose("memory", memory, IS_ON_GPU)
        return Region(
            self._endpoint_state,
            self._core.make_region(False, name, integer("nbytes", nbytes), on_gpu, _account(group), 0),
        )

    def export_new(
        self, nbytes: int, memory: Memory = "host", *, name: str = "", group: str | int | None = None
    ) -> Region:
        """Offers zeroed memory and a counter to others, until the region is closed or this process ends."""
        on_gpu = choose("memory", memory, IS_ON_GPU)
        return Region(
            self._endpoint_state,
            self._core.make_region(True, name, integer("nbytes", nbytes), on_gpu, _account(group), 0),
        )

    def export(self, array: ArrayLike, *, name: str = "", group: str | int | None = None) -> Region:
        """The same for an array that `Job.register` would take, such as any CUDA tensor."""
        own = _core.describe_offered(array)
        self._endpoint_state.prepare([array], "the array", False)
        core = self._core.make_region(True, name, own.nbytes, False, _account(group), own.address)
        return Region(self._endpoint_state, core, own)

    def open(self, name: str, *, owner: str | int | None = None, timeout: float | None = 0) -> Region:
        """A named region or an export of any node. It waits `timeout` seconds for the name."""
        return Region(
            self._endpoint_state, self._core.open(name, _account(owner), nanoseconds("timeout", timeout))
        )

    def open_handle(self, handle: str) -> Region:
        return Region(self._endpoint_state, self._core.open_handle(handle))

    def remove(self, name: str) -> None:
        """Removes a named region. Whoever has it open gets `RemovedError`, and keeps their arrays."""
        self._core.remove(name)

    @property
    def peer(self) -> int:
        """What others send to. It is a plain number: pass it on in any way."""
        return self._core.own_peer()

    def connect(self, name: str, *, timeout: float | None = 0) -> int:
        """The peer of that name, for which it waits `timeout` seconds."""
        return self._core.connect(name, nanoseconds("timeout", timeout))

    def peer_of(self, rank: int) -> int:
        return self._core.peer_of(integer("rank", rank, 0, 2**31 - 1))

    def send(self, arrays: Arrays, to: int, tag: int = 0) -> Operation[None]:
        """Sends an array or bytes, or a list of them, as one message. Leave them alone until it has ended."""
        parts = self._endpoint_state.prepare(_listed(arrays), "a part of the message", False)
        spans = [(part.address, part.nbytes) for part in parts]
        return self._endpoint_state.track(
            self._core.send(integer("to", to), integer("tag", tag), spans), parts
        )

    def receive(
        self,
        arrays: Arrays | None = None,
        sender: int | None = None,
        tag: int | None = 0,
        *,
        mask: int = 2**64 - 1,
    ) -> Operation[Message]:
        """Fills the arrays in turn with the first message that matches. With none, it gives bytes.

        None stands for any sender and for any tag. Otherwise tags are compared where `mask` has a 1.
        Dropping the operation cancels it, and its message then goes to the next receive.
        """
        parts = (
            []
            if arrays is None
            else self._endpoint_state.prepare(_listed(arrays), "a part of the message", True)
        )
        wanted = (0, 0) if tag is None else (integer("tag", tag), integer("mask", mask))
        origin = 0 if sender is None else integer("sender", sender, 1)
        spans = [(part.address, part.nbytes) for part in parts]
        core = self._core.receive(origin, *wanted, spans, arrays is None, parts)
        return Receive(self._endpoint_state, core, fills_arrays=arrays is not None)
