"""Recognising a user's function or object again, and telling it from any that could differ."""

import copyreg
import functools
import hashlib
import inspect
import numbers
import sys
import types
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

DEEPEST = 100  # well within Python's recursion limit
LIBRARY_FOLDERS = ("site-packages", "dist-packages")

# The fingerprint that a study left a function with -> the one that the function came with
_before_use: dict[str, str] = {}


def fingerprint(value: object) -> str:
    """A digest that is the same in every run of the same program."""
    digest = _digest(value)
    return _before_use.get(digest, digest)


@contextmanager
def in_use(functions: Sequence[object]) -> Iterator[None]:
    """What functions do to themselves in here, such as counting calls, keeps their identity."""
    before = list(map(fingerprint, functions))
    try:
        yield
    finally:
        for function, original in zip(functions, before, strict=True):
            _before_use.setdefault(original, original)
            _before_use.setdefault(_digest(function), original)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(_Outliner().outline(value)).encode()).hexdigest()[:16]


class _Outliner:
    """Reduces objects to plain data. An object that is met again is named by its number."""

    def __init__(self) -> None:
        self.met: dict[int, tuple[int, object]] = {}  # holds each, so that its id is not reused
        self.depth = 0

    def outline(self, value: object) -> object:
        if value is None or isinstance(value, numbers.Number | str | bytes | range | np.generic):
            return value
        if inspect.ismodule(value) or self.depth > DEEPEST:
            return getattr(value, "__name__", type(value).__name__)
        if not isinstance(value, tuple | frozenset):  # Python shares equal ones as it pleases
            if id(value) in self.met:
                return "again", self.met[id(value)][0]
            self.met[id(value)] = len(self.met), value
        self.depth += 1
        try:
            return self._parts(value)
        finally:
            self.depth -= 1

    def _parts(self, value: object) -> object:
        outline = self.outline
        if inspect.isclass(value):
            return self._class(value)
        if inspect.isfunction(value):
            return self._function(value)
        if inspect.ismethod(value):
            return outline([value.__func__, value.__self__])
        if inspect.isbuiltin(value):
            return value.__name__, outline(value.__self__)
        if inspect.iscode(value):
            return outline([value.co_code, value.co_names, value.co_consts])
        if isinstance(value, functools.partial):
            return outline([value.func, value.args, value.keywords])
        if isinstance(value, staticmethod | classmethod):
            return outline(value.__func__)
        if isinstance(value, property):
            return outline(value.fget)
        if isinstance(value, Mapping):
            return [(outline(name), outline(item)) for name, item in value.items()]
        if isinstance(value, list | tuple):
            return list(map(outline, value))
        if isinstance(value, set | frozenset):
            return sorted(map(_digest, value))
        if isinstance(value, pd.DataFrame | pd.Series):
            return outline([value.to_numpy(), *(axis.to_numpy() for axis in value.axes)])
        if hasattr(type(value), "__array__"):
            return self._array(value)
        if wrapped := getattr(value, "__dict__", {}).get("__wrapped__"):  # jax.jit, functools.cache
            return outline(wrapped)
        return outline([type(value), _state(value)])

    def _array(self, value: Any) -> object:
        if str(getattr(value, "dtype", "")).startswith("key<"):  # a JAX key hides its numbers
            import jax

            value = jax.random.key_data(value)
        array = np.asarray(value)
        if array.dtype == object:
            return self.outline(array.tolist())
        return array.shape, array.dtype.str, hashlib.sha256(array.tobytes()).digest()

    def _class(self, kind: type) -> object:
        methods = [member for member in vars(kind).values() if inspect.isfunction(member)]
        if _in_library(kind) or (methods and all(map(_in_library, methods))):
            return kind.__name__
        members = {
            name: member
            for name, member in vars(kind).items()
            if not name.startswith(("__", "_abc_")) or inspect.isfunction(member)
        }
        return kind.__name__, self.outline([members, kind.__bases__])

    def _function(self, function: types.FunctionType) -> object:
        """Its code, its defaults, and the values and helpers that it takes from around it."""
        if _is_exported(function):  # so that rewording its docstring leaves a folder resumable
            return "biaslab", function.__name__
        # A library's globals are its caches and constants, and no setting of the user's.
        names = set() if _in_library(function) else _names(function.__code__)
        used = {
            name: function.__globals__[name]
            for name in sorted(function.__globals__.keys() & names)
            if not _imported(function.__globals__[name], function.__module__)
        }
        around = {
            name: item
            for name, item in (used | _enclosed(function)).items()
            if item is not function
        }
        # Lambdas on one line share their source, so they are told apart by their compiled code.
        code = (function.__name__ != "<lambda>" and _source(function)) or function.__code__
        definition = self.outline([code, function.__defaults__, function.__kwdefaults__])
        return definition, self.outline(around | _attributes(function))


def _in_library(definition: type | types.FunctionType) -> bool:
    if inspect.isfunction(definition):
        file = definition.__code__.co_filename
    elif definition.__module__ == "__main__":
        return False
    else:
        module = inspect.getmodule(definition)
        file = getattr(module, "__file__", inspect.__file__) if module else ""
    standard_library = inspect.__file__.removesuffix("inspect.py")
    ours = str(definition.__module__).partition(".")[0] == "biaslab"
    return ours or file.startswith(standard_library) or any(f in file for f in LIBRARY_FOLDERS)


def _is_exported(function: types.FunctionType) -> bool:
    """Whether it is one of biaslab's public functions, and no wrapper that copies such a name."""
    if not str(function.__module__).startswith("biaslab."):
        return False
    return getattr(sys.modules["biaslab"], function.__name__, None) is function


def _imported(value: object, module: str) -> bool:
    """Whether a global is a function or class from elsewhere, which has no settings of its own."""
    named = callable(value) and hasattr(value, "__name__") and not inspect.ismethod(value)
    made_to_order = inspect.isfunction(value) and "<locals>" in value.__qualname__
    return named and not made_to_order and getattr(value, "__module__", None) != module


def _enclosed(function: types.FunctionType) -> dict[str, object]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}


def _attributes(value: object) -> dict[str, object]:
    """An object's attributes, less those that only cache a property."""

    def cached(name: str) -> bool:
        member = inspect.getattr_static(type(value), name, None)
        return hasattr(member, "__get__") and not inspect.isfunction(member)

    attributes = getattr(value, "__dict__", {})
    return {name: attributes[name] for name in sorted(attributes) if not cached(name)}


def _state(value: object) -> object:
    """What pickling would record of an object. Nothing is pickled or rebuilt."""
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        recipe: Any = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:  # a lock or an open file, which holds no setting
        return _attributes(value)
    if isinstance(recipe, str):
        return recipe
    arguments, state, items = recipe[1], next(iter(recipe[2:]), None), recipe[3:]
    if isinstance(state, dict):
        kept, every = _attributes(value), getattr(value, "__dict__", {})
        state = {name: state[name] for name in state if name in kept or name not in every}
    return arguments, state, [list(part) for part in items if isinstance(part, Iterator)]


def _source(function: types.FunctionType) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):  # typed at a prompt
        return ""


def _names(code: types.CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if inspect.iscode(constant))
    return set(code.co_names).union(*inner)
