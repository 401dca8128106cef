"""What `tools/dev release` has left in dist/release/, unpacked outside the checkout."""

import sys
import tempfile
from pathlib import Path

import pytest
from release_files import artefact, run


@pytest.fixture(scope="session")
def outside():
    with tempfile.TemporaryDirectory(prefix="farheap-release-") as folder:
        yield Path(folder).resolve()


@pytest.fixture(scope="session")
def environment(outside):
    """A new virtual environment that has only the wheel."""
    folder = outside / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(sys.executable, "-m", "pip", "--python", folder, "install", "--no-index", artefact("*.whl"))
    return folder


@pytest.fixture(scope="session")
def wheel(environment):
    return next(environment.glob("lib/python*/site-packages/farheap"))


@pytest.fixture(scope="session")
def tarball(outside):
    run("tar", "-C", outside, "-xf", artefact("*.tar.xz"))
    return next(outside.glob("farheap-*"))


@pytest.fixture(scope="session")
def package(outside):
    run("dpkg-deb", "--extract", artefact("*.deb"), outside / "package")
    return outside / "package/usr"


@pytest.fixture(params=["wheel", "tarball", "package"])
def prefix(request):
    """The folder that has bin/ and lib/, for each form of the release."""
    return request.getfixturevalue(request.param)
