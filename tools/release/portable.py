"""Makes an installation that cmake/carry-libraries has completed run on any system with glibc 2.28.

python -m tools.release.portable PREFIX TOOLCHAIN
"""

import re
import subprocess
import sys
from pathlib import Path

from tools.release import cxx_runtime, elf
from tools.release.installation import Installation

# A file of each package that is compiled in, besides libstdc++ and those in cmake/self_contained.cmake.
COMPILED_IN = [
    "include/toml++/toml.h",
    "targets/*/include/cuda/std/version",
    "targets/*/lib/libcudart_static.a",
]
NVIDIA_DRIVER = {"libcuda.so.1", "libnvidia-ml.so.1"}
# Where the carried libraries look for their settings and plug-ins. Only root can put any there.
NEUTRAL_PREFIX = b"/opt/farheap"


def carry_rdma_drivers(installation: Installation) -> None:
    """UCX and libfabric need a newer libibverbs than most systems have. It works only with its own drivers.

    libibverbs would find those through files of settings. Each driver registers itself when it is loaded,
    so libibverbs is made to need them all.
    """
    folder = installation.carried / "rdma"
    for driver in sorted(installation.toolchain.glob("lib/libibverbs/*.so")):
        name = elf.patchelf(driver, "--print-soname") or driver.name
        if not (folder / name).exists():
            installation.carry(driver.resolve().with_name(name), folder / name)
            elf.patchelf(folder / name, "--force-rpath", "--set-rpath", "$ORIGIN")
        elf.patchelf(folder / "libibverbs.so.1", "--add-needed", name)


def unlink_nvidia_driver(file: Path) -> None:
    """A wheel may need no library that a system can lack. The daemon loads the driver before it loads UCX."""
    for name in NVIDIA_DRIVER.intersection(elf.needed(file)):
        elf.patchelf(file, "--remove-needed", name)


def search_only_inside(file: Path) -> None:
    folders = elf.patchelf(file, "--print-rpath").split(":")
    inside = [folder for folder in folders if folder.startswith("$ORIGIN")]
    if not inside:
        elf.patchelf(file, "--remove-rpath")
    elif inside != folders:
        elf.patchelf(file, "--force-rpath", "--set-rpath", ":".join(inside))


def forget_toolchain(file: Path, toolchain: Path) -> None:
    """Conda has put the toolchain's path into strings. On another machine any user might own that path."""
    old = bytes(toolchain)

    def shorten(string: re.Match[bytes]) -> bytes:
        return string[0].replace(old, NEUTRAL_PREFIX).ljust(len(string[0]), b"\0")

    file.write_bytes(re.sub(re.escape(old) + rb"[^\0]*", shorten, file.read_bytes()))


def main(prefix: str, toolchain: str) -> None:
    installation = Installation(Path(prefix), Path(toolchain))
    carry_rdma_drivers(installation)
    cxx_runtime.settle(installation)
    installation.credit(*(next(installation.toolchain.glob(pattern)) for pattern in COMPILED_IN))
    strip = installation.toolchain / "bin/x86_64-conda-linux-gnu-strip"
    for file in installation.binaries():
        if elf.section(file, ".debug_info"):
            subprocess.check_call([strip, "--strip-unneeded", file])
        unlink_nvidia_driver(file)
        search_only_inside(file)
        forget_toolchain(file, installation.toolchain)


if __name__ == "__main__":
    main(*sys.argv[1:])
