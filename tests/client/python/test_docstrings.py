"""The API reference is generated from docstrings, so every public name must have its own."""

import inspect

import pytest

import farheap
import farheap.torch


def is_ours(cls):
    return cls.__module__.startswith("farheap.")


def public_docstrings(module):
    """Yields the name and docstring of each public function, class, method and property."""
    for name in module.__all__:
        value = getattr(module, name)
        yield name, value.__doc__
        bases = value.__mro__ if inspect.isclass(value) else ()
        for base in filter(is_ours, bases):
            for member_name, member in vars(base).items():
                is_documentable = isinstance(member, property) or inspect.isroutine(member)
                if is_documentable and not member_name.startswith("_"):
                    yield f"{name}.{member_name}", member.__doc__


@pytest.mark.parametrize(
    ("module", "expected"),
    [(farheap, {"join", "Job.put", "Job.barrier", "Region.count", "Array.shape"}), (farheap.torch, {"wait"})],
    ids=["farheap", "farheap.torch"],
)
def test_every_public_name_has_a_docstring(module, expected):
    docstrings = list(public_docstrings(module))
    assert expected <= {name for name, _ in docstrings}
    # dataclasses and nanobind put a signature in the place of a missing docstring, and it has no full stop.
    assert [name for name, text in docstrings if not (text or "").rstrip().endswith(".")] == []
    assert module.__doc__
