"""Reads and edits the programs and shared libraries of an installation."""

import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

# The offsets of fields in the tables of symbol versions.
_NEEDED_AUX, _NEEDED_NEXT = 8, 12  # Elf64_Verneed
_AUX_HASH, _AUX_NAME, _AUX_NEXT = 0, 8, 12  # Elf64_Vernaux
_DEFINED_HASH, _DEFINED_AUX, _DEFINED_NEXT = 8, 12, 16  # Elf64_Verdef


def files_under(folder: Path) -> list[Path]:
    """Returns the ELF files, without links to them."""
    files = (file for file in sorted(folder.rglob("*")) if file.is_file() and not file.is_symlink())
    return [file for file in files if _is_elf(file)]


def _is_elf(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"


def patchelf(file: Path, *arguments: str) -> str:
    return subprocess.check_output(["patchelf", *arguments, file], text=True).strip()


def needed(file: Path) -> list[str]:
    return patchelf(file, "--print-needed").split()


def section(file: Path, name: str) -> range | None:
    """Returns the offsets in the file that the section takes, if there is such a section."""
    with file.open("rb") as stream:
        found = ELFFile(stream).get_section_by_name(name)
        return None if found is None else range(found["sh_offset"], found["sh_offset"] + found["sh_size"])


def rename_import(file: Path, old: str, new: str) -> None:
    """Makes the file ask for another symbol, whose name is no longer than the old one."""
    image = bytearray(file.read_bytes())
    names = _names(file)
    _overwrite(image, image.index(f"\0{old}\0".encode(), names.start, names.stop) + 1, old, new)
    file.write_bytes(image)


def rename_versions(file: Path, prefixes: dict[str, str]) -> None:
    """Replaces the start of each symbol version that the file needs or defines. No name may grow."""
    image = bytearray(file.read_bytes())
    names = _names(file)
    versions = [
        (hash_field, names.start + name, image[names.start + name : names.stop].partition(b"\0")[0].decode())
        for hash_field, name in _versions(file, image)
    ]
    for hash_field, offset, old in versions:
        for prefix in filter(old.startswith, prefixes):
            new = prefixes[prefix] + old.removeprefix(prefix)
            _overwrite(image, offset, old, new)
            struct.pack_into("<I", image, hash_field, ELFHashTable.elf_hash(new))
    file.write_bytes(image)


def _names(file: Path) -> range:
    names = section(file, ".dynstr")
    if names is None:
        raise ValueError(f"{file} is not linked dynamically")
    return names


def _overwrite(image: bytearray, offset: int, old: str, new: str) -> None:
    if len(new) > len(old):
        raise ValueError(f"{new} does not fit in the place of {old}")
    image[offset : offset + len(old)] = new.encode().ljust(len(old), b"\0")


def _versions(file: Path, image: bytearray) -> Iterator[tuple[int, int]]:
    """Yields, for each version, the offset of its hash in the file and that of its name among the names."""

    def word(offset: int) -> int:
        return int.from_bytes(image[offset : offset + 4], "little")

    def chain(entry: int, next_field: int) -> Iterator[int]:
        yield entry
        while step := word(entry + next_field):
            entry += step
            yield entry

    if needs := section(file, ".gnu.version_r"):
        for library in chain(needs.start, _NEEDED_NEXT):
            for version in chain(library + word(library + _NEEDED_AUX), _AUX_NEXT):
                yield version + _AUX_HASH, word(version + _AUX_NAME)
    if definitions := section(file, ".gnu.version_d"):
        for version in chain(definitions.start, _DEFINED_NEXT):
            yield version + _DEFINED_HASH, word(version + word(version + _DEFINED_AUX))
