"""What an audit was asked, and how to ask it again."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpyro.distributions import Distribution

from biaslab._core.checks import open_probability, require_known
from biaslab._core.provenance import seed_or_new
from biaslab.estimands.summaries import PROB, Record
from biaslab.io.tables.spelling import joined_list
from biaslab.models.priors import describe
from biaslab.models.regression.families import LINK_SCALE

FLAGS = ("constant_rates", "pool")

Level: TypeAlias = str | float | bool  # a value that a column holds
Levels: TypeAlias = Level | Sequence[Level]
ErrorRate: TypeAlias = float | str | Distribution  # a known rate, or a prior for it
ErrorRates: TypeAlias = ErrorRate | Mapping[Level, ErrorRate]  # for all groups, or by group


class Request(NamedTuple):
    """The arguments of `audit`, which documents them."""

    outcome: str
    group: str | Sequence[str]
    positive: Levels | None = None
    negative: Levels | None = None
    reference: Levels | None = None
    covariates: str | None = None
    where: str | None = None
    counts: str | None = None
    trials: str | None = None
    weights: str | None = None
    strata: str | None = None
    clusters: str | None = None
    family: str = "binary"
    link: str = "probit"
    limit: float | None = None
    pool: bool = False
    by: str | None = None
    compare: str | Sequence[str] | None = None
    favourable: str | None = None
    prediction: str | None = None
    prediction_positive: Levels | None = None
    prediction_negative: Levels | None = None
    score: str | None = None
    verified: str | None = None
    verified_positive: Levels | None = None
    verified_by: str | Sequence[str] | None = None
    constant_rates: bool = False
    false_positive: ErrorRates | None = None
    false_negative: ErrorRates | None = None
    noise: str | None = None
    missing: str | Sequence[str] | None = None
    sheet: str | None = None
    prob: float = PROB
    sampler: str = "auto"
    draws: int = 1000
    seed: int = 0

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Request":
        """Pick the request out of a call's arguments, check link and prob, and settle the seed."""
        request = cls(**{name: arguments[name] for name in cls._fields if name in arguments})
        require_known([request.link], LINK_SCALE, "link")
        return request._replace(
            seed=seed_or_new(request.seed), prob=open_probability("prob", request.prob)
        )

    @property
    def is_numeric(self) -> bool:
        return self.family == "normal"

    @property
    def given(self) -> Record:
        """The arguments that are set, as plain data."""
        unset = {name for name in FLAGS if not getattr(self, name)}
        unset.add("link" if self.is_numeric else "family")
        return {
            name: _plain(value)
            for name, value in self._asdict().items()
            if value is not None and name not in unset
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
        if name in FLAGS:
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
