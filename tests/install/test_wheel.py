"""The installed package has all that it needs, and gets along with what else is in the process."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.timeout(func_only=True)  # installing can be a whole build

HERE = Path(__file__).parent
RUN = ["farheap", "run", "-n", "2", "--nodes", "2"]
SUM = """
with farheap.join() as job:
    import numpy
    values = numpy.full(4, job.rank + 1)
    job.all_reduce(values)
    assert values.tolist() == [3] * 4
"""


def build_c_program(user, *flags):
    user.run("cc", "-std=c99", HERE / "pass_along.c", *flags, "-o", "pass_along")
    return user.home / "pass_along"


def build_with_the_packages_flags(user):
    flags = user.ask("'-I' + farheap.include_dir(), *farheap.link_flags(), sep='\\n'")
    return build_c_program(user, *flags.splitlines())


def libraries_of(process):
    return {Path(name) for name in re.findall(r"/\S+\.so\S*", Path(f"/proc/{process}/maps").read_text())}


def test_torchrun_runs_the_example_with_no_daemon_beforehand(user):
    assert not user.daemons()
    with socket.socket() as holder:  # which keeps the port from other tests, and lets torchrun listen on it
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        master = ["--master-addr=127.0.0.1", f"--master-port={holder.getsockname()[1]}"]
        torchrun = ["python", "-m", "torch.distributed.run", *master, "--nproc-per-node", "2"]
        printed = user.run(*torchrun, HERE.parents[1] / "examples/python/all_reduce.py")
    assert sorted(printed.splitlines()) == [f"rank {rank} of 2: [3.0, 3.0, 3.0, 3.0]" for rank in (0, 1)]
    assert len(user.daemons()) == 1
    user.run("farheap", "status")


@pytest.mark.parametrize("order", ["farheap, torch, grpc", "grpc, torch, farheap"])
def test_it_imports_before_or_after_torch_and_grpcio(user, order):
    use_the_others = """
assert torch.ones(3).sum() == 3
from concurrent.futures import ThreadPoolExecutor
server = grpc.server(ThreadPoolExecutor(1))
port = server.add_insecure_port("127.0.0.1:0")
server.start()
grpc.channel_ready_future(grpc.insecure_channel(f"127.0.0.1:{port}")).result(60)
"""
    user.run(*RUN, "--", "python", "-c", f"import {order}{SUM}{use_the_others}")


def test_another_protobuf_in_the_process_gets_none_of_our_calls(user):
    (genuine,) = user.package.glob("lib/farheap/libprotobuf-lite.so.*")
    functions = re.findall(r" [TW] (\S*protobuf\S*)", user.run("nm", "-D", genuine))
    assert len(functions) > 100
    traps = "".join(f"void {name}(void) {{ __builtin_trap(); }}\n" for name in functions)
    (user.home / "other.c").write_text(traps)
    user.run("cc", "-shared", "-fPIC", f"-Wl,-soname,{genuine.name}", "other.c", "-o", "other.so")
    load = "import ctypes; ctypes.CDLL('./other.so', ctypes.RTLD_GLOBAL); import farheap"
    user.run(*RUN, "--", "python", "-c", load + SUM)


@pytest.mark.parametrize("transport", ["ucx", "libfabric"])
def test_it_runs_on_a_system_with_only_the_c_and_cpp_runtimes(user, transport, tmp_path):
    in_private = ["unshare", "--map-root-user", "--mount"]
    if user.attempt(*in_private, "true").returncode != 0:
        pytest.skip("this user cannot make a mount namespace")
    system = Path(user.run("cc", "-print-file-name=libc.so.6").strip()).resolve().parent
    for runtime in ("ld-linux*", "libc", "libm", "libdl", "librt", "libpthread", "libgcc_s", "libstdc++"):
        for file in system.glob(f"{runtime}.so.?"):
            shutil.copy(file, tmp_path)
    hiding = ["sh", "-c", 'mount --no-mtab --bind "$1" "$2" && shift 2 && exec "$@"', "-", tmp_path, system]
    run = [user.package / "bin/farheap", *RUN[1:], "--transport", transport]
    user.run(*in_private, *hiding, *run, "--", build_with_the_packages_flags(user))


@pytest.mark.parametrize(("transport", "library"), [("ucx", "libucp.so.0"), ("libfabric", "libfabric.so.1")])
def test_its_own_libraries_come_before_others_and_libibverbs_fits_its_drivers(user, transport, library):
    system = Path(user.run("cc", "-print-file-name=libibverbs.so.1").strip()).resolve().parent
    carried = user.package / "lib/farheap"
    linger = f"import farheap, os, time{SUM}os.write(1, b'%d\\n' % os.getpid()); time.sleep(240)"
    command = [*RUN, "--transport", transport, "--", "python", "-c", linger]
    variables = user.variables | {"LD_LIBRARY_PATH": str(system)}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as job:
        try:
            in_rank = libraries_of(int(job.stdout.readline()))
            in_daemon = libraries_of(user.daemons()[0])
        finally:
            job.terminate()

    assert user.package / "lib/libfarheap.so.1" in in_rank
    assert {file.parent for file in in_rank if "protobuf" in file.name} == {carried}
    assert carried / library in in_daemon
    ours = {file.name.split(".so")[0] for file in [*carried.glob("*.so*"), *carried.glob("ucx/*")]}
    assert not {
        file for file in in_daemon if file.name.split(".so")[0] in ours and carried not in file.parents
    }
    # A release has a newer libibverbs than the system, and so brings the drivers too.
    is_release = "manylinux" in next(user.site.glob("farheap-*.dist-info/WHEEL")).read_text()
    verbs = carried / "rdma" if is_release else system
    assert {file.parent for file in in_daemon if file.name.startswith("libibverbs")} == {verbs}


def test_torch_builds_an_extension_with_the_link_flags(user):
    (user.home / "release.cpp").write_text(
        '#include <farheap/farheap.h>\nextern "C" const char* release() { return farheap_version(); }\n'
    )
    script = """
import ctypes, farheap
from torch.utils.cpp_extension import load
path = load("release", ["release.cpp"], extra_include_paths=[farheap.include_dir()],
            extra_ldflags=farheap.link_flags(), is_python_module=False)
release = ctypes.CDLL(path).release
release.restype = ctypes.c_char_p
assert release().decode() == farheap.__version__
"""
    user.run("python", "-c", script)


def test_pkg_config_and_the_openshmem_wrappers_work_from_inside(user):
    libraries = user.ask("farheap.library_dir()")
    for module in ("farheap", "farheap-nccl", "farheap-nvshmem", "farheap-shmem"):
        flags = user.run("pkg-config", "--cflags", "--libs", module, PKG_CONFIG_PATH=f"{libraries}/pkgconfig")
        user.run(*RUN, "--", build_c_program(user, *flags.split(), f"-Wl,-rpath,{libraries}"))
    user.run(user.package / "bin/farheap-oshcc", HERE / "ring.c", "-o", "ring")
    user.run(user.package / "bin/farheap-oshrun", "-np", "3", "--nodes", "2", "./ring")


def test_cmake_finds_it(user, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
cmake_minimum_required(VERSION 3.25)
project(ring LANGUAGES C)
find_package(farheap {user.ask("farheap.__version__")} EXACT REQUIRED)
add_executable(ring "{HERE}/ring.c")
target_link_libraries(ring PRIVATE farheap::shmem)
""")
    found = f"-Dfarheap_DIR={user.ask('farheap.cmake_dir()')}"
    user.run("cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja", found)
    user.run("cmake", "--build", tmp_path / "build")
    user.run(*RUN, "--", tmp_path / "build/ring")


def test_the_commands_are_the_programs(user):
    version = user.ask("__import__('importlib.metadata').metadata.version('farheap')")
    for command in (["farheap"], ["farheapd"], ["python", "-m", "farheap"]):
        assert version in user.run(*command, "--version")
    assert user.attempt("farheap", "no-such-command").returncode == 2
    ignored = ["run", "-n", "1", "--nodes", "1", "--", "grep", "SigIgn", "/proc/self/status"]
    assert user.run("farheap", *ignored) == user.run(user.package / "bin/farheap", *ignored)
    assert "--json" in user.run("farheap", "bench", "--help")


def test_it_holds_each_library_once_with_its_notice_and_no_examples(user):
    programs = {file.name for file in (user.package / "bin").iterdir()}
    assert programs == {
        "farheap",
        "farheapd",
        *(f"farheap-{n}" for n in ("bench", "oshcc", "oshc++", "oshrun")),
    }
    libraries = [
        file for file in user.package.glob("lib/**/*.so*") if file.read_bytes().startswith(b"\x7fELF")
    ]
    assert len({file.read_bytes() for file in libraries}) == len(libraries)

    notices = user.package / "share/farheap/licenses"
    sources = dict(line.split(": ") for line in (notices / "SOURCES").read_text().splitlines())
    for name in {file.name for file in libraries if "farheap" not in file.name}:
        assert any((notices / sources[name].split()[0]).iterdir())
    assert "Redistribution" in (notices / "nanobind/LICENSE").read_text()


def test_the_library_has_its_kernels_if_there_is_a_toolkit(user):
    if shutil.which("nvcc") is None or os.environ.get("FARHEAP_CUDA") == "OFF":
        pytest.skip("it was built without the CUDA Toolkit")
    fatbin_header = bytes.fromhex("50ed55ba01001000")
    assert fatbin_header in (user.package / "lib/libfarheap.so.1").read_bytes()
