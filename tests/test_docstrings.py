"""Public docstrings say what is returned, and their examples run."""

import doctest
import inspect
import re

import pytest

import cogfit

SLOW = ("fit", "load", "compare_models", "Fit.predict")


def public_things():
    """Each public function and class, and each class's methods, by name."""
    found = {}
    for package in (cogfit, cogfit.assist, cogfit.catalog, cogfit.checks, cogfit.parts):
        for thing in (getattr(package, name) for name in package.__all__):
            members = inspect.getmembers(thing, inspect.isroutine) if inspect.isclass(thing) else []
            # A field's default function is not a method.
            fields = getattr(thing, "__dataclass_fields__", {})
            methods = [method for name, method in members if not name.startswith("_") and name not in fields]
            for item in [thing, *methods]:
                if hasattr(item, "__qualname__") and (getattr(item, "__module__", None) or "").startswith("cogfit."):
                    found[f"{item.__module__}:{item.__qualname__}"] = item
    return found


def test_a_public_function_says_what_it_returns():
    silent = [
        name
        for name, thing in public_things().items()
        if inspect.isroutine(thing)
        and inspect.signature(thing).return_annotation is not None
        and not re.search(r"\b[Rr]eturns?\b", thing.__doc__ or "")
    ]
    assert silent == []


@pytest.mark.parametrize("slow", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_examples_in_docstrings_run(slow):
    runner = doctest.DocTestRunner(verbose=False)
    for name, thing in public_things().items():
        if (thing.__qualname__ in SLOW) == slow:
            runner.run(doctest.DocTestParser().get_doctest(thing.__doc__ or "", {"cogfit": cogfit}, name, None, 0))
    assert runner.tries and not runner.failures
