"""Recognising a user's function, so that a study is not resumed with other code or settings."""

import functools
import hashlib
import inspect
import numbers
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

DEEPEST = 8
# What a function changes as it runs, such as a count of its calls, is no part of its identity.
CHANGED = re.compile(
    r"(\w+)(?:\[[^]]*] *[-+]?=(?!=)| *[-+]=|\.(?:append|extend|add|update|setdefault)\()"
)


def fingerprint(function: Any) -> str:
    return hashlib.sha256(repr(_outline(function, DEEPEST)).encode()).hexdigest()[:16]


def _outline(value: Any, depth: int, changed: Any = ()) -> Any:
    """Plain data that are the same in every run of the same program."""
    inner = functools.partial(_outline, depth=depth - 1)
    if value is None or isinstance(value, numbers.Number | str | bytes | range | np.generic):
        return value
    if not depth or inspect.ismodule(value) or inspect.isclass(value) or inspect.isbuiltin(value):
        return getattr(value, "__name__", type(value).__name__)
    if isinstance(value, pd.DataFrame | pd.Series):
        return inner(pd.util.hash_pandas_object(value).to_numpy())
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return (
            inner(array.tolist())
            if array.dtype == object
            else hashlib.sha256(array.tobytes()).digest()
        )
    if isinstance(value, Mapping):
        return [(inner(name), inner(own)) for name, own in value.items() if name not in changed]
    if isinstance(value, list | tuple):
        return list(map(inner, value))
    if isinstance(value, set | frozenset):
        return sorted(repr(inner(own)) for own in value)
    if isinstance(value, functools.partial):
        return inner([value.func, value.args, value.keywords])
    if inspect.iscode(value):
        return inner([value.co_code, value.co_names, value.co_consts])
    if inspect.isfunction(value):
        return _function(value, depth)
    if inspect.ismethod(value):
        return inner(value.__func__), inner(value.__self__, changed=_changed(value.__func__))
    method = type(value).__call__ if callable(value) else None
    # A leading or trailing underscore marks private state, or what scikit-learn has fitted.
    state = {k: v for k, v in getattr(value, "__dict__", {}).items() if k == k.strip("_")}
    code = getattr(value, "__wrapped__", method)
    return type(value).__name__, inner(code), inner(state, changed={*changed, *_changed(code)})


def _source(function: Any) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):  # typed at a prompt
        return ""


def _changed(function: Any) -> list[str]:
    return CHANGED.findall(_source(function))


def _function(function: Any, depth: int) -> Any:
    """Its code, its defaults, and the values and helpers that it takes from around it."""
    source, around = _source(function), inspect.getclosurevars(function)
    # Lambdas on one line share their source, so they are told apart by their compiled code.
    code = source if source and function.__name__ != "<lambda>" else function.__code__
    used = {
        name: own
        for name in sorted(function.__globals__.keys() & _names(function.__code__))
        if not callable(own := function.__globals__[name])
        or getattr(own, "__module__", None) in (function.__module__, "functools")
    }
    used = {k: v for k, v in (used | dict(around.nonlocals)).items() if v is not function}
    defaults = [code, function.__defaults__, function.__kwdefaults__]
    return _outline(defaults, depth), _outline(used, depth - 1, CHANGED.findall(source))


def _names(code: Any) -> set[str]:
    return set(code.co_names).union(*(_names(own) for own in code.co_consts if inspect.iscode(own)))
