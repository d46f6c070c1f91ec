"""What an audit assumes about wrong labels: where each group's error rates come from."""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from biaslab._core.checks import real_number, require_known
from biaslab._core.errors import InputError
from biaslab.io.tables.spelling import find_level
from biaslab.models.priors import checked_prior
from biaslab.models.regression import ERRORS, rate_names

from .data.people import People
from .request import Request

FROM_LABELS_ALONE = ("symmetric", "separate")
EVERY_GROUP = "*"
OPEN_PRIOR, SCEPTICAL_PRIOR = "Uniform(0, 0.5)", "Beta(1, 19)"


class Noise(NamedTuple):
    """`kind` is as in the regression model. `guessed` rates have only the noisy labels to go on."""

    kind: str = "none"
    slopes: bool = False
    priors: Mapping[str, Any] = {}
    fixed: Mapping[str, float] = {}
    guessed: tuple[str, ...] = ()
    statement: str = "Labels are taken as recorded: no label errors are allowed for."

    def sceptical(self) -> "Noise":
        """The same, under a prior that expects few errors."""
        return self._replace(priors={**self.priors, **dict.fromkeys(self.guessed, SCEPTICAL_PRIOR)})


def assumed_noise(request: Request, people: People) -> Noise:
    given = _given_rates(request, people.levels)
    if request.noise is not None:
        require_known([request.noise], FROM_LABELS_ALONE, "kind of noise")
        if people.verified or (given and request.noise == "symmetric"):
            raise InputError(
                f"noise={request.noise} estimates error rates from the recorded labels alone, "
                "so leave out either it or the verified labels and given rates."
            )
    if not (people.verified or request.noise or given):
        return Noise()

    kind = "verified" if people.verified else request.noise or "separate"
    fixed = {name: rate for name, rate in given.items() if isinstance(rate, float)}
    priors = {name: rate for name, rate in given.items() if name not in fixed}
    rest = [name for name in rate_names(kind, len(people.levels)) if name not in given]
    checked = people.count(people.checked)
    if people.verified:
        guessed = [name for name in rest if not checked[int(name.rpartition("_")[2])]]
        statement = f"Label errors are estimated from {checked.sum():,.0f} verified labels"
        statement += f" ({people.verified}; negative: {', '.join(people.verified.negative)})."
    elif request.noise:
        guessed, statement = rest, "Label errors are estimated from the recorded labels alone."
    else:
        guessed, fixed = [], fixed | dict.fromkeys(rest, 0.0)
        statement = "Label errors follow the rates that were given; any other rate is taken as 0."
    _require_possible(fixed, people)
    slopes = bool(people.verified and len(people.design.names) and not request.constant_rates)
    priors |= dict.fromkeys(guessed, OPEN_PRIOR)
    return Noise(kind, slopes, priors, fixed, tuple(guessed), statement)


def _given_rates(request: Request, levels: list[str]) -> dict[str, Any]:
    """A number or a checked prior for each rate site that the user has spoken for."""
    rates: dict[str, Any] = {}
    for error in ERRORS:
        given = getattr(request, error)
        if not isinstance(given, Mapping):
            given = {} if given is None else {EVERY_GROUP: given}
        for level in sorted(given, key=lambda level: level != EVERY_GROUP):
            rate = given[level]
            if isinstance(rate, numbers.Real):
                rate = real_number(error, rate, 0, 1)
            else:
                checked_prior(error, rate, 0, 1)
            own = levels if level == EVERY_GROUP else [find_level(level, levels, "the groups")]
            rates |= {f"{error}_{levels.index(name)}": rate for name in own}
    return rates


def _require_possible(fixed: Mapping[str, float], people: People) -> None:
    for index, level in enumerate(people.levels):
        if sum(fixed.get(f"{error}_{index}", 0) for error in ERRORS) >= 1:
            raise InputError(
                f"The two error rates of {level!r} add up to 1 or more, so its labels would say "
                "nothing, or the opposite of the truth."
            )
        for error, truth in zip(ERRORS, (False, True), strict=True):
            if people.verified and fixed.get(f"{error}_{index}") == 0:
                wrong = people.checked & (people.verified.values == truth)
                if np.any(wrong & (people.outcome.values != truth) & (people.group == index)):
                    raise InputError(f"{error} is 0 for {level!r}, but verified rows show some.")
