"""Docstrings' examples run, and the main classes' docstrings name their arguments."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import kerax

ROOT = Path(__file__).parents[1]
PROMPTS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): len(prompts)
    for path in sorted(ROOT.glob("kerax/**/*.py"))
    if (prompts := re.findall(r"^\s*>>> +[^#\s]", path.read_text("utf-8"), re.M))
}
DOCUMENTED = {
    "Model": [kerax.Model],
    "Trainer": [kerax.Trainer],
    "Dataset": [kerax.data.Dataset],
    "callbacks": [getattr(kerax.callbacks, name) for name in kerax.callbacks.__all__],
}


def doctests_of(module):
    found = doctest.DocTestFinder().find(importlib.import_module(module), globs={})
    return [test for test in found if test.examples]


DOCTESTS = {test.name: test for module in PROMPTS for test in doctests_of(module)}


@pytest.mark.parametrize("name", DOCTESTS)
def test_an_example_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DOCTESTS[name].globs = {"__name__": "__main__", "kerax": kerax, "np": np}
    flags, report = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE, []
    runner = doctest.DocTestRunner(verbose=False, optionflags=flags)
    assert not runner.run(DOCTESTS[name], out=report.append).failed, "".join(report)


def test_no_example_is_where_doctest_does_not_look():
    found = {module: sum(len(test.examples) for test in doctests_of(module)) for module in PROMPTS}
    assert found == PROMPTS


def names_in(docstring):
    """The words in backticks, and those that head an entry of an `Args:` list."""
    prose = re.sub(r"^ *>>>.*(\n.+)*", "", docstring, flags=re.M)
    lists = "".join(re.findall(r"^Args:\n((?: +.*\n?|\n)+)", prose, re.M))
    heads = re.findall(r"^ {2,4}([\w*][\w*, ]*):", lists, re.M)
    return set(re.findall(r"\w+", " ".join(heads + re.findall(r"`([^`]+)`", prose))))


def arguments_of(classes):
    """Whether each argument is named. A method that several of the classes inherit counts once."""
    functions = {}
    for cls in classes:
        functions[cls.__name__] = cls.__init__, inspect.getdoc(cls)
        for name, method in inspect.getmembers(cls, inspect.isroutine):
            if callable(method) and not name.startswith("_"):
                functions[method.__qualname__] = method, inspect.getdoc(method)
    return {
        f"{owner}({name})": name in names_in(docstring or "")
        for owner, (function, docstring) in functions.items()
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self"
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


@pytest.mark.parametrize("group", DOCUMENTED)
def test_docstrings_name_nine_arguments_in_ten(group):
    arguments = arguments_of(DOCUMENTED[group])
    missing = [argument for argument, is_named in arguments.items() if not is_named]
    assert len(missing) <= len(arguments) / 10, (
        f"{len(missing)} of {len(arguments)} arguments are named neither in backticks nor in an "
        f"`Args:` list: {', '.join(missing)}"
    )


def test_a_plain_word_or_an_example_names_no_argument():
    docstring = "Fits x to `y`.\n\nArgs:\n    a, b: Sizes,\n        note: c.\n\n>>> fit(d='`e`')\n"
    assert names_in(docstring) == {"y", "a", "b"}
