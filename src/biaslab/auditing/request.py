"""What an audit was asked, and how to ask it again."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpyro.distributions import Distribution

from biaslab.io.tables.spelling import joined_list
from biaslab.models.priors import describe


class Request(NamedTuple):
    """The arguments of `audit`, which documents them."""

    outcome: str
    group: str | Sequence[str]
    positive: Any
    negative: Any
    reference: Any
    covariates: str | None
    where: str | None
    counts: str | None
    trials: str | None
    link: str
    favourable: str | None
    prediction: str | None
    prediction_positive: Any
    prediction_negative: Any
    verified: str | None
    verified_positive: Any
    verified_by: str | Sequence[str] | None
    constant_rates: bool
    false_positive: Any
    false_negative: Any
    noise: str | None
    missing: str | Sequence[str] | None
    sheet: str | None
    prob: float
    sampler: str
    draws: int
    seed: int

    @property
    def given(self) -> dict[str, Any]:
        """The arguments that are set, as plain data."""
        return {
            name: _plain(value)
            for name, value in self._asdict().items()
            if value is not None and not (name == "constant_rates" and not value)
        }


def as_python(settings: Mapping[str, Any]) -> str:
    arguments = "".join(f"    {name}={value!r},\n" for name, value in settings.items())
    return f"biaslab.audit(\n    table,\n{arguments})"


def as_command(settings: Mapping[str, Any], file_name: str) -> str:
    words = ["biaslab audit " + shlex.quote("./" * file_name.startswith("-") + file_name)]
    for name, value in settings.items():
        option = "--" + name.replace("_", "-")
        if name == "constant_rates":
            words.append(option)
        else:
            words += [f"{option}={shlex.quote(text)}" for text in _as_typed(name, value)]
    return " \\\n    ".join(words)


def _as_typed(name: str, value: Any) -> list[str]:
    """An option's value at each of its repetitions in a command."""
    if isinstance(value, dict):
        value = [f"{key}={item}" for key in value for item in np.atleast_1d(value[key])]
        if name != "missing":
            return value
    if not isinstance(value, list):
        return [str(value)]
    if name == "missing":
        return [joined_list([token]) for token in value or [""]]
    joiner = {"reference": " & ", "group": ","}.get(name)
    return [joiner.join(map(str, value)) if joiner else joined_list(value)]


def _plain(value: Any) -> Any:
    if isinstance(value, Distribution):
        return describe(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    return (
        [_plain(item) for item in value]
        if np.iterable(value) and not isinstance(value, str)
        else value
    )
