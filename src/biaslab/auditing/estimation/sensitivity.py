"""How many wrong labels it would take to change an audit's conclusion."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from biaslab._core.blas import one_blas_thread
from biaslab._core.resources import activity
from biaslab.auditing.summary import HIGHER, INCONCLUSIVE, LOWER, Sensitivity
from biaslab.models.regression.measurement import ERRORS

from .conclusions import Verdict
from .refitting import Moments, Refitter
from .regression import Fitted
from .sampling.few_clusters import FewClusters, as_normal, critical_value

HIGHEST_RATE = 0.5
MAP_STEPS, PATH_STEPS = 5, 12
ROUND_STEPS = np.outer(10.0 ** np.arange(-9, 0), [1, 2, 4, 5, 8]).ravel()
RULED_OUT, UNKNOWN = "ruled out", "unknown"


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
        return _sweep(groups[1:], naive, few, verdicts, prob)


def _sweep(
    levels: list[str], naive: Fitted, few: FewClusters, verdicts: Sequence[Verdict], prob: float
) -> Sensitivity:
    refitter, (columns, people, _) = Refitter(naive), naive.posterior.rows
    widening, dof = few.inflation[1:] ** 0.5, few.dof[1:]
    at_origin = as_normal(refitter.origin.mean / refitter.origin.sd / widening, dof)
    critical = _critical_values(abs(at_origin), verdicts[1:])
    recorded = np.bincount(columns["group"], people * columns["Y"]) / np.bincount(
        columns["group"], people
    )
    # More false positives than recorded positives cannot be, and likewise for negatives.
    limits = dict(zip(ERRORS, (0.9 * recorded, 0.9 * (1 - recorded)), strict=True))

    def gamma_at(error: str, in_groups: float, in_reference: float) -> tuple[Moments, np.ndarray]:
        rates = np.array([in_reference, *[in_groups] * len(levels)])
        possible = rates[1:] <= limits[error][1:]
        mean, sd = refitter.at(error, np.minimum(rates, limits[error]), possible)
        return Moments(*np.where(possible, [mean, sd * widening], np.nan)), possible

    grid, tipping, reach = [], [], critical_value(1 - prob, dof)
    for error in reversed(ERRORS):
        highest = np.minimum([limits[error][1:].max(), limits[error][0]], HIGHEST_RATE)
        for rates in itertools.product(*map(_round_rates, highest)):
            (mean, sd), possible = gamma_at(error, *rates)
            said = np.where(possible, _conclusions(as_normal(mean / sd, dof), critical), RULED_OUT)
            cells = zip(levels, mean, sd, mean - reach * sd, mean + reach * sd, said, strict=True)
            grid += [(level, error, *rates, *figures) for level, *figures in cells]
        for side, whose in enumerate(("group", "reference")):
            path = np.linspace(0, highest[side], PATH_STEPS + 1)
            found = [gamma_at(error, rate * (1 - side), rate * side)[0] for rate in path]
            z = np.array([as_normal(mean / sd, dof) for mean, sd in found])
            for at, level in enumerate(levels):
                tipping.append((level, error, whose, *_first_change(path, z[:, at], critical[at])))

    places = ["group", "error", "rate_in_group", "rate_in_reference"]
    return Sensitivity(
        pd.DataFrame(grid, columns=[*places, "gamma", "sd", "lower", "upper", "conclusion"]),
        pd.DataFrame(tipping, columns=["group", "error", "in", "rate", "becomes", "up_to"]),
    )


def _critical_values(z: np.ndarray, verdicts: Sequence[Verdict]) -> np.ndarray:
    """The verdicts' own, moved where need be so that no errors give the audit's own conclusion."""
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


def _first_change(
    rates: np.ndarray, z: np.ndarray, critical: float
) -> tuple[float, str | None, float]:
    """The rate at which the conclusion changes, what it becomes, and the highest rate tried."""
    known = np.logical_and.accumulate(np.isfinite(z))
    rates, z = rates[known], z[known]
    said = _conclusions(z, critical)
    if not len(rates) or (said == said[0]).all():
        return np.nan, None, rates.max(initial=0)
    at = int((said != said[0]).argmax())
    crossed = critical * np.sign(z[at] if said[0] == INCONCLUSIVE else z[0])
    share = (crossed - z[at - 1]) / (z[at] - z[at - 1])
    becomes = str(said[at]) if said[0] == INCONCLUSIVE else INCONCLUSIVE
    return rates[at - 1] + share * (rates[at] - rates[at - 1]), becomes, rates[-1]
