"""Every public name has an example in its docstring, and every example in the package runs."""

import doctest
import inspect
import io
import re
from importlib import import_module
from pathlib import Path

import pytest

import driftsieve as ds

PACKAGE = Path(ds.__file__).parent
REFERENCE = (Path(__file__).parents[1] / "docs" / "reference.md").read_text(encoding="utf-8")


def public_names():
    """All that the package exports, and the methods that the reference shows being called."""
    yield from ds.__all__
    for owner in (ds.Detector, ds.SubsetScorer):
        for name, _ in inspect.getmembers(owner, inspect.isfunction):
            if re.search(rf"[`.]{name}\(", REFERENCE) and not name.startswith("_"):
                yield f"{owner.__name__}.{name}"


def examples():
    for path in sorted(PACKAGE.rglob("*.py")):
        if ">>>" in path.read_text(encoding="utf-8"):
            name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
            found = doctest.DocTestFinder().find(import_module(name.removesuffix(".__init__")))
            yield from (pytest.param(each, id=each.name) for each in found if each.examples)


@pytest.mark.parametrize("name", list(public_names()))
def test_help_on_a_public_name_shows_an_example_of_it(name):
    owner, _, method = name.partition(".")
    shown = getattr(getattr(ds, owner), method) if method else getattr(ds, owner)
    found = doctest.DocTestParser().get_examples(shown.__doc__ or "")
    assert found and not any(each.options.get(doctest.SKIP) for each in found)
    assert (method or owner).lower() in "".join(each.source for each in found).lower()


@pytest.mark.parametrize("example", list(examples()))
def test_an_example_runs_as_shown(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if example.name.split(".")[-1] in ds.__all__:
        example.globs = {}  # a reader can paste it as it is
    if example.name.endswith("export_onnx"):
        pytest.importorskip("onnx")
    report = io.StringIO()
    assert not doctest.DocTestRunner().run(example, out=report.write).failed, report.getvalue()
