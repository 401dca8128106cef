"""The exceptions, the names of teams, and the other plain types, where NVSHMEM4Py has them."""

from .._impl.definitions import (
    NvshmemError,
    NvshmemInvalid,
    NvshmemStream,
    NvshmemStreamsType,
    Teams,
    Version,
)

__all__ = ["NvshmemError", "NvshmemInvalid", "NvshmemStream", "NvshmemStreamsType", "Teams", "Version"]
