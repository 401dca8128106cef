"""Joining the job and leaving it."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

import farheap

from .._impl.runtime import Runtime
from .._impl.translation import translated
from .nvshmem_types import Teams, Version

__all__ = ["UniqueID", "finalize", "get_name", "get_unique_id", "get_version", "init"]

NVSHMEM4PY_VERSION = "0.4.1"

_ID = np.dtype([("version", np.int32), ("internal", np.int8, (124,))])


class UniqueID:
    """What ranks meet by. Pickle it, or send the 128 bytes of `_data`, as NVSHMEM4Py's programs do."""

    def __init__(self) -> None:
        self._data: npt.NDArray[Any] = np.zeros(1, _ID)

    @staticmethod
    def from_data(data: npt.NDArray[Any]) -> UniqueID:
        """The id whose bytes are in `data`, which is not copied."""
        if not isinstance(data, np.ndarray) or data.nbytes != _ID.itemsize:
            raise ValueError(f"a unique id is a NumPy array of {_ID.itemsize} bytes, like another's _data")
        unique_id = UniqueID()
        unique_id._data = data.reshape(-1).view(_ID)
        return unique_id

    @property
    def ptr(self) -> int:
        return self._data.ctypes.data

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UniqueID) and self._text() == other._text()

    def _text(self) -> bytes:
        return self._data["internal"].tobytes().partition(b"\0")[0]


@translated
def get_unique_id(empty: bool = False) -> UniqueID:
    """A new id, or with `empty` the room to receive one."""
    unique_id = UniqueID()
    if not empty:
        text = np.frombuffer(farheap.unique_id().encode(), np.int8)
        unique_id._data["internal"][0, : len(text)] = text
    return unique_id


def _join_by_id(uid: UniqueID | None, rank: int | None, nranks: int | None) -> farheap.Job:
    if not isinstance(uid, UniqueID) or rank is None or nranks is None:
        raise TypeError("the method 'uid' needs a uid from get_unique_id, a rank and nranks")
    if not uid._text():
        raise ValueError("the uid is empty; send every rank the one that get_unique_id() gave one of them")
    return farheap.join(unique_id=uid._text(), rank=rank, size=nranks)


def _join_by_mpi(communicator: Any) -> farheap.Job:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second if it finds no MPI
        raise ValueError(f"mpi4py cannot be loaded ({error}); install it, or use the method 'uid'") from error
    if communicator is None:
        return farheap.join(MPI.COMM_WORLD)
    if not isinstance(communicator, MPI.Intracomm) or communicator == MPI.COMM_NULL:
        raise TypeError(f"mpi_comm is {communicator!r}; pass an mpi4py communicator that this process is in")
    return farheap.join(communicator)


@translated
def init(
    device: Any = None,
    uid: UniqueID | None = None,
    rank: int | None = None,
    nranks: int | None = None,
    mpi_comm: Any = None,
    initializer_method: str = "",
) -> None:
    """Collective. A further call joins nothing, and needs a `finalize` of its own.

    Args:
        device: a `cuda.core.Device`. With none, the heap is on the GPU that is current at the first
            allocation, or in host memory if the process has no GPU.
        initializer_method: "uid", with `uid`, `rank` and `nranks`; or "mpi" or "emulated_mpi", which are
            the same here, with `mpi_comm` or else COMM_WORLD.
    """
    ordinal = getattr(device, "device_id", None)
    if device is not None and not isinstance(ordinal, int):
        raise TypeError(f"device is {device!r}; pass a cuda.core.Device, or None for the current one")
    if initializer_method not in ("mpi", "emulated_mpi", "uid"):
        raise ValueError(
            f"initializer_method is {initializer_method!r}, and must be 'mpi', 'emulated_mpi' or 'uid'"
        )
    if initializer_method == "uid" and mpi_comm is not None:
        raise ValueError("the method 'uid' takes no mpi_comm; leave it out, or use the method 'mpi'")

    state = Runtime.running or Runtime(
        _join_by_id(uid, rank, nranks) if initializer_method == "uid" else _join_by_mpi(mpi_comm)
    )
    try:
        if ordinal is not None:
            state.bind(ordinal)
    except (farheap.Error, ValueError) as error:
        if state.inits == 0:  # or the other ranks would wait for this one
            state.job.abandon(f"it cannot use GPU {ordinal}: {error}")
        raise
    if state.inits == 0:
        state.start_shared_team()
    state.inits += 1
    Runtime.running = state


@translated
def finalize() -> None:
    """Collective. Arrays need not be freed first, and stay readable."""
    state = Runtime.running
    if state is None:
        return
    state.inits -= 1
    if state.inits > 0:
        return
    Runtime.running = None
    Teams._made.clear()
    with state.job:
        state.job.barrier()


def get_name() -> str:
    return "farheap"


def get_version() -> Version:
    """The releases whose interfaces are offered. farheap's own is `farheap.__version__`."""
    return Version("1.3", NVSHMEM4PY_VERSION, "3.4.5")
