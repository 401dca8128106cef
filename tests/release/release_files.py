"""Finds the files of a release, and runs programs on them."""

import subprocess
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
TOOLCHAIN = SOURCE / "build-release/toolchain"


def artefact(pattern):
    (file,) = (SOURCE / "dist/release").glob(pattern)
    return file


def run(*command):
    """Returns what the command prints. It must succeed."""
    ended = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=240)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def binaries(prefix):
    files = [file for file in prefix.rglob("*") if file.is_file() and not file.is_symlink()]
    found = [file for file in files if file.read_bytes().startswith(b"\x7fELF")]
    assert prefix / "bin/farheapd" in found
    return found


def checksum_in(output):
    """Jacobi's result, which does not depend on how many ranks had a part in it."""
    (line,) = [line for line in output.splitlines() if line.startswith("checksum ")]
    return line
