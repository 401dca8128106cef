"""The build's check that a folder includes only the layers beneath it."""

import subprocess
from pathlib import Path

CMAKE = Path(__file__).parents[2] / "cmake"

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(layered CXX)
set(FARHEAP_CUDA OFF)
include(GNUInstallDirs)
include(cmake/compilers.cmake)
include(cmake/layers.cmake)
add_library(library STATIC)
begin_layers(library FOLDERS common)
add_layer(library upper/lower)
add_layer(library upper)
check_layers()
"""


def test_an_include_of_a_higher_layer_fails_the_build(tmp_path):
    (tmp_path / "cmake").symlink_to(CMAKE)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "upper/lower").mkdir(parents=True)
    (tmp_path / "upper/high.cpp").write_text('#include "common/a/b.hpp"\n#include "upper/lower/low.hpp"\n')
    subprocess.run(["cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja"], check=True)

    def check(header):
        (tmp_path / "upper/lower/low.hpp").write_text(f'#include "{header}"\n')
        command = ["cmake", "--build", tmp_path / "build", "--target", "farheap_layers"]
        ended = subprocess.run(command, capture_output=True, text=True)
        return ended.returncode, " ".join(ended.stdout.split())

    assert check("upper/lower/other.hpp")[0] == 0
    for header in ["upper/high.hpp", "elsewhere/any.hpp"]:
        status, printed = check(header)
        assert status != 0
        assert f"upper/lower/low.hpp includes {header}" in printed
