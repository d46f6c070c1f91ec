"""What an audit assumes about wrong labels: where each group's error rates come from."""

import numbers
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from numpyro.distributions import Distribution

from biaslab._core.checks import real_number, require_known
from biaslab._core.errors import InputError
from biaslab.auditing.data.people import People
from biaslab.auditing.request import Request
from biaslab.io.tables.spelling import find_level
from biaslab.models.priors import checked_prior
from biaslab.models.regression.measurement import ERRORS, Measurement, Misrecorded, Rate, Verified

FROM_LABELS_ALONE = ("symmetric", "separate")
EVERY_GROUP = "*"
OPEN_PRIOR, SCEPTICAL_PRIOR = "Uniform(0, 0.5)", "Beta(1, 19)"
Prior: TypeAlias = str | Distribution


class Noise(NamedTuple):
    """`guessed` rates have only the noisy labels to go on, and `given` ones are the user's."""

    measurement: Measurement = Measurement()
    priors: Mapping[Rate, Prior] = {}
    fixed: Mapping[Rate, float] = {}
    guessed: tuple[Rate, ...] = ()
    given: tuple[Rate, ...] = ()

    def sceptical(self) -> "Noise":
        """The same, under a prior that expects few errors."""
        return self._replace(priors={**self.priors, **dict.fromkeys(self.guessed, SCEPTICAL_PRIOR)})


AS_RECORDED = Noise()


def assumed_noise(request: Request, people: People) -> Noise:
    given = _given_rates(request, people.levels)
    _require_compatible(request, given)
    if not (people.verified or request.noise or given):
        return AS_RECORDED

    measurement = Misrecorded(symmetric=request.noise == "symmetric")
    if people.verified:
        measurement = Verified(slopes=bool(len(people.design.names) and not request.constant_rates))
    fixed = {rate: value for rate, value in given.items() if isinstance(value, float)}
    priors: dict[Rate, Prior] = {
        rate: value for rate, value in given.items() if not isinstance(value, float)
    }
    rest = [rate for rate in measurement.rates(len(people.levels)) if rate not in given]
    checked = people.count(people.checked)
    if people.verified:
        guessed = [rate for rate in rest if not (checked[rate.group] or people.selection)]
    elif request.noise:
        guessed = rest
    else:
        guessed, fixed = [], fixed | dict.fromkeys(rest, 0.0)
    _require_possible(fixed, people)
    priors |= dict.fromkeys(guessed, OPEN_PRIOR)
    return Noise(measurement, priors, fixed, tuple(guessed), tuple(given))


def _require_compatible(request: Request, given: Mapping[Rate, float | Prior]) -> None:
    if request.noise is not None:
        require_known([request.noise], FROM_LABELS_ALONE, "kind of noise")
        if request.verified or (given and request.noise == "symmetric"):
            raise InputError(
                f"noise={request.noise} estimates error rates from the recorded labels alone, "
                "so leave out either it or the verified labels and given rates."
            )
    option = "verified_by" if request.verified_by else "score" if request.score else None
    if option and request.verified and (request.constant_rates or any(given.values())):
        raise InputError(
            f"With {option}, error rates vary from row to row, so leave out constant_rates and "
            "any given rate but 0."
        )


def _given_rates(request: Request, levels: list[str]) -> dict[Rate, float | Prior]:
    """A number or a checked prior for each rate that the user has spoken for."""
    rates: dict[Rate, float | Prior] = {}
    for error in ERRORS:
        given = getattr(request, error)
        if not isinstance(given, Mapping):
            given = {} if given is None else {EVERY_GROUP: given}
        for level in sorted(given, key=lambda level: level != EVERY_GROUP):
            value = given[level]
            if isinstance(value, numbers.Real):
                value = real_number(error, value, 0, 1)
            else:
                checked_prior(error, value, 0, 1)
            names = levels if level == EVERY_GROUP else [find_level(level, levels, "the groups")]
            rates |= {Rate(error, levels.index(name)): value for name in names}
    return rates


def _require_possible(fixed: Mapping[Rate, float], people: People) -> None:
    for index, level in enumerate(people.levels):
        if sum(fixed.get(Rate(error, index), 0) for error in ERRORS) >= 1:
            raise InputError(
                f"The two error rates of {level!r} add up to 1 or more, so its labels would say "
                "nothing, or the opposite of the truth."
            )
        for error, truth in zip(ERRORS, (False, True), strict=True):
            if people.verified and fixed.get(Rate(error, index)) == 0:
                wrong = people.checked & (people.verified.values == truth)
                if np.any(wrong & (people.outcome.values != truth) & (people.group == index)):
                    raise InputError(f"{error} is 0 for {level!r}, but verified rows show some.")
