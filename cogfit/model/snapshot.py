"""`Snapshot`: the code and the values that some Python functions can reach, at one moment."""

import argparse
import dis
import hashlib
import os
import random
import site
import sys
import sysconfig
import types
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

MOST_OWNERS, DEEPEST = 20_000, 20
GENERATORS = np.random.RandomState, np.random.BitGenerator, random.Random
RANDOM_MODULES = "numpy.random.", "random.", "secrets."
_PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(...)})
_LOADS = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"})
_ATTRIBUTES = frozenset({"LOAD_ATTR", "LOAD_METHOD"})
_PACKAGE = str(Path(__file__).parents[1])


class Snapshot:
    """It follows globals, closures, defaults, attributes and containers. It does not see into a file that is read.

    An *owner* is a function, class, module or object. In a library's code only what the library was given is followed.
    An object can say what matters about it by a method `watched_parts()`, which returns a dict.

    Attributes:
        owners: each owner that was reached, in a repeatable order.
        values: for each owner, the text or digest of each value that it holds, by name.
        links: the position of each owner, every time that it was met.
        code: the user's code objects.
        generators: the random number generators.
        random_lines: the files and lines at which the user's code names a part of a module of random numbers.
    """

    def __init__(self, *roots: object, read_arrays: bool = True) -> None:
        self.owners: list[Any] = []
        self.values: list[dict[str, str]] = []
        self.links: list[int] = []
        self.code: list[types.CodeType] = []
        self.generators: list[Any] = []
        self.random_lines: set[tuple[str, int]] = set()
        self._positions: dict[int, int] = {}
        self._read_arrays = read_arrays
        self._own_packages = set(map(_installed_package, roots))
        self._text(types.SimpleNamespace(**{f"root{index}": root for index, root in enumerate(roots)}))
        while len(self.values) < min(len(self.owners), MOST_OWNERS):
            parts = self._parts(self.owners[len(self.values)])
            self.values.append({name: self._text(value) for name, value in parts.items()})

    def digest(self, earlier: "Snapshot | None" = None) -> str:
        """Return a digest of everything, or of what is as it was `earlier`, which leaves out a count of calls."""
        if earlier is None:
            return _digest(repr((self.values, self.links)))
        pairs = zip(self.values, earlier.values, strict=False)
        return _digest(repr([[part for part in now.items() if part in then.items()] for now, then in pairs]))

    def code_digest(self) -> str:
        """Return a digest of the user's code and of the files that hold it, whatever values it meets."""
        texts = [_code_text(code) for code in self.code]
        for file in {code.co_filename for code in self.code}:
            with suppress(OSError, ValueError):
                texts.append(hashlib.sha256(Path(file).read_bytes()).hexdigest())
        return _digest(repr(sorted(set(texts))))

    def _text(self, value: Any, around: tuple[int, ...] = ()) -> str:
        """`around` has the containers that the value lies in."""
        kind = type(value)
        if kind in _PLAIN or issubclass(kind, np.generic | PurePath):
            return repr(value)
        if issubclass(kind, np.ndarray | pd.DataFrame | pd.Series | pd.Index) or isinstance(value, jax.Array):
            return self._array_text(value, around) if self._read_arrays else "array"
        if issubclass(kind, np.random.Generator):
            return self._text(value.bit_generator)
        if issubclass(kind, GENERATORS):
            self.generators.append(value)
            return "generator"
        if id(value) in around or len(around) > DEEPEST:
            return "..."
        inside = (*around, id(value))
        if not hasattr(kind, "watched_parts") and (items := _items(value)) is not None:
            plain = set(map(type, items)) <= _PLAIN
            texts = list(map(repr, items)) if plain else [self._text(item, inside) for item in items]
            text = _digest(repr(sorted(texts) if issubclass(kind, set | frozenset) else texts))
            # The user's own kind of container may have methods and attributes too.
            return text if self._is_library(kind) else text + self._owner_text(value)
        return self._owner_text(value)

    def _owner_text(self, owner: Any) -> str:
        if id(owner) not in self._positions:
            self._positions[id(owner)] = len(self.owners)
            self.owners.append(owner)
        self.links.append(self._positions[id(owner)])
        if isinstance(owner, types.FunctionType):
            return owner.__qualname__ + _code_text(owner.__code__)
        named = isinstance(owner, type | types.ModuleType | types.BuiltinFunctionType | np.ufunc)
        return owner.__name__ if named else type(owner).__name__

    def _array_text(self, array: Any, around: tuple[int, ...]) -> str:
        if isinstance(array, pd.DataFrame):
            return self._text([array.index, *array.items()], around)
        if isinstance(array, pd.Series):
            return self._text([array.index, array.to_numpy()], around)
        if isinstance(array, jax.Array):
            if isinstance(array, jax.core.Tracer) or array.is_deleted():
                return "array"
            is_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
            array = jax.random.key_data(array) if is_key else array
        values = np.asarray(array)
        if values.dtype.hasobject:
            return self._text(values.tolist(), around)
        return f"{values.dtype.str}{values.shape}{zlib.crc32(values.ravel().view(np.uint8).data)}"

    def _parts(self, owner: Any) -> dict[str, Any]:
        if isinstance(owner, types.FunctionType):
            return self._function_parts(owner)
        if isinstance(owner, types.MethodType):
            return {"function": owner.__func__, "self": owner.__self__}
        if isinstance(owner, types.BuiltinFunctionType):
            return {"self": owner.__self__}
        if isinstance(owner, partial):
            return {"function": owner.func, "arguments": owner.args, **owner.keywords}
        if isinstance(owner, property):
            return {"function": owner.fget}
        if isinstance(owner, staticmethod | classmethod):
            return {"function": owner.__func__}
        if isinstance(owner, type | types.ModuleType):
            return {} if self._is_library(owner) else _members(owner)
        if hasattr(type(owner), "watched_parts"):
            return owner.watched_parts()
        return self._object_parts(owner)

    def _function_parts(self, function: types.FunctionType) -> dict[str, Any]:
        code, parts = function.__code__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):
                parts[name] = cell.cell_contents
        defaults = {"(defaults)": [function.__defaults__, function.__kwdefaults__]}
        if self._is_library_file(code.co_filename):
            return parts | defaults
        self.code.append(code)
        closure, uses = dict(parts), _uses(code)
        for line, (name, *attributes) in uses.chains:
            scope = closure if name in closure else function.__globals__
            if name not in scope:
                continue
            value = scope[name]
            while attributes and isinstance(value, types.ModuleType) and hasattr(value, attributes[0]):
                name, value = f"{name}.{attributes[0]}", getattr(value, attributes.pop(0))
            parts[name] = value
            if _gives_random_numbers(value):
                self.random_lines.add((code.co_filename, line))
        imported = {f"(import {name})": sys.modules.get(name) for name in uses.imports}
        return parts | defaults | imported | {"(attributes)": vars(function)}

    def _object_parts(self, owner: Any) -> dict[str, Any]:
        kind = type(owner)
        attributes = _attributes(owner)
        if "__wrapped__" in attributes:
            return {"function": attributes["__wrapped__"]}
        if not self._is_library(kind):
            return attributes | {"(class)": kind}
        if kind.__module__.partition(".")[0] in sys.stdlib_module_names:
            return attributes if issubclass(kind, types.SimpleNamespace | argparse.Namespace) else {}
        # A value that a library works out on first use is no edit.
        return {name: value for name, value in attributes.items() if not _is_lazy(getattr(kind, name, None))}

    def _is_library(self, owner: type | types.ModuleType) -> bool:
        name = owner.__name__ if isinstance(owner, types.ModuleType) else str(owner.__module__)
        module = owner if isinstance(owner, types.ModuleType) else sys.modules.get(name)
        if file := getattr(module, "__dict__", {}).get("__file__"):
            return self._is_library_file(file)
        top = name.partition(".")[0]
        if top != name and top in sys.modules:
            return self._is_library(sys.modules[top])
        return top in sys.stdlib_module_names

    def _is_library_file(self, file: str) -> bool:
        package = _package_of(file)
        return package is not None and (package in ("cogfit", "") or package not in self._own_packages)


class _Uses(NamedTuple):
    """`chains` has each use of an outside name: its line, and the name with the attributes that follow it."""

    chains: list[tuple[int, list[str]]]
    imports: list[str]


@lru_cache(4096)
def _uses(code: types.CodeType) -> _Uses:
    uses = _Uses([], [])
    for part in _nested(code):
        chain: list[str] | None = None
        for step in dis.get_instructions(part):
            if step.opname in _LOADS:
                chain = [step.argval]
                uses.chains.append(((step.positions and step.positions.lineno) or part.co_firstlineno, chain))
            elif step.opname in _ATTRIBUTES and chain is not None:
                chain.append(step.argval)
            elif step.opname != "EXTENDED_ARG":
                chain = None
            if step.opname == "IMPORT_NAME":
                uses.imports.append(step.argval)
    return uses


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


@lru_cache(4096)
def _code_text(code: types.CodeType) -> str:
    parts = []
    for part in _nested(code):
        constants = [constant for constant in part.co_consts if not isinstance(constant, types.CodeType)]
        ordered = [sorted(map(repr, value)) if isinstance(value, frozenset) else value for value in constants]
        parts.append((part.co_code, part.co_names, ordered))
    return _digest(repr(parts))


def _items(value: Any) -> list[Any] | None:
    """A container's contents, with a mapping's keys. They are copied in one step, as another thread may add to them."""
    if isinstance(value, list | tuple | set | frozenset | deque):
        return list(value)
    if isinstance(value, dict | types.MappingProxyType) or value is os.environ:
        return [part for pair in list(value.items()) for part in pair]
    return None


def _attributes(owner: Any) -> dict[str, Any]:
    """They are read without running any of the owner's own code."""
    found = {}
    with suppress(AttributeError, TypeError):
        found = dict(object.__getattribute__(owner, "__dict__"))
    for kind in type(owner).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with suppress(AttributeError):
                    found[name] = slot.__get__(owner)
    return found


def _members(owner: type | types.ModuleType) -> dict[str, Any]:
    """Python's own entries, such as `__dict__`, are left out, but not methods such as `__call__`."""
    members = dict(vars(owner))
    found = {name: value for name, value in members.items() if not name.startswith("__") or callable(value)}
    return found | {"(bases)": owner.__bases__} if isinstance(owner, type) else found


def _is_lazy(member: object) -> bool:
    return hasattr(member, "__get__") and not isinstance(member, types.MemberDescriptorType) and not callable(member)


def _gives_random_numbers(value: object) -> bool:
    """`Generator` is only a type, which code may test for."""
    module = getattr(value, "__module__", None) if callable(value) else None
    return f"{module}.".startswith(RANDOM_MODULES) and value is not np.random.Generator


def _installed_package(function: Any) -> str | None:
    """A lab may have installed the package that holds its model."""
    while isinstance(function, partial):
        function = function.func
    if isinstance(function, types.MethodType) and "__wrapped__" in (held := _attributes(function.__self__)):
        return _installed_package(held["__wrapped__"])
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    return _package_of(getattr(module, "__file__", None) or "")


@cache
def _package_of(file: str) -> str | None:
    """The installed package that a file belongs to: "" for Python's own, and None for a file of the user's."""
    path = Path(file)
    if path.is_relative_to(_PACKAGE):
        return "cogfit"
    for folder in (*site.getsitepackages(), site.getusersitepackages()):
        if path.is_relative_to(folder):
            return path.relative_to(folder).parts[0]
    return "" if file.startswith("<frozen") or path.is_relative_to(sysconfig.get_path("stdlib")) else None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
