"""Keeping a process's names apart from those of our own arguments, which share their keywords."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from biaslab._core.errors import InputError

from .process import Process

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def unambiguous(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a function that takes a process first, and its setting among keywords of its own."""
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
