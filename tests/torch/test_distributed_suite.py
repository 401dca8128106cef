"""The `distributed_test` suite of PyTorch's wheel on the backend `farheap`, for `tools/dev test-torch`."""

import importlib
import multiprocessing
import os

os.environ.update(BACKEND="farheap", WORLD_SIZE="3", OMP_NUM_THREADS="1", PYTORCH_NVML_BASED_CUDA_CHECK="1")

import torch._dynamo  # noqa: F401 - or each rank of each test would import it
from torch.testing._internal.common_distributed import DistTestCases

for feature in ("plugin", "gpu", "cuda", "ddp", "subgroup"):
    DistTestCases.backend_feature[feature].add("farheap")

# The suite reads those features when it is imported.
suite = importlib.import_module("torch.testing._internal.distributed.distributed_test")


class TestFarheap(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        self._start_processes(multiprocessing.get_context("fork").Process)
