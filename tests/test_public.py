"""What an editor and `help()` see."""

import ast
import inspect
import re
from importlib.metadata import version
from pathlib import Path

import pytest

import rulewright

REFERENCE = (Path(__file__).parents[1] / "docs" / "reference.md").read_text(encoding="utf-8")


def test_type_checkers_are_shown_the_names_that_load_lazily():
    imports = [node for node in ast.walk(ast.parse(inspect.getsource(rulewright))) if isinstance(node, ast.ImportFrom)]
    shown = {name.asname: node.module for node in imports for name in node.names if name.asname}
    assert shown == {name: getattr(rulewright, name).__module__ for name in rulewright.__all__}


def test_the_version_is_the_installed_one():
    assert rulewright.__version__ == version("rulewright")


def callables_of(public):
    yield public
    for name, member in inspect.getmembers(public, inspect.isfunction) if inspect.isclass(public) else ():
        if not name.startswith("_") and member.__module__.startswith("rulewright") and member.__name__ == name:
            yield member


@pytest.mark.parametrize("name", rulewright.__all__)
def test_every_public_name_is_documented_with_its_parameters(name):
    assert f"`{name}" in REFERENCE
    for each in callables_of(getattr(rulewright, name)):
        text = inspect.getdoc(each)
        assert text, each
        if inspect.isfunction(each) or hasattr(each, "get_params"):
            for parameter in inspect.signature(each).parameters.keys() - {"self"}:
                assert re.search(rf"^[\w, *]*\b{parameter}\b", text, re.MULTILINE), (each, parameter)
