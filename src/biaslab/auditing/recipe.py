"""What an audit was asked, as plain data, and how to ask it again."""

import shlex
from collections.abc import Mapping
from dataclasses import fields

import numpy as np
from numpyro.distributions import Distribution

from biaslab.estimands.summaries import Record
from biaslab.io.tables.spelling import joined_list
from biaslab.models.priors import describe

from .request import OPTIONS, Request


def settings_of(request: Request) -> Record:
    """The arguments that are set."""
    implied = "family" if request.outcome.is_label else "link"
    return {
        option.name: _plain(value)
        for part in request
        for option in fields(part)
        for value in [getattr(part, option.name)]
        if option.name != implied and value is not None and (value or option.default is not False)
    }


def as_python(settings: Record) -> str:
    arguments = "".join(f"    {name}={value!r},\n" for name, value in settings.items())
    return f"biaslab.audit(\n    table,\n{arguments})"


def as_command(settings: Record, file_name: str) -> str:
    if file_name.startswith("-"):  # which would be read as an option
        file_name = f"./{file_name}"
    words = [f"biaslab audit {shlex.quote(file_name)}"]
    for name, value in settings.items():
        option = "--" + name.replace("_", "-")
        if OPTIONS[name].default is False:
            words.append(option)
        else:
            words += [f"{option}={shlex.quote(text)}" for text in _as_typed(name, value)]
    return " \\\n    ".join(words)


def _as_typed(name: str, value: object) -> list[str]:
    """The texts to give to an option, one for each time that a command repeats it."""
    if isinstance(value, dict):
        pairs = [f"{key}={item}" for key in value for item in np.atleast_1d(value[key])]
        return _as_typed(name, pairs) if name == "missing" else pairs
    if not isinstance(value, list):
        return [str(value)]
    if name == "compare":
        return value
    if name == "missing":
        return [joined_list([token]) for token in value or [""]]
    joiner = {"reference": " & ", "group": ","}.get(name)
    return [joiner.join(map(str, value)) if joiner else joined_list(value)]


def _plain(value: object) -> object:
    if isinstance(value, Distribution):
        return describe(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    if np.iterable(value) and not isinstance(value, str):
        return [_plain(item) for item in value]
    return value
