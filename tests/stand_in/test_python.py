"""The Python package on two PCIe islands. CTest runs this file on the stand-in for the driver."""

import ctypes
import os
import pickle
import types

import pytest

import farheap
from farheap.compat.nvshmem import core

CUDA = 2  # DLPack's number


def choose_gpu(ordinal):
    """The ordinal is the node's own, and not that of the order which the harness gives each rank."""
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert driver.cuInit(0) == 0
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0


@pytest.mark.parametrize(("chosen", "labelled"), [(None, 3), (2, 2)])
def test_the_array_of_a_region_names_a_gpu_that_can_reach_it(on_one_node, chosen, labelled):
    name = f"weights-{chosen}"

    def publish(_):
        choose_gpu(3)
        with farheap.attach() as endpoint:
            endpoint.create(name, 100, "gpu").publish()

    def read(_):
        if chosen is not None:
            choose_gpu(chosen)
        with farheap.attach() as endpoint:
            return endpoint.open(name).array().__dlpack_device__()

    on_one_node.processes(publish, 1)
    assert on_one_node.processes(read, 1) == [(CUDA, labelled)]


def test_ranks_choose_by_local_rank_and_split_into_islands(on_one_node, on_two_nodes):
    def body(job):
        choose_gpu(job.local_rank)
        island = job.split_by_gpu_access()
        return job.local_rank, island.rank, island.size

    assert on_one_node(body, 3) == [(0, 0, 2), (1, 1, 2), (2, 0, 1)]
    assert on_two_nodes(body, 3) == [(0, 0, 2), (1, 1, 2), (0, 0, 1)]


@pytest.mark.parametrize("has_device", [True, False])
def test_nvshmems_shared_team_is_the_island(on_one_node, monkeypatch, has_device):
    unique_id = pickle.dumps(core.get_unique_id())

    def body(pe):
        monkeypatch.delenv("FARHEAP_JOB")
        choose_gpu(pe)
        device = types.SimpleNamespace(device_id=pe) if has_device else None
        core.init(device, pickle.loads(unique_id), pe, 4, initializer_method="uid")
        at_first = core.team_n_pes(core.Teams.TEAM_SHARED)
        core.free(core.buffer(8))
        shared = core.team_my_pe(core.Teams.TEAM_SHARED), core.team_n_pes(core.Teams.TEAM_SHARED)
        core.finalize()
        return at_first, shared

    assert on_one_node.processes(body, 4) == [(2 if has_device else 4, (pe % 2, 2)) for pe in range(4)]
