"""How many wrong labels it would take to change an audit's conclusion."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from biaslab._core.blas import one_blas_thread
from biaslab._core.resources import activity
from biaslab.auditing.design.few_clusters import FewClusters, as_normal, critical_value
from biaslab.auditing.findings.conclusions import Verdict
from biaslab.auditing.regression.fitting import Fitted
from biaslab.auditing.summary import HIGHER, INCONCLUSIVE, LOWER, Sensitivity
from biaslab.estimands.summaries import Record
from biaslab.inference import Rows
from biaslab.models.regression.measurement import ERRORS

from .refitting import Moments, Refitter

HIGHEST_RATE = 0.5
MAP_STEPS, PATH_STEPS = 5, 12
ROUND_STEPS = np.outer(10.0 ** np.arange(-9, 0), [1, 2, 4, 5, 8]).ravel()
RULED_OUT, UNKNOWN = "ruled out", "unknown"


class _Cell(NamedTuple):
    """A row of the grid: one group's gamma, if labels are wrong at these rates."""

    group: str
    error: str
    rate_in_group: float
    rate_in_reference: float
    gamma: float
    sd: float
    lower: float
    upper: float
    conclusion: str


class _Change(NamedTuple):
    """The rate at which a conclusion changes, what it becomes, and the highest rate tried."""

    rate: float
    becomes: str | None
    up_to: float


def sweep(
    groups: list[str],
    naive: Fitted,
    few: FewClusters,
    verdicts: Sequence[Verdict],
    prob: float,
    progress: bool,
) -> Sensitivity:
    """`verdicts` are those on the labels as recorded, from which the sweep starts."""
    with one_blas_thread(), activity("Supposing label errors", progress):
        return _Sweep(groups[1:], naive, few, verdicts, prob).tables()


class _Sweep:
    """Refits the regression under supposed error rates. `levels` leaves out the reference."""

    def __init__(
        self,
        levels: list[str],
        naive: Fitted,
        few: FewClusters,
        verdicts: Sequence[Verdict],
        prob: float,
    ) -> None:
        self.levels, self.refitter = levels, Refitter(naive)
        self.widening, self.dof = few.inflation[1:] ** 0.5, few.dof[1:]
        self.reach = critical_value(1 - prob, self.dof)
        origin = self.refitter.origin
        z = as_normal(origin.mean / origin.sd / self.widening, self.dof)
        self.critical = _critical_values(abs(z), verdicts[1:])
        self.limits = _highest_possible_rates(naive.posterior.rows)

    def tables(self) -> Sensitivity:
        grid, tipping_points = list[_Cell](), list[Record]()
        for error in reversed(ERRORS):
            limits = self.limits[error]
            highest = np.minimum([limits[1:].max(), limits[0]], HIGHEST_RATE)
            for rates in itertools.product(*map(_round_rates, highest)):
                grid += self._cells(error, *rates)
            for whose, up_to in zip(("group", "reference"), highest, strict=True):
                tipping_points += self._tipping_points(error, whose, up_to)
        return Sensitivity(pd.DataFrame(grid), pd.DataFrame(tipping_points))

    def _gamma(self, error: str, in_groups: float, in_reference: float) -> Moments:
        """NaN for a group whose recorded labels rule its rate out."""
        rates = np.array([in_reference, *[in_groups] * len(self.levels)])
        possible = self._possible(error, in_groups)
        gamma = self.refitter.at(error, np.minimum(rates, self.limits[error]), possible)
        return Moments(*np.where(possible, [gamma.mean, gamma.sd * self.widening], np.nan))

    def _possible(self, error: str, in_groups: float) -> np.ndarray:
        return in_groups <= self.limits[error][1:]

    def _z(self, gamma: Moments) -> np.ndarray:
        return as_normal(gamma.mean / gamma.sd, self.dof)

    def _cells(self, error: str, in_groups: float, in_reference: float) -> Iterator[_Cell]:
        gamma = self._gamma(error, in_groups, in_reference)
        conclusions = np.where(
            self._possible(error, in_groups), _conclusions(self._z(gamma), self.critical), RULED_OUT
        )
        for group, level in enumerate(self.levels):
            mean, sd = gamma.mean[group], gamma.sd[group]
            margin = self.reach[group] * sd
            yield _Cell(
                group=level,
                error=error,
                rate_in_group=in_groups,
                rate_in_reference=in_reference,
                gamma=mean,
                sd=sd,
                lower=mean - margin,
                upper=mean + margin,
                conclusion=conclusions[group],
            )

    def _tipping_points(self, error: str, whose: str, up_to: float) -> Iterator[Record]:
        """Raise the rate in the groups alone, or in the reference alone."""
        path = np.linspace(0, up_to, PATH_STEPS + 1)
        rates = [(rate, 0.0) if whose == "group" else (0.0, rate) for rate in path]
        z = np.array([self._z(self._gamma(error, *pair)) for pair in rates])
        for group, level in enumerate(self.levels):
            change = _first_change(path, z[:, group], self.critical[group])
            yield {"group": level, "error": error, "in": whose, **change._asdict()}


def _highest_possible_rates(rows: Rows) -> dict[str, np.ndarray]:
    """A group cannot have more false positives than recorded positives, nor so for negatives."""
    group, weights = rows.columns["group"], rows.weights
    recorded = np.bincount(group, weights * rows.columns["Y"]) / np.bincount(group, weights)
    return dict(zip(ERRORS, (0.9 * recorded, 0.9 * (1 - recorded)), strict=True))


def _critical_values(z: np.ndarray, verdicts: Sequence[Verdict]) -> np.ndarray:
    """The verdicts' critical values, moved so that error rates of 0 give the audit's conclusion."""
    critical = np.array([verdict.critical for verdict in verdicts])
    differs = np.array([verdict.conclusion != INCONCLUSIVE for verdict in verdicts])
    return np.where(differs, np.minimum(critical, 0.99 * z), np.maximum(critical, 1.01 * z))


def _conclusions(z: np.ndarray, critical: np.ndarray | float) -> np.ndarray:
    return np.select(
        [np.isnan(z), z > critical, z < -critical], [UNKNOWN, HIGHER, LOWER], INCONCLUSIVE
    )


def _round_rates(highest: float) -> list[float]:
    steps = ROUND_STEPS[highest + 1e-12 >= ROUND_STEPS * MAP_STEPS]
    return (steps[-1] * np.arange(MAP_STEPS + 1)).round(12).tolist() if len(steps) else [0.0]


def _first_change(rates: np.ndarray, z: np.ndarray, critical: float) -> _Change:
    known = np.logical_and.accumulate(np.isfinite(z))
    rates, z = rates[known], z[known]
    conclusions = _conclusions(z, critical)
    if not len(rates) or (conclusions == conclusions[0]).all():
        return _Change(np.nan, None, rates.max(initial=0))
    step = int((conclusions != conclusions[0]).argmax())
    crossed = critical * np.sign(z[step] if conclusions[0] == INCONCLUSIVE else z[0])
    share = (crossed - z[step - 1]) / (z[step] - z[step - 1])
    becomes = str(conclusions[step]) if conclusions[0] == INCONCLUSIVE else INCONCLUSIVE
    return _Change(rates[step - 1] + share * (rates[step] - rates[step - 1]), becomes, rates[-1])
