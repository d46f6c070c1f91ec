"""Refusing a keyword that could mean either a process's parameter or a function's argument."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from biaslab._core.errors import InputError

from .process import Process

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def unambiguous(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a function that takes a process first, and its setting among other keywords."""
    keywords = inspect.signature(function).parameters

    @functools.wraps(function)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        process = args[0] if args else kwargs.get("process")
        names = (*process.parameters, *process.options) if isinstance(process, Process) else ()
        for name in names:
            if name in kwargs and name in keywords:
                raise InputError(
                    f"{name!r} is both an argument of {function.__name__} and a name in the "
                    "process, so it is unclear which is meant. Rename it in the model."
                )
        return function(*args, **kwargs)

    return checked
