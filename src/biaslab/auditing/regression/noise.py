"""What an audit assumes about wrong labels: where each group's error rates come from."""

import numbers
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from numpyro.distributions import Distribution

from biaslab._core.checks import real_number
from biaslab._core.errors import InputError
from biaslab.auditing.data.people import People
from biaslab.auditing.request import Correction
from biaslab.io.tables.spelling import find_level
from biaslab.models.priors import checked_prior
from biaslab.models.regression.measurement import ERRORS, Measurement, Misrecorded, Rate, Verified

EVERY_GROUP = "*"
OPEN_PRIOR, SCEPTICAL_PRIOR = "Uniform(0, 0.5)", "Beta(1, 19)"
Prior: TypeAlias = str | Distribution


class Noise(NamedTuple):
    """`guessed` rates have only the noisy labels to go on, and `given` ones are the user's.

    If the noise `is_constant`, each group's rates hold for all its people.
    """

    measurement: Measurement = Measurement()
    priors: Mapping[Rate, Prior] = {}
    fixed: Mapping[Rate, float] = {}
    guessed: tuple[Rate, ...] = ()
    given: tuple[Rate, ...] = ()
    is_constant: bool = True

    def sceptical(self) -> "Noise":
        """The same, under a prior that expects few errors."""
        return self._replace(priors={**self.priors, **dict.fromkeys(self.guessed, SCEPTICAL_PRIOR)})


AS_RECORDED = Noise()


def assumed_noise(correction: Correction, people: People) -> Noise:
    given = _given_rates(correction, people.levels)
    if not (people.verified or correction.noise or given):
        return AS_RECORDED

    measurement = Misrecorded(symmetric=correction.noise == "symmetric")
    if people.verified:
        measurement = Verified(chosen_by_truth=people.selection.by_truth)
    fixed = {rate: value for rate, value in given.items() if isinstance(value, float)}
    priors: dict[Rate, Prior] = {
        rate: value for rate, value in given.items() if not isinstance(value, float)
    }
    # A rate of 0 holds in every row, so it says nothing about how the other errors vary.
    is_constant = correction.constant_rates or people.selection.by_truth or not people.verified
    is_constant = bool(is_constant or priors or any(fixed.values()))
    rest = [rate for rate in measurement.rates(len(people.levels)) if rate not in given]
    guessed = rest if correction.noise else []
    if people.verified:
        checked = people.count(people.checked)
        priors |= {rate: OPEN_PRIOR for rate in rest if is_constant and not checked[rate.group]}
    elif not guessed:
        fixed |= dict.fromkeys(rest, 0.0)
    _require_possible(fixed, people)
    priors |= dict.fromkeys(guessed, OPEN_PRIOR)
    return Noise(measurement, priors, fixed, tuple(guessed), tuple(given), is_constant)


def _given_rates(correction: Correction, levels: list[str]) -> dict[Rate, float | Prior]:
    """A number or a checked prior for each rate that the user has spoken for."""
    rates: dict[Rate, float | Prior] = {}
    for error in ERRORS:
        given = getattr(correction, error)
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
