"""What the files of a release hold, and what they ask of a system."""

import json
import re
import struct
import sys

import pytest
from release_files import SOURCE, TOOLCHAIN, artefact, binaries, run

# What manylinux_2_28 promises of a system.
NEWEST_VERSIONS = {"GLIBC": (2, 28), "GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11), "GCC": (7, 0, 0)}
MACHINE_CODE = {"sm_80", "sm_90", "sm_100", "sm_120"}
PTX = {"sm_75", "sm_120"}


def test_auditwheel_agrees_with_the_wheels_tag():
    wheel = artefact("*-cp312-abi3-manylinux_2_28_x86_64.whl")
    report = json.loads(run(sys.executable, "-m", "auditwheel", "show", "--json", wheel))
    assert report["external_libs"] == {}
    assert report["overall_tag"] == "manylinux_2_28_x86_64"


def test_no_symbol_is_newer_than_the_oldest_system(prefix):
    needs = [
        (family, tuple(map(int, version.split("."))), file)
        for file in binaries(prefix)
        for family, version in re.findall(r"Name: ([A-Z]+)_([0-9.]+) ", run("readelf", "-VW", file))
        if family in NEWEST_VERSIONS
    ]
    assert {family for family, _, _ in needs} == set(NEWEST_VERSIONS)
    assert [need for need in needs if need[1] > NEWEST_VERSIONS[need[0]]] == []


def test_the_daemon_has_its_restartable_sequences_although_that_glibc_has_none(prefix):
    signature = bytes.fromhex("0fb93d 53300553")
    assert signature in (prefix / "bin/farheapd").read_bytes()


def test_nothing_names_the_build_machines_folders(prefix):
    for file in binaries(prefix):
        for folders in re.findall(r"\(R\w*PATH\).*\[(.*)\]", run("readelf", "--dynamic", file)):
            assert all(folder.startswith("$ORIGIN") for folder in folders.split(":")), file
    files = [file for file in prefix.rglob("*") if file.is_file()]
    assert [file for file in files if bytes(SOURCE) + b"/" in file.read_bytes()] == []


def test_the_driver_is_not_carried(prefix):
    assert [file for file in binaries(prefix) if re.match(r"lib(cuda|nvidia-.*)\.so", file.name)] == []


@pytest.mark.parametrize("name", ["lib/libfarheap.so.1", "bin/farheapd"])
def test_each_embedded_image_has_machine_code_and_ptx(prefix, name, tmp_path):
    content = (prefix / name).read_bytes()
    starts = [found.start() for found in re.finditer(re.escape(bytes.fromhex("50ed55ba01001000")), content)]
    assert starts
    for start in starts:
        (size,) = struct.unpack_from("<Q", content, start + 8)
        (tmp_path / "image.fatbin").write_bytes(content[start : start + 16 + size])
        assert targets_of(tmp_path / "image.fatbin") == (MACHINE_CODE, PTX)


@pytest.mark.parametrize("name", ["farheap-bench", "farheap-jacobi"])
def test_so_do_the_programs_with_kernels(tarball, name):
    assert targets_of(tarball / "bin" / name) == (MACHINE_CODE, PTX)


def targets_of(file):
    listings = (run(TOOLCHAIN / "bin/cuobjdump", option, file) for option in ("--list-elf", "--list-ptx"))
    return tuple(set(re.findall(r"sm_\d+", listing)) for listing in listings)


def exports_of(file):
    symbols = (line.split() for line in run("nm", "--dynamic", "--defined-only", file).splitlines())
    return {name for _, kind, name in symbols if kind != "A"}


def test_the_libraries_export_nothing_of_their_cpp_runtime(wheel):
    libraries = [*wheel.glob("lib/libfarheap*.so.1"), wheel / "_core.abi3.so"]
    assert len(libraries) == 5
    for library in libraries:
        assert {
            name for name in exports_of(library) if re.match(r"__cxa|__gxx|_Zn[wa]|_ZNSt6locale", name)
        } == set()


def test_preloading_brings_no_protobuf_or_abseil_under_their_own_names(prefix):
    loaded = re.findall(r"=> (/\S+)", run("ldd", prefix / "lib/libfarheap-nccl.so.1"))
    ours = [file for file in loaded if file.startswith(str(prefix))]
    assert {file.rpartition("/")[2] for file in ours} == {"libfarheap.so.1", "libprotobuf-lite-farheap.so"}
    assert {name for file in ours for name in exports_of(file) if re.search("google|absl", name)} == set()


def test_each_carried_package_has_its_licence_and_a_pinned_version(prefix):
    notices = prefix / "share/farheap/licenses"
    sources = dict(line.split(": ") for line in (notices / "SOURCES").read_text().splitlines())
    carried = {
        file.name.replace("-farheap", "")
        for file in binaries(prefix)
        if prefix / "lib/farheap" in file.parents
    }
    assert carried - {"libprotobuf-lite.so"} <= set(sources)

    lines = (SOURCE / "tools/release/toolchain.txt").read_text().splitlines()
    pins = {tuple(line.split("=")[:2]) for line in lines}
    packages = {tuple(source.split()[:2]) for source in sources.values()}
    assert packages - pins == set()
    for name, _ in packages:
        assert any(file.stat().st_size > 100 for file in (notices / name).rglob("*") if file.is_file()), name
