"""A predictive check by group: do recorded outcomes match the model's, from low to high?"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from biaslab.auditing.design.domain import Domain
from biaslab.estimands.summaries import Record
from biaslab.inference import FALSE_ALARM_RATE

BANDS = 4
PEOPLE_PER_BAND = 40


class Fit(NamedTuple):
    """For each band, the range that the model expects for its mean, and that mean's p-value."""

    lower: np.ndarray
    upper: np.ndarray
    p_value: np.ndarray


# (the bands as groups, each one's expected mean, the level at which they are tested) -> their fit
Test = Callable[[Domain, np.ndarray, float], Fit]


def predictive_check(
    domain: Domain, levels: list[str], outcome: np.ndarray, expected: np.ndarray, test: Test
) -> Iterator[Record]:
    """A record for each group's bands of predictions.

    The predictions were fitted to these rows, so the ranges are somewhat wide, and `misfit` is
    raised falsely in under 1% of audits.
    """
    band = np.zeros(len(expected), int)
    for group in np.flatnonzero(domain.people >= 2 * PEOPLE_PER_BAND):
        members = np.flatnonzero((domain.group == group) & domain.among)
        count = min(int(domain.people[group] // PEOPLE_PER_BAND), BANDS)
        band[members] = _bands(expected[members], domain.survey.counts[members], count)
    present = np.bincount(cell := domain.group * BANDS + band) > 0
    bands = Domain(domain.survey, (present.cumsum() - 1)[cell], present.sum(), domain.among)
    observed, means = bands.mean(outcome), bands.mean(expected)
    fit = test(bands, means, alarm := FALSE_ALARM_RATE / bands.groups)
    for at, place in enumerate(np.flatnonzero(present).tolist()):
        yield {
            "group": levels[place // BANDS],
            "band": place % BANDS + 1,
            "n": int(bands.people[at]),
            "observed": observed[at],
            "expected": means[at],
            "lower": fit.lower[at],
            "upper": fit.upper[at],
            "misfit": fit.p_value[at] < alarm,
        }


def _bands(risk: np.ndarray, people: np.ndarray, count: int) -> np.ndarray:
    """Each row's quantile band. Ties can leave fewer than `count`."""
    weights = people if np.ptp(people) else None  # which spares a sort
    cuts = np.quantile(risk, np.arange(1, count) / count, weights=weights, method="inverted_cdf")
    band = (risk > cuts[:, None]).sum(0)
    return ((np.bincount(band) > 0).cumsum() - 1)[band]
