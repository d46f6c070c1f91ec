"""How many wrong labels it would take to change an audit's conclusion."""

import itertools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from biaslab.inference.samplers.modes.newton import find_mode
from biaslab.inference.target.rows import Rows
from biaslab.models.regression import ERRORS, rate_names

from .data.people import People
from .noise import Noise
from .regression import Regression, posterior_for

MOST_ROWS = 12_000
HIGHEST_RATE = 0.5
MAP_STEPS, SWEEP_STEPS = 5, 20
ROUND_STEPS = np.outer(10.0 ** np.arange(-9, 0), [1, 2, 4, 5, 8]).ravel()
CONCLUSIONS = np.array(["lower", "inconclusive", "higher"])


class Sensitivity(NamedTuple):
    """`grid` holds gamma at pairs of error rates in the group and in the reference.

    `tipping_points` holds, for each kind of error in either alone, the rate at which the
    conclusion first changes (NaN if it never does, `up_to` the highest rate that was tried).
    """

    grid: pd.DataFrame
    tipping_points: pd.DataFrame


def conclusion(lower: Any, upper: Any) -> Any:
    return CONCLUSIONS[1 + (np.asarray(lower) > 0) - (np.asarray(upper) < 0).astype(int)]


class _Sweep:
    """Gamma at assumed error rates, by Laplace approximations anchored to the naive posterior."""

    def __init__(self, people: People, naive: Regression, prob: float) -> None:
        self.groups, self.z = len(people.levels), ndtri((1 + prob) / 2)
        fixed = dict.fromkeys(rate_names("separate", self.groups), 0.0)
        posterior = posterior_for(people, naive.link, Noise("separate", fixed=fixed))
        self.posterior = posterior.with_rows(_thinned(posterior.rows))
        recorded = people.count(people.outcome.values) / people.count()
        # More false positives than recorded positives cannot be, and likewise for negatives.
        self.limits = dict(zip(ERRORS, (0.9 * recorded, 0.9 * (1 - recorded)), strict=True))
        self.origin = self.latest = find_mode(self.posterior)
        gamma, (mean, sd) = naive.draws["gamma"], self._gamma()
        self.shift, self.stretch = gamma.mean((0, 1)) - mean, gamma.std((0, 1)) / sd

    def _gamma(self) -> tuple[np.ndarray, np.ndarray]:
        where = self.posterior.model.process.slices["gamma"]
        return self.latest.point[where], np.linalg.norm(self.latest.axes[where], axis=1)

    def at(self, error: str, in_groups: float, in_reference: float) -> np.ndarray:
        """Each group's mean and interval ends; NaN where its own labels rule the rate out."""
        process, fixed = self.posterior.model.process, self.posterior.fixed.copy()
        rates = np.array([in_reference, *[in_groups] * (self.groups - 1)])
        for index, rate in enumerate(np.minimum(rates, self.limits[error])):
            fixed[process.slices[f"{error}_{index}"]] = rate
        start = self.latest if in_groups and in_reference else self.origin
        self.latest = find_mode(replace(self.posterior, fixed=fixed), start.point)
        mean, sd = self._gamma()
        found = mean + self.shift + np.outer([0, -self.z, self.z], sd * self.stretch)
        return np.where(rates[1:] <= self.limits[error][1:], found, np.nan)

    def highest(self, error: str) -> tuple[float, float]:
        """The highest rate to try in the groups, and in the reference."""
        limits = np.minimum(self.limits[error], HIGHEST_RATE)
        return float(limits[1:].max()), float(limits[0])


def _thinned(rows: Rows) -> Rows:
    """Every k-th row of each large group, weighted up to stand for them all."""
    group = rows.columns["group"]
    sizes = np.bincount(group)
    if len(group) <= MOST_ROWS:
        return rows
    strides = -(-sizes // (MOST_ROWS // len(sizes)))
    kept = np.random.default_rng(0).random(len(group)) * strides[group] < 1
    return rows._replace(weights=rows.weights * strides[group]).where(kept)


def sweep(people: People, naive: Regression, prob: float) -> Sensitivity:
    gammas, levels = _Sweep(people, naive, prob), people.levels[1:]
    grid, tipping = [], []
    for error in reversed(ERRORS):
        highest = gammas.highest(error)
        for rates in itertools.product(*map(_round_rates, highest)):
            found = gammas.at(error, *rates).T
            grid += [(level, error, *rates, *own) for level, own in zip(levels, found, strict=True)]
        for side, whose in enumerate(("group", "reference")):
            path = np.linspace(0, highest[side], SWEEP_STEPS + 1)
            found = np.array([gammas.at(error, rate * (1 - side), rate * side) for rate in path])
            for index, level in enumerate(levels):
                tipping.append((level, error, whose, *_first_change(path, found[:, 1:, index])))

    columns = ["group", "error", "rate_in_group", "rate_in_reference", "gamma", "lower", "upper"]
    table = pd.DataFrame(grid, columns=columns)
    verdicts = np.where(
        table["gamma"].isna(), "ruled out", conclusion(table["lower"], table["upper"])
    )
    points = pd.DataFrame(tipping, columns=["group", "error", "in", "rate", "becomes", "up_to"])
    return Sensitivity(table.assign(conclusion=verdicts), points)


def _round_rates(highest: float) -> list[float]:
    steps = ROUND_STEPS[highest + 1e-12 >= ROUND_STEPS * MAP_STEPS]
    return (steps[-1] * np.arange(MAP_STEPS + 1)).round(12).tolist() if len(steps) else [0.0]


def _first_change(rates: np.ndarray, intervals: np.ndarray) -> tuple[float, str | None, float]:
    possible = np.isfinite(intervals).all(1)
    rates, intervals = rates[possible], intervals[possible]
    verdicts = conclusion(*intervals.T)
    if (verdicts == verdicts[0]).all():
        return np.nan, None, rates[-1]
    at = int((verdicts != verdicts[0]).argmax())
    before, after = intervals[at - 1], intervals[at]
    crossed = before * after <= 0
    share = (before[crossed] / (before - after)[crossed]).min()
    becomes = str(verdicts[at]) if verdicts[0] == "inconclusive" else "inconclusive"
    return rates[at - 1] + share * (rates[at] - rates[at - 1]), becomes, rates[-1]
