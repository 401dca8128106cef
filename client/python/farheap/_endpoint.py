"""Endpoints, which give a process named regions, exports and messages without a job."""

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
    """Connects this process to its node's daemon, and returns the new endpoint.

    It needs no launcher and no other process.

    Args:
        name: The name under which other processes of this user can `Endpoint.connect` to this endpoint.
        socket: The daemon's socket. Without it, farheap finds or starts a daemon as `join` does.
    """
    path = None if socket is None else os.fspath(socket)
    for option, text in (("name", name), ("socket", path)):
        if not isinstance(text, str | None):
            raise TypeError(f"{option} must be a string, and is of type {type(text).__name__}")
    return Endpoint(_core.attach(path, name))


def attach_ranks(job: Job) -> Endpoint:
    """Returns an endpoint on each rank of `job`. Every rank must make this call.

    `Endpoint.peer_of` then gives the peer of any rank. The endpoint may outlive the job.
    """
    return Endpoint(_core.attach_ranks(job._job_state.core))


def _account(name: str | int | None) -> str:
    return "" if name is None else str(name)


def _listed(arrays: Arrays) -> Sequence[ArrayLike]:
    return arrays if isinstance(arrays, list | tuple) else [arrays]


class Endpoint:
    """A process's connection to its daemon, for named regions, exports and messages.

    `attach` and `attach_ranks` make one. It stays attached until it is closed, or until it and all its
    regions and operations are gone. A `with` block closes it at the end.
    """

    def __init__(self, core: _core.Endpoint) -> None:
        """@private Programs get endpoints from `attach`."""
        self._core = core
        self._endpoint_state = EndpointState(core)

    def __reduce__(self) -> NoReturn:
        self._endpoint_state.__reduce__()

    def __enter__(self) -> Endpoint:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Withdraws the endpoint's exports and cancels its unfinished operations.

        Arrays of its regions stay readable. Closing it again does nothing.
        """
        self._endpoint_state.detach()

    def create(
        self, name: str, nbytes: int, memory: Memory = "host", *, group: str | int | None = None
    ) -> Region:
        """Creates a named region of `nbytes` zeroed bytes on this node, and maps it into this process.

        The name is reserved at once, and `NameTakenError` is raised if it is in use. Other processes can open
        the region only after `Region.publish`. Members of the Unix group `group` may read and write it too.
        """
        on_gpu = choose("memory", memory, IS_ON_GPU)
        return Region(
            self._endpoint_state,
            self._core.make_region(False, name, integer("nbytes", nbytes), on_gpu, _account(group), 0),
        )

    def export_new(
        self, nbytes: int, memory: Memory = "host", *, name: str = "", group: str | int | None = None
    ) -> Region:
        """Allocates `nbytes` zeroed bytes and a counter that other processes can reach.

        They open the export by its `name`, if it has one, or by its `Region.handle`. It lasts until the
        region is closed or this process ends. Members of the Unix group `group` may read and write it too.
        """
        on_gpu = choose("memory", memory, IS_ON_GPU)
        return Region(
            self._endpoint_state,
            self._core.make_region(True, name, integer("nbytes", nbytes), on_gpu, _account(group), 0),
        )

    def export(self, array: ArrayLike, *, name: str = "", group: str | int | None = None) -> Region:
        """Like `export_new`, but exports the memory of a contiguous `array` that the program already has.

        The array must be one that `Job.register` accepts, such as any CUDA tensor. The region keeps it alive.
        """
        own = _core.describe_offered(array)
        self._endpoint_state.prepare([array], "the array", False)
        core = self._core.make_region(True, name, own.nbytes, False, _account(group), own.address)
        return Region(self._endpoint_state, core, own)

    def open(self, name: str, *, owner: str | int | None = None, timeout: float | None = 0) -> Region:
        """Opens the named region or export called `name`, on whichever node it is.

        It waits up to `timeout` seconds for the name to be published, or without limit if `timeout` is None.
        By default it does not wait, and raises `NotFoundError` if there is no such name. To open a region
        that another user shares with you, pass that user's name or uid as `owner`.
        """
        return Region(
            self._endpoint_state, self._core.open(name, _account(owner), nanoseconds("timeout", timeout))
        )

    def open_handle(self, handle: str) -> Region:
        """Opens the region whose `Region.handle` this is. Raises `StaleError` if the region is gone."""
        return Region(self._endpoint_state, self._core.open_handle(handle))

    def remove(self, name: str) -> None:
        """Removes a named region and frees its name.

        Processes that have it open get `RemovedError` from later calls on it. Their arrays of it stay valid.
        """
        self._core.remove(name)

    @property
    def peer(self) -> int:
        """The number that identifies this endpoint to senders. You can pass it to them in any way."""
        return self._core.own_peer()

    def connect(self, name: str, *, timeout: float | None = 0) -> int:
        """Connects to the endpoint that attached under `name`, and returns its peer.

        It waits up to `timeout` seconds for that endpoint to attach, or without limit if `timeout` is None.
        """
        return self._core.connect(name, nanoseconds("timeout", timeout))

    def peer_of(self, rank: int) -> int:
        """Returns the peer of the job's `rank`. The endpoint must come from `attach_ranks`."""
        return self._core.peer_of(integer("rank", rank, 0, 2**31 - 1))

    def send(self, arrays: Arrays, to: int, tag: int = 0) -> Operation[None]:
        """Starts to send an array or bytes, or a list of them, as one message to the peer `to`.

        Do not change the arrays until the operation has ended. If it succeeds and the peer stays alive, the
        peer can receive the message exactly once. Messages from one sender are matched in the order they were
        sent.
        """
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
        """Starts to receive the first message that matches `sender` and `tag`.

        Dropping the operation cancels it, and its message then goes to the next receive.

        Args:
            arrays: An array, or a list of arrays, which the message's bytes fill in order. If the message
                does not fit, the receive fails and the message stays queued. Without arrays, the bytes are
                returned in `Message.parts`.
            sender: The peer to receive from, or None for any.
            tag: The tag to match, or None for any.
            mask: The bits of the tag that are compared.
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
