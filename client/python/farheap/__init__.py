"""Arrays and tensors that other processes can read and write, on this machine or across a cluster.

The processes form a job, and each is a rank. Here every rank writes into the next rank's array:

    with farheap.join() as job:
        inbox = job.array(1024, "float32")
        job.put(inbox, numpy.ones(1024, "float32"), (job.rank + 1) % job.size)
        job.barrier()

Start with `join` and `Job`. `farheap.torch` offers the same operations as PyTorch operators. `attach` needs
no job: it gives you memory that outlives processes, and messages between processes that come and go.
"""

from . import _core
from ._array import Array, Counter
from ._endpoint import Endpoint, attach, attach_ranks
from ._errors import (
    CancelledError,
    DisagreementError,
    Error,
    ExhaustedError,
    ForbiddenError,
    IncompatibleError,
    InvalidArgumentError,
    JobFailedError,
    NameTakenError,
    NotFoundError,
    PeerLostError,
    RemovedError,
    StaleError,
    TimedOutError,
    UnavailableError,
)
from ._installation import cmake_dir, include_dir, library_dir, link_flags
from ._job import Job
from ._joining import join, unique_id
from ._operation import Message, Operation
from ._region import Region
from ._registration import Registration, Remote
from ._request import Request
from ._team import Team

__docformat__ = "google"
__version__ = _core.version()

__all__ = [
    "Array",
    "CancelledError",
    "Counter",
    "DisagreementError",
    "Endpoint",
    "Error",
    "ExhaustedError",
    "ForbiddenError",
    "IncompatibleError",
    "InvalidArgumentError",
    "Job",
    "JobFailedError",
    "Message",
    "NameTakenError",
    "NotFoundError",
    "Operation",
    "PeerLostError",
    "Region",
    "Registration",
    "Remote",
    "RemovedError",
    "Request",
    "StaleError",
    "Team",
    "TimedOutError",
    "UnavailableError",
    "attach",
    "attach_ranks",
    "cmake_dir",
    "include_dir",
    "join",
    "library_dir",
    "link_flags",
    "unique_id",
]
