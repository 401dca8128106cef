"""Frees a release from needing a libstdc++ newer than that of GCC 8.

farheap's own libraries and commands have what they use of libstdc++ linked in. This deals with the libraries
from conda-forge, which need a shared one.
"""

from pathlib import Path

from tools.release import elf
from tools.release.installation import Installation

PUBLIC, PRIVATE = "libstdc++.so.6", "libstdc++-farheap.so.6"
PRIVATE_VERSIONS = {"GLIBCXX_": "FARHCXX_", "CXXABI_": "FARABI_"}


def settle(installation: Installation) -> None:
    """Gives the daemon a private libstdc++, and fits the Protobuf of clients to the system's."""
    for file in [installation.prefix / "bin/farheapd", *elf.files_under(installation.carried)]:
        if file.name.startswith("libprotobuf-lite"):
            _fit_to_gcc_8(file)
        elif PUBLIC in elf.needed(file):
            elf.rename_versions(file, PRIVATE_VERSIONS)
            elf.patchelf(file, "--replace-needed", PUBLIC, PRIVATE)

    # With other names for the file and its versions, it cannot stand in for the system's, nor that for it.
    runtime = installation.carried / PRIVATE
    installation.carry(installation.toolchain / "lib" / PUBLIC, runtime)
    elf.rename_versions(runtime, PRIVATE_VERSIONS)
    elf.patchelf(runtime, "--set-soname", PRIVATE)


def _fit_to_gcc_8(protobuf: Path) -> None:
    """It needs one function of GCC 11, which throws `bad_array_new_length`. So does an older function."""
    elf.rename_import(protobuf, "_ZSt28__throw_bad_array_new_lengthv", "__cxa_throw_bad_array_new_length")
    elf.rename_versions(protobuf, {"GLIBCXX_3.4.29": "CXXABI_1.3.8"})
