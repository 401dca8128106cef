"""Tensors of every type and memory format, and what PyTorch records about them."""

import itertools
import mmap
import warnings

import numpy as np
import pytest
import torch

import farheap
import farheap.torch as ft
from harness import sealable_file

ORDERS = [(0, 1, 2, 3), (0, 2, 3, 1), (3, 2, 1, 0)]  # contiguous, channels_last and column-major


def image(rank):
    return torch.arange(48.0).reshape(2, 3, 4, 2) + 100 * rank


def stored_in(order, values):
    """A copy of `values` whose axes lie in memory in that order."""
    return values.permute(order).contiguous().clone().permute(np.argsort(order).tolist())


@pytest.mark.parametrize("convert", [torch.Tensor.detach, torch.Tensor.numpy], ids=["torch", "numpy"])
def test_collectives_take_any_dense_format(on_one_node, device, convert):
    if device == "cuda" and convert is torch.Tensor.numpy:
        convert = pytest.importorskip("cupy").from_dlpack

    def rank(job):
        own, both = image(job.rank), torch.stack([image(0), image(1)])
        for orders in itertools.product(ORDERS, repeat=2):
            source = convert(stored_in(orders[job.rank], own.to(device)))
            for collective, expected in [
                (lambda to, source: job.all_reduce(source, to=to), both.sum(0)),
                (lambda to, source: job.broadcast(source, 1, to=to), both[1]),
                (job.all_gather, both.flatten(0, 1)),
                (job.all_to_all, both[:, job.rank]),
                (job.reduce_scatter, both.sum(0)[job.rank : job.rank + 1]),
                (lambda to, source: job.all_to_all_uneven(to, source, [1, 1]), both[:, job.rank]),
            ]:
                to = stored_in(orders[1 - job.rank], torch.zeros_like(expected, device=device))
                collective(convert(to), source)
                assert torch.equal(to.cpu(), expected)
            job.all_reduce(source)
            assert source.tolist() == both.sum(0).tolist()

    on_one_node(rank)


def test_a_non_blocking_transfer_is_finished_with_its_copy_of_a_tensor(on_one_node, device):
    def rank(job):
        other, values = 1 - job.rank, torch.arange(1 << 22, dtype=torch.float32).reshape(-1, 64)
        heap = job.tensor(values.shape, device="cpu")
        request = job.put_nbi(heap, values.to(device).T.contiguous().T, other)
        torch.zeros_like(values, device=device)  # which would take the memory of the copy
        request.wait()
        job.barrier()
        back = torch.zeros_like(values.T.contiguous(), device=device).T
        job.get_nbi(back, heap, other).wait()
        assert torch.equal(back.cpu(), values)
        job.barrier()

    on_one_node(rank)


def test_transfers_take_any_dense_format_on_either_side(launch, device):
    def rank(job):
        memory, arrived, other = job.tensor(48, device=device), job.counter(), 1 - job.rank
        for step, (remote, local) in enumerate(itertools.product(ORDERS, repeat=2), 1):
            model = stored_in(remote, image(0))
            heap = memory.as_strided(model.shape, model.stride())
            source = stored_in(local, image(job.rank + step).to(device))
            job.put_signal(heap, source, other, arrived) if step % 2 else job.put(heap, source, other)
            job.barrier()
            assert torch.equal(heap.cpu(), image(other + step))
            back = torch.zeros_like(source)
            job.get_nbi(back, heap, other).wait() if step % 2 else job.get(back, heap, other)
            assert torch.equal(back, source)
            assert torch.equal(job.peer(heap, job.rank), heap)
            job.barrier()

    launch(rank)


def test_a_format_is_changed_on_the_stream_that_is_given(on_one_node, gpu):
    def rank(job):
        values, stream = stored_in(ORDERS[1], torch.zeros(2, 3, 4, 2, device="cuda")), torch.cuda.Stream()
        own = image(job.rank).cuda()
        job.all_reduce(values)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(100_000_000)
            values.copy_(own)
        job.all_reduce(values, stream=stream)
        stream.synchronize()
        assert torch.equal(values.cpu(), image(0) + image(1))

    on_one_node(rank)


def test_every_dtype_is_allocated_and_moved_and_compared(on_one_node):
    dtypes = {value for value in vars(torch).values() if isinstance(value, torch.dtype)}
    dtypes = sorted((dtype for dtype in dtypes if not str(dtype).startswith("torch.q")), key=str)

    def rank(job):
        warnings.filterwarnings("ignore", "ComplexHalf")
        for dtype, following in itertools.pairwise([*dtypes, dtypes[0]]):
            heap = job.tensor((2, 2), dtype)
            assert (heap.dtype, heap.shape) == (dtype, (2, 2))
            source = torch.full((2 * dtype.itemsize,), job.rank, dtype=torch.uint8).view(dtype)
            job.all_gather(heap.t(), source)
            assert heap.view(torch.uint8).tolist() == [[0] * dtype.itemsize + [1] * dtype.itemsize] * 2
            with pytest.raises(farheap.DisagreementError):
                job.broadcast(torch.zeros(16, dtype=torch.uint8).view(following if job.rank else dtype))
        with pytest.raises(TypeError, match="quantized"):
            job.tensor(1, torch.qint8)
        with pytest.raises(TypeError, match="holds int8 and the source int4"):
            job.put(job.tensor(1, torch.int8), torch.empty(1, dtype=torch.int4), 0)

    on_one_node(rank)


def test_bools_and_complex_numbers_reduce(launch, device):
    def rank(job):
        warnings.filterwarnings("ignore", "ComplexHalf")
        for op, expected in {
            "sum": [0, 1, 1],
            "product": [0, 0, 1],
            "max": [0, 1, 1],
            "xor": [0, 1, 0],
        }.items():
            flags = torch.tensor([False, job.rank == 1, True], device=device)
            job.all_reduce(flags, op)
            assert flags.view(torch.uint8).tolist() == expected
        for dtype in (torch.complex32, torch.complex64, torch.complex128):
            share = torch.zeros(1, dtype=dtype, device=device)
            job.reduce_scatter(share, torch.tensor([1 + 2j, job.rank - 4j]).to(device, dtype))
            assert share.cpu().cdouble().item() == [2 + 4j, 1 - 8j][job.rank]

    launch(rank)


def test_offering_a_tensor_is_no_write(on_one_node):
    def rank(job):
        file = sealable_file(2 << 20)
        saved = torch.frombuffer(mmap.mmap(file, 2 << 20), dtype=torch.float32).fill_(3)
        leaf = torch.ones(1, requires_grad=True)
        loss = (leaf * saved[:1]).sum()
        with farheap.attach(socket=on_one_node.sockets[0]) as endpoint:
            for offer in (job.register, job.adopt, endpoint.export):
                offer(saved)
        loss.backward()
        assert leaf.grad.item() == 3

    on_one_node(rank)


def test_a_tensor_that_is_written_cannot_give_a_wrong_gradient(on_one_node):
    def rank(job):
        heap, ones = job.tensor(2), torch.ones(2)
        with farheap.attach(socket=on_one_node.sockets[0]) as endpoint:
            region = endpoint.export_new(8)
            writes = [
                job.all_reduce,
                job.broadcast,
                lambda to: job.all_gather(to, ones[:1]),
                lambda to: job.all_to_all_uneven(to, ones, [1, 1]),
                lambda to: job.get(to, heap, 1),
                lambda to: job.get_many([(to, heap, 1)]).wait(),
                lambda to: region.get(to),
                lambda to: (endpoint.send(ones, endpoint.peer), endpoint.receive(to).wait()),
            ]
            for write in writes:
                leaf, saved = torch.ones(2, requires_grad=True), torch.ones(2)
                loss, result = (leaf * saved).sum(), leaf + 1
                write(saved), write(result)
                with pytest.raises(RuntimeError, match="modified by an inplace operation"):
                    loss.backward()
                with pytest.raises(RuntimeError, match="farheap has overwritten"):
                    result.sum().backward()

    on_one_node(rank)


def test_only_what_is_written_on_this_rank_counts_as_changed(on_one_node):
    def rank(job):
        heap, source = job.tensor(1), torch.ones(1)
        for call in (
            lambda target: job.put(heap, source, target),
            lambda target: job.put_signal(heap, source, target, job.counter()),
            lambda target: job.signal(heap, target, 1.0),
            lambda target: job.fetch(heap, target, 1.0),
        ):
            before = heap._version
            call(1 - job.rank), job.fetch(heap, job.rank)
            assert heap._version == before
            call(job.rank)
            assert heap._version > before
        assert source._version == 0

        weight = torch.nn.Parameter(torch.full((2,), job.rank + 2.0))
        job.broadcast(weight), job.broadcast(weight[1:])
        loss = weight.square().sum()
        loss.backward()
        job.all_reduce(loss)
        assert (weight.grad.tolist(), loss.item()) == ([4, 4], 16)
        with torch.inference_mode():
            inferred = torch.ones(2, 2).t()
        job.all_reduce(inferred)
        assert inferred.sum() == 8

    on_one_node(rank)


class Wrapper(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, *_, **__):
        return NotImplemented


def with_storage(nbytes):
    tensor = torch.ones(8)[4:]
    tensor.untyped_storage().resize_(nbytes)
    return tensor


#: Words of the error, and what makes a tensor that gets it.
UNFIT = {
    "freed or shrunk": lambda: with_storage(0),
    "needs 32 bytes of storage and has 20": lambda: with_storage(20),
    "sparse_coo": lambda: torch.ones(4).to_sparse(),
    "meta": lambda: torch.ones(4, device="meta"),
    "quantized": lambda: torch.quantize_per_tensor(torch.ones(4), 0.5, 0, torch.qint8),
    "nested": lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(2)]),
    "is a Wrapper": lambda: torch.Tensor._make_wrapper_subclass(Wrapper, (4,)),
    "negated": lambda: torch.ones(4)._neg_view(),
    "conjugated": lambda: torch.ones(4).cfloat().conj(),
    "overlap": lambda: torch.ones(1).expand(4),
    "in place": lambda: (torch.ones(8, requires_grad=True) + 1).chunk(2)[0],
}


def test_an_unfit_tensor_is_refused_by_name_and_the_other_rank_is_told(on_one_node):
    def rank(job):
        warnings.simplefilter("ignore")  # about nested and quantized tensors
        heap = job.tensor(4)
        for words, make in UNFIT.items():
            with pytest.raises((TypeError, ValueError), match=words):
                job.get(make(), heap, 0)
            kind = (TypeError, ValueError) if job.rank else farheap.DisagreementError
            with pytest.raises(
                kind, match=words if job.rank else "called all-reduce.*rank 1 had a bad argument"
            ):
                job.all_reduce(make() if job.rank else torch.ones(4))
        job.barrier()

    on_one_node(rank)


def test_an_operator_that_is_refused_tells_the_other_rank(on_one_node):
    def rank(job):
        good = torch.ones(4)
        for call in (
            lambda: ft.all_reduce(job, with_storage(0)),
            lambda: ft.all_reduce(job, good.to_sparse()),
            lambda: ft.all_reduce(job, good, 5),
            lambda: ft.all_gather(job, [1.0]),
            lambda: ft.all_to_all(job, torch.ones(1, 4)),
        ):
            with pytest.raises((ValueError, RuntimeError) if job.rank else farheap.DisagreementError):
                call() if job.rank else ft.all_reduce(job, good)
        assert ft.all_reduce(job, good).tolist() == [2] * 4

    on_one_node(rank)


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_an_unused_source_has_no_gradient_even_beside_infinities(on_one_node, backend):
    def rank(job):
        source = torch.ones(3, requires_grad=True)
        broadcast = torch.compile(ft.broadcast, fullgraph=True, backend=backend) if backend else ft.broadcast
        broadcast(job, source, 0).backward(torch.tensor([torch.inf, torch.nan, 1]))
        return str(source.grad.tolist())

    assert on_one_node(rank) == ["[inf, nan, 2.0]", "[0.0, 0.0, 0.0]"]
