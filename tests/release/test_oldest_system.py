"""The release on a system that has only glibc 2.28, the C++ runtime of GCC 8, and loopback."""

import re
import shutil

import pytest
from release_files import SOURCE, TOOLCHAIN, binaries, checksum_in, run

OLDEST = SOURCE / "build-release/oldest"
JACOBI = ["farheap-jacobi", "--size", "64", "--iters", "50"]
TRANSPORTS = ["ucx", "libfabric"]


class OldestSystem:
    def __init__(self, libraries, outside):
        self.libraries = libraries
        self.outside = outside

    def run(self, *command, **variables):
        isolation = ["--unshare-net", "--unshare-pid", "--die-with-parent", "--clearenv"]
        mounts = ["--proc", "/proc", "--dev", "/dev", "--ro-bind", "/sys", "/sys", "--tmpfs", "/tmp"]
        mounts += ["--ro-bind", self.libraries, "/lib64", "--bind", self.outside, self.outside]
        mounts += ["--ro-bind", TOOLCHAIN, TOOLCHAIN] if str(command[0]).endswith("python") else []
        settings = [word for pair in variables.items() for word in ("--setenv", *pair)]
        return run("bwrap", *isolation, *mounts, *settings, *command)

    def python(self, environment, script, *arguments, **variables):
        """The interpreter's own folder has a new C++ runtime, which the system's must come before."""
        preload = "/lib64/libgcc_s.so.1 /lib64/libstdc++.so.6"
        return self.run(environment / "bin/python", "-c", script, *arguments, LD_PRELOAD=preload, **variables)

    def install_driver(self):
        for name in ("libcuda.so", "libnvidia-ml.so"):
            shutil.copy(next(OLDEST.glob(f"*/targets/*/lib/stubs/{name}")), self.libraries / f"{name}.1")


@pytest.fixture
def system(outside, tmp_path):
    libraries = tmp_path / "lib64"
    shutil.copytree(next(TOOLCHAIN.glob("*/sysroot/lib64")), libraries, symlinks=True)
    for name in ("libgcc_s.so.1", "libstdc++.so.6"):
        (libraries / name).unlink(missing_ok=True)
        shutil.copy(next(OLDEST.glob(f"*/lib/{name}")), libraries)
    return OldestSystem(libraries, outside)


def test_it_is_glibc_2_28(system):
    assert "version 2.28" in system.run("/lib64/libc.so.6")


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("form", ["tarball", "package"])
def test_jacobi_runs_over_two_nodes(system, request, form, transport):
    programs = request.getfixturevalue(form) / "bin"
    launch = [programs / "farheap", "run"]
    four = system.run(*launch, "-n4", "--nodes=2", "--transport", transport, "--", *JACOBI, PATH=programs)
    assert "direct path to rank 0, proxied path to rank 2" in four
    assert checksum_in(four) == checksum_in(system.run(*launch, "-n1", "--", *JACOBI, PATH=programs))


# Prints the files that the daemons have loaded, once data has crossed between them.
RANK = """
import array, farheap, pathlib
with farheap.join() as job:
    values = array.array("q", [job.rank + 1] * 100_000)
    job.all_reduce(values)
    assert set(values) == {3}
    if job.rank == 0:
        for process in pathlib.Path("/proc").glob("[0-9]*"):
            if (process / "comm").read_text() == "farheapd\\n":
                print((process / "maps").read_text())
    job.barrier()
"""


def libraries_of_daemons(system, environment, transport):
    launch = "import sys, farheap._installation as it; sys.argv[0] = 'farheap'; it.run_command()"
    job = ["run", "-n2", "--nodes=2", "--transport", transport, "--", environment / "bin/python", "-c", RANK]
    return set(re.findall(r"/\S+\.so\S*", system.python(environment, launch, *job)))


@pytest.mark.parametrize(("transport", "library"), [("ucx", "libucp.so.0"), ("libfabric", "libfabric.so.1")])
def test_the_wheel_runs_over_two_nodes_on_its_own_transports(system, environment, wheel, transport, library):
    loaded = libraries_of_daemons(system, environment, transport)
    assert str(wheel / "lib/farheap" / library) in loaded
    assert str(wheel / "lib/farheap/rdma/libmlx5.so.1") in loaded
    assert not any("libuct_cuda" in file for file in loaded)


def test_ucx_loads_its_cuda_module_with_the_oldest_driver(system, environment, wheel):
    """The module binds all of its symbols at once, so it loads only if the driver has every one."""
    system.install_driver()
    module = wheel / "lib/farheap/ucx/libuct_cuda.so.0"
    assert "NOW" in run("readelf", "--dynamic", module)
    assert str(module) in libraries_of_daemons(system, environment, "ucx")


def test_every_carried_library_loads(system, environment, wheel):
    system.install_driver()
    script = """
import ctypes, os, sys
for name in "libcuda.so.1", "libnvidia-ml.so.1":
    ctypes.CDLL(name, os.RTLD_GLOBAL)
for name in sys.argv[1:]:
    ctypes.CDLL(name, os.RTLD_NOW)
"""
    system.python(environment, script, *(file for file in binaries(wheel) if ".so" in file.name))


def test_the_oldest_driver_has_each_function_that_farheap_needs():
    needs = set(re.findall(r'need\(.*"(cu\w+)"', (SOURCE / "common/cuda/driver.cpp").read_text()))
    stub = next(OLDEST.glob("*/targets/*/lib/stubs/libcuda.so"))
    assert "cuInit" in needs
    assert needs - set(run("nm", "--dynamic", "--defined-only", stub).split()) == set()


def test_a_daemon_that_the_library_starts_inherits_no_descriptor(system, environment):
    script = """
import farheap, os, pathlib
os.dup2(os.open("/tmp/of-the-program", os.O_CREAT), 100)
with farheap.join():
    for process in pathlib.Path("/proc").glob("[0-9]*"):
        if (process / "comm").read_text() == "farheapd\\n":
            print("daemon", *(os.path.realpath(link) for link in (process / "fd").iterdir()))
"""
    printed = system.python(environment, script, FARHEAP_RANK="0", FARHEAP_RANKS="1")
    assert "daemon" in printed
    assert "of-the-program" not in printed
