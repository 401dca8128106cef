"""The headers, libraries and programs that come inside the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

# Not resolved: in a build tree this file is a link to its source, which has no lib/ beside it.
_PACKAGE = Path(__file__).absolute().parent


def include_dir() -> str:
    """Returns the folder to pass to a compiler's `-I` for `farheap/farheap.h` and `farheap/device.cuh`."""
    return str(_PACKAGE / "include")


def library_dir() -> str:
    """Returns the folder that holds libfarheap. Its subfolder `pkgconfig` holds the pkg-config files."""
    return str(_PACKAGE / "lib")


def cmake_dir() -> str:
    """Returns the value of `farheap_DIR` with which `find_package(farheap)` finds this installation."""
    return str(_PACKAGE / "lib" / "cmake" / "farheap")


def link_flags() -> list[str]:
    """Returns the flags that link with this package's libfarheap and find it again at run time.

    They suit `extra_ldflags` of `torch.utils.cpp_extension.load`, `extra_link_args` of setuptools, and the
    command lines of `cc` and `nvcc`.
    """
    return [f"-L{library_dir()}", "-lfarheap", "-Xlinker", f"-rpath={library_dir()}"]


def run_command() -> NoReturn:
    """The console script ``farheap``."""
    _exec("farheap")


def run_daemon() -> NoReturn:
    """The console script ``farheapd``."""
    _exec("farheapd")


def _exec(name: str) -> NoReturn:
    program = _PACKAGE / "bin" / name
    # Python ignores these, and the program and every rank that it starts would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(program, [str(program), *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"{name}: cannot run {program}: {error.strerror}; install the package again")
