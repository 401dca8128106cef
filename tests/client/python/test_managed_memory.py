"""Managed memory as the local side of every call."""

import pytest

import farheap

LENGTHS = (1, 2, 3, 20_000)

in_both_heaps = pytest.mark.parametrize("memory", ["host", "gpu"])


def managed(length, start=None):
    """CuPy counts from `start`, or else fills it with -1. Only ranks import CuPy."""
    import cupy

    array = cupy.ndarray(length, cupy.int32, cupy.cuda.malloc_managed(4 * length))
    array[...] = -1 if start is None else cupy.arange(start, start + length)
    return array


@in_both_heaps
def test_transfers(launch, gpu, memory):
    def rank(job):
        peer = 1 - job.rank
        arrived = job.counter(memory)
        forms = [
            (job.put, job.get),
            (lambda *sides: job.put_nbi(*sides).wait(), lambda *sides: job.get_nbi(*sides).wait()),
            (lambda *sides: job.put_many([sides]).wait(), lambda *sides: job.get_many([sides]).wait()),
            (lambda *sides: job.put_signal(*sides, arrived), job.get),
        ]
        for length in LENGTHS:
            far = job.array(length, "int32", memory)
            for start, (put, get) in enumerate(forms):
                source, to = managed(length, start), managed(length)
                put(far, source, peer)
                job.barrier()
                get(to, far, peer)
                assert to.tolist() == source.tolist(), (length, start)
                job.barrier()

    launch(rank)


def test_collectives(launch, gpu):
    def rank(job):
        for length in LENGTHS:
            source = managed(2 * length, 1000 * job.rank)
            first, second = (list(range(start, start + 2 * length)) for start in (0, 1000))
            mine = slice(job.rank * length, (job.rank + 1) * length)
            sums = [a + b for a, b in zip(first, second, strict=True)]
            symmetric = job.array(2 * length, "int32", "gpu")
            job.put(symmetric, source, job.rank)
            for given in (source, symmetric):
                to = managed(2 * length)
                job.all_reduce(given, to=to)
                assert to.tolist() == sums
                job.broadcast(given, 1, to=to)
                assert to.tolist() == second
                job.all_to_all(to, given)
                assert to.tolist() == first[mine] + second[mine]
                to = managed(2 * length)
                assert job.all_to_all_uneven(to, given, [length, length]) == [length, length]
                assert to.tolist() == first[mine] + second[mine]
                to = managed(4 * length)
                job.all_gather(to, given)
                assert to.tolist() == first + second
                to = managed(length)
                job.reduce_scatter(to, given)
                assert to.tolist() == sums[mine]

    launch(rank)


@in_both_heaps
def test_regions_and_messages(launch, gpu, memory):
    def rank(job):
        with farheap.attach_ranks(job) as endpoint:
            peer = endpoint.peer_of(1 - job.rank)
            own = endpoint.export_new(4 * max(LENGTHS), memory)
            endpoint.send(own.handle.encode(), peer).wait()
            far = endpoint.open_handle(bytes(endpoint.receive().wait().parts[0]).decode())
            for length in LENGTHS:
                source, to = managed(length, length), managed(length)
                far.put(source)
                far.get(to)
                assert to.tolist() == source.tolist()
                to = managed(length)
                receive = endpoint.receive(to)
                endpoint.send(source, peer).wait()
                receive.wait()
                assert to.tolist() == source.tolist()
            job.barrier()

    launch(rank)
