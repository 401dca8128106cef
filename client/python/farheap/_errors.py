"""The exceptions of the library, one for each status of its C interface."""

from __future__ import annotations


class Error(Exception):
    """The base class of farheap's exceptions. The message says what failed, with which values, and what to
    do.

    Attributes:
        rank: The rank that raised it, or None if the process had no rank.
        cause: The message.
    """

    def __init__(self, cause: str, *, rank: int | None = None) -> None:
        super().__init__(cause)
        self.rank = rank
        self.cause = cause


class InvalidArgumentError(Error, ValueError):
    """The library refused the call, which had no effect."""


class UnavailableError(Error):
    """A daemon, a driver or a GPU cannot be reached."""


class ExhaustedError(Error):
    """Memory or another resource has run out. The job continues."""


class DisagreementError(Error):
    """Ranks made different collective calls, or another rank's arguments were refused.

    The message lists every rank's values. The job continues.
    """


class TimedOutError(Error, TimeoutError):
    """A join, or a wait with a timeout, ran out of time. The call can be repeated."""


class JobFailedError(Error):
    """The job is over on every rank. Its arrays stay readable, and the process can join another job.

    Attributes:
        failed_rank: The rank that died, abandoned the job, made a mistake or did not arrive. It is None if no
            rank is known to be at fault, as when a node or a daemon was lost.
    """

    failed_rank: int | None = None


class IncompatibleError(Error):
    """Two parts of farheap are from releases that cannot work together."""


class NotFoundError(Error, LookupError):
    """Nothing is published under that name."""


class NameTakenError(Error):
    """Another region or endpoint has that name."""


class ForbiddenError(Error):
    """You asked for another user's region, and it is not shared with you or does not exist."""


class StaleError(Error):
    """The handle refers to a region that has ceased to exist."""


class RemovedError(Error):
    """The region was removed, expired, or was closed by its exporter while this process had it open."""


class PeerLostError(Error):
    """The process or the node at the other end is gone. Operations with other peers continue."""


class CancelledError(Error):
    """The operation was cancelled, or its endpoint was closed."""


_BY_STATUS: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: UnavailableError,
    3: ExhaustedError,
    4: DisagreementError,
    5: TimedOutError,
    6: JobFailedError,
    7: IncompatibleError,
    10: NotFoundError,
    11: NameTakenError,
    12: ForbiddenError,
    13: StaleError,
    14: RemovedError,
    15: PeerLostError,
    16: CancelledError,
}


def describe_exception(error: BaseException) -> bytes:
    """Returns the exception's type and message on one line, as a reason to send to other ranks."""
    try:
        message = " ".join(str(error).split())
    except Exception:
        message = ""
    return f"{type(error).__name__}{': ' if message else ''}{message}".encode(errors="backslashreplace")


def for_status(status: int, cause: str, rank: int) -> Error:
    """Returns the exception for a `farheap_status`. A negative `rank` means that there is none."""
    return _BY_STATUS.get(status, Error)(cause, rank=rank if rank >= 0 else None)
