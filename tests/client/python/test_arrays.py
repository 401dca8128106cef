"""Symmetric arrays, their views in each framework, and how long they live."""

import gc
import pickle

import numpy as np
import pytest
import torch

import farheap


def test_views_share_the_memory(on_one_node):
    def rank(job):
        array = job.array((2, 3), np.int32)
        assert (array.shape, array.dtype, array.memory, array.size, array.nbytes) == (
            (2, 3),
            "int32",
            "host",
            6,
            24,
        )
        assert not array.numpy().any()
        array.numpy()[0, 0] = 1
        array.torch()[0, 1] = 2
        np.from_dlpack(array)[0, 2] = 3
        torch.from_dlpack(array[1])[0] = 4
        np.asarray(array[-1:])[0, 1] = 5
        array.view("uint8")[20:21].numpy()[0] = 6
        assert array.numpy().tolist() == [[1, 2, 3], [4, 5, 6]]
        assert np.array(array).ctypes.data != array.address

    on_one_node(rank, ranks=1)


def test_every_spelling_of_a_type(on_one_node):
    def rank(job):
        spellings = ["float32", "f4", np.float32, np.dtype("float32"), torch.float32]
        assert {job.array(1, dtype).dtype for dtype in spellings} == {"float32"}
        assert job.array(1, int).dtype == "int64"
        for dtype in (torch.bfloat16, torch.bool, torch.complex64, torch.float8_e4m3fn, torch.uint16):
            assert job.tensor((2, 2), dtype).dtype == dtype
        assert job.tensor(()).shape == ()
        assert job.tensor((0, 4)).shape == (0, 4)
        assert job.array(0).numpy().size == 0
        assert job.array(1, alignment=1 << 20).address % (1 << 20) == 0

    on_one_node(rank, ranks=1)


def test_bad_arrays_are_refused_and_the_job_goes_on(on_one_node):
    def rank(job):
        array = job.array((4, 2), "int16")
        for kind, words, call in [
            (TypeError, "dtype is 'float31'.*float32", lambda: job.array(1, "float31")),
            (TypeError, "dtype is", lambda: job.array(1, object)),
            (TypeError, "dtype is", lambda: job.array(1, np.dtype(">f4"))),
            (ValueError, "memory is 'cuda'.*'host', 'gpu'", lambda: job.array(1, memory="cuda")),
            (ValueError, "is -1", lambda: job.array((2, -1))),
            (TypeError, "must be an integer", lambda: job.array(2.5)),
            (ValueError, "too large", lambda: job.array((2**40, 2**40))),
            (farheap.ExhaustedError, "max.heap", lambda: job.array(2**50, "uint8")),
            (farheap.InvalidArgumentError, "alignment", lambda: job.array(1, alignment=3)),
            (ValueError, "'meta'", lambda: job.tensor(1, device="meta")),
            (IndexError, "no row 4", lambda: array[4]),
            (ValueError, "step of 2", lambda: array[::2]),
            (TypeError, "one index or slice", lambda: array[0, 0]),
            (ValueError, "16 bytes", lambda: array.view("int32", (3,))),
            (ValueError, "multiple of 8", lambda: array[1:3].view("int64")),
            (TypeError, "NumPy has no bfloat16", lambda: array.view("bfloat16").numpy()),
            (TypeError, "host memory", array.cupy),
            (TypeError, "another process", lambda: pickle.dumps(array)),
            (TypeError, "another process", lambda: pickle.dumps(job)),
        ]:
            with pytest.raises(kind, match=words):
                call()
        job.barrier()

    on_one_node(rank)


def test_peer_views_exist_on_the_direct_path_only(launch, device):
    def rank(job):
        tensor = job.tensor((2, 4), torch.int64, device)
        peer_view = job.peer(tensor[1], 1 - job.rank)
        assert job.is_direct(1 - job.rank) == (launch.nodes == 1) == (peer_view is not None)
        assert job.node_of(1) == f"node-{launch.nodes - 1}"
        if peer_view is not None:
            assert peer_view.device == tensor.device
            peer_view.fill_(job.rank + 1)
            job.barrier()
            assert tensor.tolist() == [[0] * 4, [2 - job.rank] * 4]
        assert job.peer(tensor, job.rank).data_ptr() == tensor.data_ptr()
        with pytest.raises(ValueError, match="not within an allocation"):
            job.peer(torch.zeros(2, device=device), 0)

    launch(rank)


def test_a_view_keeps_the_memory_and_the_last_one_frees_it(on_one_node):
    def rank(job):
        count = 20 << 20  # too many for a slab, so the space is reused at once
        array = job.array(count)
        address, views = array.address, [array.numpy()[3:], array.torch()[5:], array.peer(job.rank)]
        del array
        while views:
            assert job.array(count).address != address
            views.pop()
        assert job.array(count).address == address

    on_one_node(rank)


def test_the_garbage_collector_may_free_in_any_order_on_each_rank(on_one_node):
    def rank(job):
        addresses = set()
        for step in range(60):
            cycle = [job.array(17 << 20, "uint8")]  # too large for a slab
            cycle.append(cycle)
            addresses.add(cycle[0].address)
            if step % (job.rank + 2) == 0:
                gc.collect(0 if step else 2)
                gc.collect(1)
        assert len(addresses) < 45

    on_one_node(rank, ranks=3)


def test_arrays_outlive_their_job(on_one_node):
    def rank(_):
        with farheap.join() as job:
            view = job.array(4, "int8").numpy()
            view[:] = 7
        with pytest.raises(farheap.InvalidArgumentError, match="has left"):
            job.barrier()
        del job
        gc.collect()
        assert view.tolist() == [7] * 4

    on_one_node.processes(rank)


def test_cupy_views_and_buffers(launch, gpu):
    def rank(job):
        import cupy

        array = job.array((2, 256), cupy.float32, "gpu")
        view = array.cupy()
        assert view.data.ptr == array.address == cupy.asarray(array).data.ptr == array.torch().data_ptr()
        with cupy.cuda.Stream(non_blocking=True):
            job.put(view[1], cupy.full(256, job.rank + 1, cupy.float32), 1 - job.rank)
            job.barrier()
            assert view.sum(axis=1).tolist() == [0, 256 * (2 - job.rank)]
            job.all_reduce(view)
            assert view.sum(axis=1).tolist() == [0, 768]
        assert isinstance(job.peer(view, job.rank), cupy.ndarray)
        with pytest.raises(ValueError, match="not contiguous"):
            job.put(view[:, 0], cupy.zeros(2, cupy.float32), 0)
        with pytest.raises(TypeError, match="on a GPU"):
            array.numpy()

    launch(rank)
