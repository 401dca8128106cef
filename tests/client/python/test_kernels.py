"""Users' own kernels: the device header under NVRTC, and CuPy kernels that talk between ranks."""

import importlib.util

import numpy as np
import pytest

import farheap

OPERATIONS = r"""
#include <farheap/device.cuh>

using farheap::Compare;
using farheap::DeviceCounter;
using farheap::Reduce;

template <class Group>
__device__ bool transfers(Group group, farheap::Device fabric, float* to, const float* from,
                          DeviceCounter counter, const farheap::Remote& remote) {
  const farheap::Transfer batch[] = {farheap::transfer(to, from, 8, 1)};
  const farheap::Strided rows = farheap::strided(to, 16, from, 16, 8, 4, 1);
  const auto add = farheap::atomic::add(to, 1);
  farheap::copy(group, to, from, 8);
  return fabric.put(group, to, from, 8, 1) && fabric.put_nbi(group, to, from, 8, 1) &&
         fabric.get(group, to, from, 8, 1) && fabric.get_nbi(group, to, from, 8, 1) &&
         fabric.put_signal(group, to, from, 8, counter, 1) && fabric.put_signal(group, to, from, 8, add, 1) &&
         fabric.put_signal_nbi(group, to, from, 8, counter, 1) &&
         fabric.put_signal_nbi(group, to, from, 8, add, 1) && fabric.signal(group, counter[1], 1) &&
         fabric.put_nbi(group, rows) && fabric.get_nbi(group, rows) &&
         fabric.put_nbi(group, batch, 1) && fabric.get_nbi(group, batch, 1) &&
         fabric.put(group, remote, 0, from, 8) && fabric.put_nbi(group, remote, 0, from, 8) &&
         fabric.get(group, to, remote, 0, 8) && fabric.get_nbi(group, to, remote, 0, 8) &&
         fabric.put_signal(group, remote, 0, from, 8, counter);
}

template <class Group>
__device__ bool waits(Group group, farheap::Device fabric, int* words, DeviceCounter counter) {
  size_t found[4];
  return fabric.wait(group, counter, fabric.read(counter) + 1) && fabric.take(group, counter) &&
         fabric.wait(group, farheap::until(words, Compare::equal, 1)) &&
         fabric.wait(group, farheap::all_of(words, 4, Compare::less).against(words + 4), 1000, found) &&
         fabric.wait(group, farheap::any_of(words, 4, Compare::greater).skipping(words + 4)) &&
         fabric.wait(group, farheap::some_of(words, 4, Compare::at_least).indices_to(found)) &&
         fabric.fence(group) && fabric.quiet(group) && fabric.barrier(group);
}

template <class Word>
__device__ bool atomics(farheap::Device fabric, Word* word) {
  using namespace farheap::atomic;
  const Word seen = fabric.fetch(read(word), 1);
  return fabric.apply(set(word, seen), 1) && fabric.apply(bit_and(word, 1), 1) &&
         fabric.apply(bit_or(word, 1), 1) && fabric.apply(bit_xor(word, 1), 1) &&
         fabric.fetch(word + 1, compare_swap(word, 0, 1), 1) && fabric.fetch_nbi(word + 1, add(word, 1), 1) &&
         fabric.put_value(word, 1, 1) && fabric.get_value(word + 1, word, 1);
}

template <class Group, class T>
__device__ bool collectives(Group group, farheap::DeviceTeam team, T* to, size_t* counts) {
  const T* from = to + 64;
  return team.run(group, farheap::sync()) && team.run(group, farheap::barrier()) &&
         team.run(group, farheap::broadcast(to, from, 8, 0)) &&
         team.run(group, farheap::all_gather(to, from, 8)) &&
         team.run(group, farheap::all_to_all(to, from, 8)) &&
         team.run(group, farheap::all_to_all(to, 64, counts, from, counts + 8)) &&
         team.run(group, farheap::reduce_scatter(to, from, 8, Reduce::max)) &&
         team.run(group, farheap::all_reduce(to, from, 8, Reduce::sum));
}

template <class Group, class Element>
__device__ bool operations(Group group, farheap::DeviceTeam team, Element* elements, float* floats,
                           int* words, size_t* counts, DeviceCounter counter, farheap::Remote remote) {
  const farheap::Device fabric = team.fabric();
  if (fabric.peer_pointer(words, team.job_rank(team.rank())) == nullptr) fabric.abandon();
  return transfers(group, fabric, floats, floats + 64, counter, remote) &&
         waits(group, fabric, words, counter) && atomics(fabric, words) && atomics(fabric, counts) &&
         collectives(group, team, elements, counts) && !fabric.failed();
}
"""

# Nothing calls this, so NVRTC checks all of it and spends no time on its code.
EVERY_GROUP = r"""
template <class... Arguments>
__device__ bool by_every_group(farheap::DeviceTeam team, Arguments... rest) {
  return operations(farheap::thread, team, rest...) && operations(farheap::warp, team, rest...) &&
         operations(farheap::block, team, rest...);
}
template __device__ bool by_every_group(farheap::DeviceTeam, ELEMENT*, float*, int*, size_t*, DeviceCounter,
                                        farheap::Remote);
"""

KERNEL = r"""
extern "C" __global__ void by_a_warp(farheap::DeviceTeam team, float* floats, int* words, size_t* counts,
                                     DeviceCounter counter, farheap::Remote remote) {
  operations(farheap::warp, team, floats, floats, words, counts, counter, remote);
}
"""

PASS_ALONG = r"""
#include <cupy/carray.cuh>
#include <farheap/device.cuh>

extern "C" __global__ void pass_along(farheap::Device fabric, float* inbox, const float* row, int count,
                                      farheap::DeviceCounter arrived, float* doubled) {
  fabric.put_signal(farheap::block, inbox, row, count, arrived, (fabric.rank() + 1) % fabric.size());
  if (!fabric.wait(farheap::block, arrived, 1, 60'000'000'000)) return;
  for (int i = threadIdx.x; i < count; i += blockDim.x) doubled[i] = 2 * inbox[i];
}
"""

ADD_UP = r"""
#include <farheap/device.cuh>
#include <cuda_fp16.h>

extern "C" __global__ void add_up(farheap::DeviceTeam team, __half* values, int count) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = i % 100 + team.job_rank(team.rank());
  team.run(farheap::block, farheap::all_reduce(values, values, count, farheap::Reduce::sum));
}
"""


@pytest.fixture
def nvrtc():
    return pytest.importorskip("cuda.bindings.nvrtc")


def compile_cubin(nvrtc, source, *options):
    """Fails on a warning too, which CuPy would show to every user."""
    options = ["-std=c++17", "-arch=sm_90", f"-I{farheap.include_dir()}", *options]
    if nvrtc.nvrtcVersion()[1:] >= (12, 9):
        options.append("--no-cache")  # its cache starts CUDA, which forked ranks could then not use
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        assert log.rstrip(b"\0").decode() == ""
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS
        cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, cubin)
        return cubin
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def test_a_kernel_with_every_operation_needs_no_other_header(nvrtc):
    can_skip_optimising = nvrtc.nvrtcVersion()[1:] >= (12, 9)
    cubin = compile_cubin(nvrtc, OPERATIONS + KERNEL, *["-Ofc=max"] * can_skip_optimising)
    assert b".text.by_a_warp" in cubin


@pytest.mark.parametrize("element", ["signed char", "unsigned long", "double", "farheap::BFloat16", "bool"])
def test_every_group_has_every_operation(nvrtc, element):
    assert compile_cubin(nvrtc, OPERATIONS + EVERY_GROUP, f"-DELEMENT={element}")


def test_a_kernel_can_sum_complex_numbers(nvrtc):
    source = """
        #include <farheap/device.cuh>
        struct Complex {
          using value_type = float;
          __device__ float imag() const { return parts[1]; }
          float parts[2];
        };
        static_assert(farheap::impl::element_type_of<Complex>() == FARHEAP_COMPLEX_FLOAT);
        __device__ bool sum(farheap::DeviceTeam team, Complex* values) {
          return team.run(farheap::warp, farheap::all_reduce(values, values, 8, farheap::Reduce::sum));
        }
    """
    assert compile_cubin(nvrtc, source)


def test_a_kernel_can_use_a_region(nvrtc):
    source = """
        #include <farheap/region.cuh>
        extern "C" __global__ void use(farheap::DeviceRegion region, float* row, unsigned* old) {
          if (region.get(farheap::warp, row, 0, 64) && region.fetch(old, 8, FARHEAP_ATOMIC_ADD, 1))
            region.put_signal(farheap::warp, 256, row, 64);
        }
    """
    assert b".text.use" in compile_cubin(nvrtc, source)


def test_the_types_that_a_collective_computes_with_are_those_of_the_host(nvrtc):
    types = {"bool": "UINT8", "signed char": "INT8", "unsigned short": "UINT16", "const int": "INT32"}
    types |= {"long": "INT64", "long long": "INT64", "size_t": "UINT64", "float": "FLOAT", "double": "DOUBLE"}
    claims = [f"static_assert(farheap::impl::type_of<{c}>() == FARHEAP_{name});" for c, name in types.items()]
    assert compile_cubin(nvrtc, "\n".join(["#include <farheap/device.cuh>", *claims]))


@pytest.mark.parametrize("is_first", [True, False], ids=["before", "after"])
@pytest.mark.parametrize(
    ("other", "element"),
    [
        pytest.param("#include <cuda_fp16.h>", "__half", id="fp16"),
        pytest.param("#include <cuda_bf16.h>", "__nv_bfloat16", id="bf16"),
        pytest.param("#include <cuda/std/cstdint>", "cuda::std::int64_t", id="libcu++"),
        pytest.param("namespace std { using uint64_t = unsigned long long; }", "int", id="stand-in"),
    ],
)
def test_it_goes_with_other_headers_under_the_options_of_cupy(nvrtc, other, element, is_first):
    from cuda.pathfinder import find_nvidia_header_directory

    folders = [find_nvidia_header_directory(part) for part in ("cudart", "cccl")]
    if None in folders:
        pytest.skip("needs CUDA's headers")
    source = "\n".join([other, OPERATIONS, EVERY_GROUP] if is_first else [OPERATIONS, other, EVERY_GROUP])
    options = ["-ftz=true", "--device-as-default-execution-space", *(f"-I{folder}" for folder in folders)]
    assert compile_cubin(nvrtc, source, f"-DELEMENT={element}", *options)


@pytest.fixture
def raw_kernel(gpu, monkeypatch):
    """Makes a kernel in a rank. Only ranks import CuPy, since this process must not start CUDA."""
    if importlib.util.find_spec("cupy") is None:
        pytest.skip("needs CuPy")
    monkeypatch.setenv("CUPY_CACHE_IN_MEMORY", "1")  # the cache on disk does not notice a changed header

    def make(source, name):
        import cupy

        return cupy.RawKernel(source, name, options=("-std=c++17", f"-I{farheap.include_dir()}"))

    return make


@pytest.mark.kernels
def test_cupy_kernels_put_and_wait(launch, raw_kernel):
    count = 5001

    def rank(job):
        import cupy

        row = cupy.arange(count, dtype="float32") + 10_000 * job.rank
        doubled = cupy.zeros_like(row)
        inbox, arrived = job.array(count, "float32", "gpu").cupy(), job.counter("gpu")
        arguments = job.device(), inbox, row, np.int32(count), arrived.device(), doubled
        raw_kernel(PASS_ALONG, "pass_along")((1,), (256,), arguments)
        return doubled.get()

    for own, doubled in enumerate(launch(rank, ranks=3)):
        np.testing.assert_array_equal(doubled, 2 * (np.arange(count) + 10_000 * ((own - 1) % 3)))


@pytest.mark.kernels
def test_cupy_kernels_reduce_within_a_team(launch, raw_kernel):
    count = 5001

    def rank(job):
        values = job.array(count, "float16", "gpu").cupy()
        if team := job.split(start=1, stride=1, size=2):
            raw_kernel(ADD_UP, "add_up")((1,), (256,), (team.device_team(), values, np.int32(count)))
        return values.get()

    outside, *inside = launch(rank, ranks=3)
    assert not outside.any()
    np.testing.assert_array_equal(inside, [np.arange(count) % 100 * 2 + 1 + 2] * 2)
