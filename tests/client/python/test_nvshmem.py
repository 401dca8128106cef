"""The layer for NVSHMEM4Py's programs: on host memory where it can be, and under a real mpirun."""

import contextlib
import importlib
import mmap
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import textwrap
import traceback
import types

import numpy as np
import pytest
import torch

import farheap
import farheap.compat.nvshmem as nvshmem
from farheap.compat.nvshmem import core
from farheap.compat.nvshmem._impl.runtime import runtime
from farheap.compat.nvshmem.core import ComparisonType, NvshmemError, NvshmemInvalid, SignalOp, Teams
from harness import EXAMPLES, TIMEOUT, sealable_file

WORLD = Teams.TEAM_WORLD


def as_pes(launcher, body, pes=2, *, on_gpu=False):
    """Calls `body(pe)` in every PE of a job that has met by a unique id."""
    pickled = pickle.dumps(core.get_unique_id())

    def rank(pe):
        del os.environ["FARHEAP_JOB"]
        if not on_gpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        core.init(uid=pickle.loads(pickled), rank=pe, nranks=pes, initializer_method="uid")
        try:
            return body(pe)
        finally:
            if sys.exc_info()[1] is None:
                core.finalize()

    return launcher.processes(rank, pes)


def mpirun(sockets, ranks, *arguments, variables=None):
    program = shutil.which("mpirun.openmpi") or shutil.which("mpirun")
    if program is None:
        pytest.skip("Open MPI is not installed")
    environment = {**os.environ, "FARHEAP_SOCKET": sockets[0], **(variables or {})}
    settings = {"plm": "isolated", "pml": "ob1", "btl": "self,vader", "oob_tcp_if_include": "lo"}
    if "Open MPI) 5" in subprocess.run([program, "--version"], capture_output=True, text=True).stdout:
        settings = {"pml": "ob1", "btl": "self,sm"}
        environment["PRTE_MCA_prte_if_include"] = "lo"
    command = [program, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np", str(ranks)]
    command += [word for setting in settings.items() for word in ("--mca", *setting)]
    with tempfile.TemporaryDirectory() as folder:
        ended = subprocess.run(
            ["timeout", "--kill-after=5", str(TIMEOUT), *command, sys.executable, *arguments],
            env={**environment, "TMPDIR": folder},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return sorted(ended.stdout.splitlines())


def refuse_all(cases):
    for kind, text, call in cases:
        with pytest.raises(kind, match=text):
            call()


def test_what_needs_no_job():
    assert nvshmem.core is importlib.import_module("farheap.compat.nvshmem.core")
    assert nvshmem.core.interop.torch.tensor is core.tensor
    assert core.init_status() == core.InitStatus.STATUS_NOT_INITIALIZED
    assert core.get_version().nvshmem4py_version == nvshmem.__version__
    first, room = core.get_unique_id(), core.get_unique_id(empty=True)
    assert first != room != core.get_unique_id() != first
    assert core.UniqueID.from_data(np.frombuffer(first._data.tobytes(), np.int8)) == first
    assert core.NvshmemStream(types.SimpleNamespace(cuda_stream=5)).__cuda_stream__() == (0, 5)
    by_id = {"rank": 0, "nranks": 1, "initializer_method": "uid"}
    refuse_all(
        [
            (NvshmemInvalid, "call init first", core.my_pe),
            (NvshmemInvalid, "call init first", lambda: core.buffer(8)),
            (NvshmemInvalid, "must be 'mpi', 'emulated_mpi' or 'uid'", core.init),
            (NvshmemInvalid, "needs a uid", lambda: core.init(**by_id)),
            (NvshmemInvalid, "uid is empty", lambda: core.init(uid=room, **by_id)),
            (NvshmemInvalid, "takes no mpi_comm", lambda: core.init(uid=first, mpi_comm=1, **by_id)),
            (NvshmemInvalid, "cuda.core.Device", lambda: core.init("cuda:0", first, **by_id)),
            (NvshmemInvalid, "rank is 1", lambda: core.init(None, first, 1, 1, None, "uid")),
            (NvshmemError, "no multicast.*use broadcast", lambda: core.get_multicast_tensor(WORLD, None)),
            (NvshmemError, "use team_split", core.get_team_unique_id),
            (NvshmemError, "device.cuh", lambda: core.library_init(None)),
            (NvshmemError, "device.cuh", lambda: core.NvshmemKernelObject.from_handle(1)),
            (ImportError, "Numba", lambda: importlib.import_module(f"{core.__name__}.device.numba")),
            (ImportError, "use farheap", lambda: importlib.import_module(f"{nvshmem.__name__}.bindings")),
            (AttributeError, "has TEAM_INVALID, TEAM_WORLD", lambda: Teams.TEAM_SAME_GPU),
        ]
    )


def test_starting_under_mpirun(sockets):
    program = """
        import sys

        import numpy as np
        from mpi4py import MPI

        import farheap
        import farheap.compat.nvshmem.core
        from farheap.compat import nvshmem

        core, world = nvshmem.core, MPI.COMM_WORLD
        with farheap.join(world) as job:
            value = np.array([job.rank + 1])
            job.all_reduce(value)
            seen = [(job.rank, job.size, value.item())]

        uid = core.get_unique_id(empty=world.rank != 0)
        world.Bcast(uid._data.view(np.int8), root=0)
        for options in (
            {"initializer_method": "mpi"},
            {"initializer_method": "emulated_mpi", "mpi_comm": world.Split(world.rank % 2, -world.rank)},
            {"initializer_method": "uid", "uid": uid, "rank": world.rank, "nranks": world.size},
        ):
            core.init(**options)
            value = core.array((1,), "int64")
            value[:] = world.rank + 1
            core.reduce(core.Teams.TEAM_WORLD, value, value, "sum")
            seen.append((core.my_pe(), core.n_pes(), value.item()))
            core.finalize()
        try:
            core.init(mpi_comm=MPI.COMM_NULL, initializer_method="mpi")
        except core.NvshmemInvalid:
            assert "torch" not in sys.modules
            sys.stdout.write(f"{seen}\\n")
    """
    assert mpirun(sockets, 3, "-c", textwrap.dedent(program), variables={"CUDA_VISIBLE_DEVICES": ""}) == [
        "[(0, 3, 6), (0, 3, 6), (1, 2, 4), (0, 3, 6)]",
        "[(1, 3, 6), (1, 3, 6), (0, 1, 2), (1, 3, 6)]",
        "[(2, 3, 6), (2, 3, 6), (0, 2, 4), (2, 3, 6)]",
    ]


def test_each_init_has_its_finalize(on_one_node):
    def body(pe):
        core.init(initializer_method="mpi")
        core.finalize()
        assert (core.init_status(), core.my_pe()) == (core.InitStatus.STATUS_IS_INITIALIZED, pe)
        kept = core.tensor((2,)).fill_(4)
        core.team_split_strided(WORLD, 0, 1, 2, core.TeamConfig(), 0, "both")
        core.finalize()
        assert core.init_status() == core.InitStatus.STATUS_NOT_INITIALIZED
        assert kept.tolist() == [4, 4]
        assert "both" not in Teams
        core.free_tensor(kept)

    as_pes(on_one_node, body)


def test_a_device_that_cannot_be_used_fails_the_job(on_one_node):
    uid = core.get_unique_id()

    def rank(pe):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        with pytest.raises(NvshmemError, match="cannot use GPU 0" if pe else "GPU|CUDA") as caught:
            core.init(None if pe else types.SimpleNamespace(device_id=0), uid, pe, 2, None, "uid")
            core.barrier_all()
        assert isinstance(caught.value.__cause__, farheap.JobFailedError if pe else farheap.UnavailableError)

    on_one_node.processes(rank)


def test_memory_is_kept_until_it_is_freed(on_one_node):
    def body(pe):
        held = runtime().handed_out
        array, released = core.array((2, 3), "f8"), core.bytetensor((5,), release=True)
        assert (array.dtype, array.shape, released.dtype) == (np.float64, (2, 3), torch.uint8)
        assert held[array.ctypes.data] is not None and held[released.data_ptr()] is None
        with pytest.raises(NvshmemInvalid, match="not the start"):
            core.free_array(array[1])
        buffer, size, name = core.array_get_buffer(array)
        assert (buffer.handle, buffer.size, size, name) == (array.ctypes.data, 48, 48, "float64")
        core.free(buffer)
        core.free(buffer)
        assert held[array.ctypes.data] is None and buffer.handle == 0
        assert core.tensor_get_buffer(core.tensor(3, torch.bfloat16))[1:] == (6, "torch.bfloat16")
        core.free_array(core.bytearray((0,)))

        file = sealable_file(2 << 20)
        own = torch.frombuffer(mmap.mmap(file, 2 << 20), dtype=torch.int32).fill_(pe + 1)
        registered = core.register_external_tensor(own)
        core.reduce(WORLD, registered[:2], registered[:2], "sum")
        assert own[:3].tolist() == [3, 3, pe + 1]
        core.unregister_external_tensor(registered)
        assert held[registered.data_ptr()] is None

    as_pes(on_one_node, body)


def test_transfers_signals_and_peers(launch):
    def body(pe):
        other, signal = 1 - pe, core.buffer(16)
        columns, rows = core.tensor((2, 3), torch.int32, morder="F"), core.array((2, 4), "int32")
        assert columns.stride() == (1, 2) and core.array((2, 3), morder="F").flags.f_contiguous
        columns[:] = torch.tensor([[1, 3, 5], [2, 4, 6]]) + 10 * pe
        theirs = [value + 10 * other for value in range(1, 7)]
        core.put_signal(rows, columns, signal, 5, SignalOp.SIGNAL_SET, other)
        core.signal_wait(signal, 5, ComparisonType.CMP_EQ)
        assert rows.ravel().tolist() == [*theirs, 0, 0]
        core.barrier_all()

        core.signal_op(signal, 2, SignalOp.SIGNAL_ADD, other)
        for value, comparison in [(6, "GT"), (7, "GE"), (7, "LE"), (8, "LT"), (5, "NE")]:
            core.signal_wait(signal, value, ComparisonType[f"CMP_{comparison}"])
        assert core.signal_fetch(signal) == 7
        raw = core.buffer(9)
        core.get(raw, columns, other)
        assert np.from_dlpack(raw).tobytes() == np.int32(theirs).tobytes()[:9]
        core.put(rows[1, 2:], np.int32([-1, -2, -3]), other)
        core.quiet()
        core.sync_all()
        assert rows[1].tolist() == [*theirs[4:], -1, -2]

        if launch.nodes == 1:
            peer_view = core.get_peer_tensor(columns, other)
            assert torch.equal(peer_view, columns + 10 * (other - pe))
            assert core.get_peer_array(rows, other)[0, 0] == 10 * pe + 1
            assert np.from_dlpack(core.get_peer_buffer(raw, other))[0] == 10 * pe + 1
            core.free_tensor(peer_view)
        else:
            with pytest.raises(NvshmemError, match=rf"\(node node-{other}\); reach it with put and get"):
                core.get_peer_tensor(columns, other)

    as_pes(launch, body)


def test_atomics(launch):
    def body(pe):
        other, words, raw = 1 - pe, core.array((2,), "int32"), core.buffer(20)
        at = {"remote_pe": other, "offset": 1}
        assert core.atomic_set(words, 12, **at) is None
        core.atomic_inc(words, **at)
        core.atomic_add(words, 2, **at)
        core.atomic_and(words, 10, **at)
        core.atomic_or(words, 3, **at)
        core.atomic_xor(words, 6, **at)
        assert [
            core.atomic_fetch_inc(words, **at),
            core.atomic_fetch_add(words, -7, **at),
            core.atomic_fetch_and(words, 13, **at),
            core.atomic_fetch_or(words, 3, **at),
            core.atomic_fetch_xor(words, 5, **at),
            core.atomic_swap(words, 9, **at),
            core.atomic_compare_swap(words, 9, -4, **at),
            core.atomic_fetch(words, **at),
        ] == [13, 14, 7, 5, 7, 2, 9, -4]
        core.atomic_set(raw, 0.5, dtype="double", **at)
        core.barrier_all()
        assert words.tolist() == [0, -4]
        assert np.from_dlpack(raw)[:16].view("float64").tolist() == [0, 0.5]

    as_pes(launch, body)


def test_collectives_take_their_count_from_one_side(launch):
    def body(pe):
        source, to = core.tensor((7,), torch.int32), core.tensor((8,), torch.int32)
        source[:] = torch.arange(7) + 10 * pe
        for call, expected in [
            (lambda: core.reduce(WORLD, to[:2], source, "sum"), [30, 33]),
            (lambda: core.reduce(WORLD, to[:2], source, "prod"), [0, 231]),
            (lambda: core.reducescatter(WORLD, to[:2], source, "max"), [20 + 2 * pe, 21 + 2 * pe]),
            (lambda: core.broadcast(WORLD, to[:3], source, root=1), [10, 11, 12]),
            (lambda: core.fcollect(WORLD, to, source[:2]), [0, 1, 10, 11, 20, 21]),
            (lambda: core.alltoall(WORLD, to, source), [2 * pe + i for i in (0, 1, 10, 11, 20, 21)]),
        ]:
            to.fill_(-1)
            call()
            assert to.tolist() == expected + [-1] * (8 - len(expected))

        flags = core.array((3,), "bool")
        flags[pe] = pe > 0
        core.reduce(WORLD, flags, flags, "max")
        assert flags.tolist() == [False, True, True]
        buffers = core.tensor_get_buffer(to[:1])[0], core.tensor_get_buffer(source)[0]
        assert core.collective_on_buffer("reduce", WORLD, *buffers, "int", "sum", enable_timing=True) > 0
        assert to[0] == 30

    as_pes(launch, body, 3)


def test_teams(on_two_nodes):
    def body(pe):
        def place(team):
            return core.team_my_pe(team), core.team_n_pes(team)

        assert place(Teams.TEAM_NODE) == place(Teams["TEAM_SHARED"]) == (pe % 2, 2)
        assert place(Teams.TEAM_SAME_MYPE_NODE) == (pe // 2, 2)
        odd = core.team_split_strided(WORLD, 1, 2, 2, core.TeamConfig(num_contexts=3), 1, "odd")
        assert place(odd) == ((pe // 2, 2) if pe % 2 else (-1, -1))
        value = core.array((1,), "int32")
        value[:] = pe
        if odd is not None:
            assert Teams.odd == odd and core.team_get_config(odd).num_contexts == 3
            assert [core.team_translate_pe(WORLD, rank, odd) for rank in range(4)] == [-1, 0, -1, 1]
            core.reduce(odd, value, value, "sum")
            core.barrier(odd)
        assert value[0] == (4 if pe % 2 else pe)

        row, column = core.team_split_2d(WORLD, 3, core.TeamConfig(), 0, core.TeamConfig(), 0, "grid")
        assert (Teams.grid_X, Teams.grid_Y) == (row, column)
        assert (place(row), place(column)) == ((pe % 3, 1 if pe == 3 else 3), (pe // 3, 1 if pe % 3 else 2))
        core.sync(column)
        core.team_destroy(odd)
        core.team_destroy("grid_X")
        assert list(Teams)[5:] == ["grid_Y"]
        assert place(core.team_split_2d(WORLD, 9, core.TeamConfig(), 0, core.TeamConfig(), 0)[0]) == (pe, 4)
        refuse_all(
            [
                (NvshmemError, "named grid_Y", lambda: core.team_split_2d(WORLD, 2, new_team_name="grid")),
                (NvshmemError, "no team", lambda: core.team_destroy("grid_X")),
                (NvshmemError, "predefined", lambda: core.team_destroy(WORLD)),
                (NvshmemError, "team_split_strided", lambda: core.team_split_strided(WORLD, 0, 1, 5)),
                (NvshmemError, "rank is 4", lambda: core.team_translate_pe(WORLD, 4, WORLD)),
            ]
        )

    as_pes(on_two_nodes, body, 4)


def test_a_pe_whose_argument_is_refused_tells_the_other(on_one_node):
    def body(pe):
        array = core.array((2,))
        for call in (
            lambda: core.reduce(WORLD, array, array, ["sum", "mean"][pe]),
            lambda: core.broadcast(WORLD, array, [array, array[:1]][pe]),
            lambda: core.collective_on_buffer("reduce", WORLD, array, array, ["float", None][pe], "sum"),
            lambda: core.array((1,), ["float32", "float31"][pe]),
            lambda: core.tensor((1,), morder="CK"[pe]),
            lambda: core.team_split_2d(WORLD, 1, [None, 5][pe]),
        ):
            with pytest.raises((NvshmemError, NvshmemInvalid)) as caught:
                call()
            assert isinstance(caught.value.__cause__, farheap.DisagreementError) == (pe == 0)

    as_pes(on_one_node, body)


def test_tensors_keep_their_type_and_autograd_learns_of_writes(on_one_node):
    def body(pe):
        flags = core.tensor((1, 2, 2), torch.bool).fill_(True).permute(1, 2, 0).transpose(0, 1)
        before = flags._version
        core.reduce(WORLD, flags, flags, "sum")
        assert flags.view(torch.uint8).unique().tolist() == [1]
        assert flags._version > before
        before = flags._version
        core.get(flags, flags, pe)
        assert flags._version > before

    as_pes(on_one_node, body)


def test_bad_calls_are_refused_and_the_job_goes_on(on_one_node):
    def body(pe):
        array, raw, freed = core.array((2, 2)), core.buffer(8), core.buffer(8)
        core.free(freed)
        refuse_all(
            (NvshmemInvalid, text, call)
            for text, call in [
                ("morder is 'K'", lambda: core.array((1,), morder="K")),
                ("is -1", lambda: core.buffer(-1)),
                ("not a buffer", lambda: core.free(array)),
                ("not the start", lambda: core.free_array(np.zeros(2))),
                ("put: .*rank -1", lambda: core.put(array, array)),
                ("has been freed", lambda: core.put(freed, array, 0)),
                ("not contiguous", lambda: core.put(array[:, 0], array, 0)),
                ("of type list", lambda: core.get([0], array, 0)),
                ("needs 8", lambda: core.signal_op(array[0, :1], 1, SignalOp.SIGNAL_ADD, 0)),
                ("must be a SignalOp", lambda: core.signal_op(raw, 1, ComparisonType.CMP_EQ, 0)),
                ("must be a ComparisonType", lambda: core.signal_wait(raw, 1, SignalOp.SIGNAL_SET)),
                ("pass a dtype", lambda: core.atomic_inc(raw, 0)),
                ("leave dtype out", lambda: core.atomic_fetch(array, 0, dtype="int")),
                ("offset is 4", lambda: core.atomic_fetch(array, 0, offset=4)),
                ("op is 'mean'", lambda: core.reduce(WORLD, array, array, "mean")),
                ("has 4 elements, and needs 8", lambda: core.fcollect(WORLD, array, array)),
                ("has 1 elements, and needs 2", lambda: core.alltoall(WORLD, array, array[0, :1])),
                ("needs a dtype", lambda: core.collective_on_buffer("reduce", WORLD, raw, raw, op="sum")),
                ("coll is 'scan'", lambda: core.collective_on_buffer("scan", WORLD, raw, raw)),
                ("99 is no team", lambda: core.barrier(99)),
            ]
        )
        with pytest.raises(NvshmemError) as caught:
            core.buffer(1024 * (pe + 1))
        assert isinstance(caught.value.__cause__, farheap.DisagreementError)
        array[:] = pe + 1
        core.reduce(WORLD, array, array, "sum")
        assert (array == 3).all()

    as_pes(on_one_node, body)


@pytest.mark.kernels
def test_the_example_under_mpirun(sockets, gpu):
    printed = mpirun(sockets, 3, EXAMPLES / "nvshmem_reduce.py")
    assert printed == [f"PE {pe} of 3: 65536 of 65536 sums are right" for pe in range(3)]


@contextlib.contextmanager
def part(name, failures):
    """Lets the parts after it run too."""
    try:
        yield
    except Exception:
        failures.append(f"{name}: {traceback.format_exc()}")


@pytest.mark.kernels
def test_cupy_torch_and_cuda_core_on_streams(launch, gpu):
    def body(pe):
        import cupy
        from cuda.core import Buffer, Device

        device, other, failures = Device(0), 1 - pe, []
        device.set_current()
        stream = device.create_stream()
        ramp = np.arange(6, dtype="float32").reshape(2, 3)

        with part("CuPy", failures):
            own, inbox = (core.array((2, 3), cupy.float32, morder="F") for _ in range(2))
            signal = core.array_get_buffer(core.array((1,), "uint64"))[0]
            own[:] = cupy.asarray(ramp + pe)
            device.sync()
            core.put_signal(inbox, own, signal, 3, SignalOp.SIGNAL_SET, other, stream)
            core.signal_op(signal, 1, SignalOp.SIGNAL_ADD, other, stream)
            core.signal_wait(signal, 3, ComparisonType.CMP_GE, stream)
            core.barrier_all(stream)
            stream.sync()
            assert (inbox.get().tolist(), inbox.strides) == ((ramp + other).tolist(), (4, 8))
            if launch.nodes == 1:
                assert core.get_peer_array(own, other).get().tolist() == (ramp + other).tolist()
            core.free_array(inbox)

        with part("PyTorch", failures):
            source, to = core.tensor((4,), torch.bfloat16), core.tensor((3, 4), torch.bfloat16)
            side = torch.cuda.Stream()
            with torch.cuda.stream(side):
                source.copy_(torch.arange(4) + 4 * pe)
                core.reduce(WORLD, to[0], source, "sum", core.NvshmemStream(side))
                core.alltoall(WORLD, to[1], source, side)
                core.get(to[2], source, other)
                core.barrier(Teams.TEAM_SAME_MYPE_NODE, side)
                seen = to.tolist()
            exchanged = [2 * pe + i for i in (0, 1, 4, 5)]
            assert seen == [[4, 6, 8, 10], exchanged, [4 * other + i for i in range(4)]]
            if launch.nodes == 1:
                assert core.get_peer_tensor(source, other).tolist() == seen[2]
            core.free_tensor(to)

        with part("cuda.core", failures):
            first, second = core.buffer(16), core.buffer(16)
            first.fill(pe + 1, stream=stream)
            took = core.collective_on_buffer("reduce", WORLD, second, first, "int8", "sum", 0, stream, True)
            core.sync_all(stream)
            local = cupy.full(4, 7, "int8")
            device.sync()
            core.put(second, Buffer.from_handle(local.data.ptr, 4), other, stream)
            core.barrier_all(stream)
            stream.sync()
            assert isinstance(second, Buffer) and took > 0
            assert cupy.from_dlpack(second).tolist() == [7] * 4 + [3] * 12
            assert core.atomic_fetch(first, other, dtype="int32") == 0x01010101 * (other + 1)
            core.free(first)
            assert first.handle == 0

        assert not failures, "\n".join(failures)

    as_pes(launch, body, on_gpu=True)
