#!/usr/bin/env python3
"""Follows docs/tutorial.md in a new home directory, and compares what each step prints with the page.

    follow_tutorial.py --build FOLDER [--nvcc PATH]       installs that build, as the page does
    follow_tutorial.py --installed PREFIX [--nvcc PATH]   uses an installation, such as an unpacked bundle

Without nvcc the kernel is not compiled. It is run only if FARHEAP_TESTS_NEED_GPU is set.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs/tutorial.md"


def script_of(page, left_out):
    """The page as a shell script, without the commands that contain any of `left_out` and their output."""
    lines, ran = ["set -euo pipefail"], False
    for language, body in re.findall(r"^```(\w+)\n(.*?)^```$", page, re.M | re.S):
        if language in ("cpp", "cuda"):
            name = body.partition("\n")[0].removeprefix("// ")
            lines.append(f"printf %s {shlex.quote(body)} >{shlex.quote(name)}")
        elif language == "sh":
            ran = not any(word in body for word in left_out)
            if ran:
                lines.append(f"{{\n{body}}} >~/printed")
        elif ran:
            lines.append(f"diff <(printf %s {shlex.quote(body)} | sort) <(sort ~/printed)")
            lines.append("echo compared")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser()
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--build", type=Path)
    source.add_argument("--installed", type=Path)
    parser.add_argument("--nvcc", type=Path)
    arguments = parser.parse_args()
    has_gpu = "FARHEAP_TESTS_NEED_GPU" in os.environ

    left_out, path = ["tools/dev build"], os.environ["PATH"]  # the suite itself runs on that build
    if arguments.nvcc:
        path = f"{arguments.nvcc.parent}:{path}"
    else:
        left_out.append("nvcc")
    if not has_gpu:
        left_out.append("./gpu-ring")
    with tempfile.TemporaryDirectory() as home:
        if arguments.build:
            Path(home, "build").symlink_to(arguments.build.resolve())
        else:
            Path(home, ".local").symlink_to(arguments.installed.resolve())
            left_out.append("cmake --install")
        page = PAGE.read_text()
        ended = subprocess.run(
            ["bash", "-c", script_of(page, left_out)],
            cwd=home,
            env=os.environ | {"HOME": home, "PATH": path},
            stdout=subprocess.PIPE,
            text=True,
            timeout=300,
        )
    expected = page.count("```text") - (0 if has_gpu else 1)
    if ended.returncode != 0 or ended.stdout != "compared\n" * expected:
        sys.exit(f"{ended.stdout}the tutorial does not do what it says")


if __name__ == "__main__":
    main()
