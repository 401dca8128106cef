"""The container image, read back from its archive."""

import pytest
from release_files import artefact, checksum_in, run

JACOBI = ["farheap-jacobi", "--size", "64", "--iters", "50"]


@pytest.fixture(scope="module")
def inside(outside):
    """The words that run a command in a container of the image."""
    buildah = ["buildah", "--root", outside / "images", "--runroot", outside / "run", "--storage-driver=vfs"]
    container = run(*buildah, "from", "--quiet", f"oci-archive:{artefact('*-image.tar')}").strip()
    yield [*buildah, "run", "--isolation=chroot", container, "--"]
    run(*buildah, "rm", container)
    run(*buildah, "rmi", "--all")


@pytest.mark.parametrize("transport", ["ucx", "libfabric"])
def test_jacobi_runs_over_two_nodes(inside, transport):
    four = run(*inside, "farheap", "run", "-n4", "--nodes=2", "--transport", transport, "--", *JACOBI)
    assert "direct path to rank 0, proxied path to rank 2" in four
    assert checksum_in(four) == checksum_in(run(*inside, "farheap", "run", "-n1", "--", *JACOBI))


def test_its_only_transports_are_those_of_the_package(inside):
    found = run(*inside, "find", "/usr", "-name", "libucp.so*", "-o", "-name", "libfabric.so*")
    assert sorted(found.split()) == ["/usr/lib/farheap/libfabric.so.1", "/usr/lib/farheap/libucp.so.0"]
