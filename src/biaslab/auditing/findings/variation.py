"""Whether the overall gap hides different gaps in different parts of a covariate.

The regression's residuals suggest where to look. Each such part is then fitted on its own, with its
own slopes and curves, since a slope that differs between the parts would look like a gap.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from biaslab.auditing.adjustment.adjusted import Adjusted
from biaslab.auditing.adjustment.balance import balance
from biaslab.auditing.adjustment.basis import Quantiles, sample_of
from biaslab.auditing.chances.chances import Chances
from biaslab.auditing.data.factors import Variable
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.few_clusters import as_normal, critical_value
from biaslab.auditing.design.linearisation import by_group
from biaslab.auditing.regression.fitting import Coefficients
from biaslab.auditing.regression.fractional import solved
from biaslab.auditing.regression.least_squares import LeastSquares
from biaslab.estimands.summaries import Record
from biaslab.inference import FALSE_ALARM_RATE
from biaslab.models.distributions.label import Link

FEWEST_PEOPLE, FEWEST_EXPECTED = 15, 4
MOST_FITTED = 6  # pairs of parts


class Variations(NamedTuple):
    """A gap that `reverses` has opposite signs at two levels. One that `varies` has two sizes."""

    reverses: list[Record]
    varies: list[Record]


class _Parts(NamedTuple):
    """A variable's levels or thirds, with arrays of (parts, groups) that are NaN for too few.

    `excess` is how far the gap there lies above the `expected` one.
    """

    column: str
    is_levels: bool
    part: np.ndarray
    names: list[str]
    excess: np.ndarray
    expected: np.ndarray
    variance: np.ndarray


class _Lead(NamedTuple):
    """Two parts in which a group's gaps seem to differ, by `z` standard errors."""

    z: float
    parts: _Parts
    group: int
    higher: int
    lower: int


class _Gap(NamedTuple):
    """In the outcome's units, and then on each other scale on which it must vary."""

    estimates: np.ndarray
    variances: np.ndarray
    dof: float


def variations(
    adjusted: Adjusted,
    levels: list[str],
    outcome: np.ndarray,
    coefficients: Coefficients,
    link: str | None,
    error_rate: float,
    chances: Chances | None = None,
) -> Variations:
    """Bonferroni's correction allows for all the parts that were examined.

    A constant gamma makes a smaller gap where the outcome is rare. So a gap is said to vary only if
    it does so both in the outcome's units and on the regression's scale. Wrong labels can make the
    recorded gap vary too, so with `chances` the true one must vary as well, and is the one given.
    """
    found, domain = Variations([], []), adjusted.cells.complete
    if not adjusted.own:
        return found
    scores = coefficients.mean_scores(domain.group, adjusted.X)
    both = np.array([scores, scores - coefficients.gamma.mean((0, 1))[domain.group]])
    fitted, as_reference = Link(link).cdf(both, np) if link else both
    residual = outcome - fitted
    terms = [np.ones(len(fitted)), domain.survey.weight, residual, residual**2, outcome]
    summed = np.column_stack([*terms, fitted - as_reference])
    variables = adjusted.controls.variables.items()
    examined = [_parts(name, values, domain, summed, bool(link)) for name, values in variables]
    counts = [np.isfinite(parts.variance).sum(0) for parts in examined]
    of_levels = sum(
        each.sum() * parts.is_levels for each, parts in zip(counts, examined, strict=True)
    )
    to_reverse = critical_value(2 * error_rate / max(of_levels, 2))
    to_vary = critical_value(FALSE_ALARM_RATE / max(sum(k @ (k - 1) for k in counts) / 2, 1))

    leads = [
        lead for parts in examined for lead in _leads(parts, float(to_reverse), float(to_vary))
    ]
    for _, parts, group, *ends in sorted(leads, key=lambda lead: -lead.z)[:MOST_FITTED]:
        gaps = [
            _own_gap(adjusted, outcome, parts.part == end, group, link, chances) for end in ends
        ]
        higher, lower = gaps
        z = [as_normal(gap.estimates[0] / gap.variances[0] ** 0.5, gap.dof) for gap in gaps]
        apart = (higher.estimates - lower.estimates) / (higher.variances + lower.variances) ** 0.5
        record = {"column": parts.column, "group": levels[group]} | {
            side: {
                "level": parts.names[end],
                "gap": gap.estimates[0],
                "sd": gap.variances[0] ** 0.5,
            }
            for side, end, gap in zip(("higher", "lower"), ends, gaps, strict=True)
        }
        if parts.is_levels and min(z[0], -z[1]) > to_reverse:
            found.reverses.append(record)
        elif as_normal(apart.min(), min(higher.dof, lower.dof)) > to_vary:
            found.varies.append(record)
    return found


def _leads(parts: _Parts, to_reverse: float, to_vary: float) -> Iterator[_Lead]:
    for group in np.flatnonzero(np.isfinite(parts.variance).sum(0) > 1).tolist():
        excess, variance = parts.excess[:, group], parts.variance[:, group]
        z = np.nan_to_num((excess + parts.expected[:, group]) / variance**0.5)
        apart = np.nan_to_num(
            np.subtract.outer(excess, excess) / np.add.outer(variance, variance) ** 0.5
        )
        if parts.is_levels and min(z.max(), -z.min()) > to_reverse:
            yield _Lead(np.ptp(z), parts, group, int(z.argmax()), int(z.argmin()))
        elif apart.max() > to_vary:
            yield _Lead(apart.max(), parts, group, *divmod(int(apart.argmax()), len(apart)))


def _split(values: Variable, domain: Domain) -> tuple[np.ndarray, list[str]]:
    """Each row's part, and the parts' names."""
    if isinstance(values, pd.Categorical):
        names = [f"{x:.15g}" if isinstance(x, float) else str(x) for x in values.categories]
        return values.codes.astype(int), names
    rows = sample_of(domain.weights)
    quantiles = Quantiles.of(values, rows, domain.weights[rows])
    low, high = quantiles.at(np.array([1, 2]) / 3)
    decimals = 1 - math.floor(math.log10(high - low or np.ptp(quantiles.distinct) / 100 or 1))
    low, high = round(low, decimals), round(high, decimals)
    names = [f"at most {low:.15g}", f"between {low:.15g} and {high:.15g}", f"over {high:.15g}"]
    return 1 * (values > low) + (values > high), names


def _parts(
    name: str, values: Variable, domain: Domain, summed: np.ndarray, is_label: bool
) -> _Parts:
    part, names = _split(values, domain)
    cells = by_group(
        domain.weights, part * domain.groups + domain.group, len(names) * domain.groups
    )
    total, *sums = (cells.T @ summed).T.reshape(-1, len(names), domain.groups)
    weight, mean, square, rate, expected = np.array(sums) / np.where(total > 0, total, np.nan)
    size, spread = (
        np.where(total >= FEWEST_PEOPLE * weight, total / weight, np.nan),
        square - mean**2,
    )

    def of_both(values: np.ndarray) -> np.ndarray:
        return (values * size + (values * size)[:, :1]) / (size + size[:, :1])

    apart = spread / (size - 1)
    variance = np.maximum(apart + apart[:, :1], of_both(spread) * (1 / size + 1 / size[:, :1]))
    rarer = np.minimum(of_both(rate), 1 - of_both(rate)) * np.minimum(size, size[:, :1])
    is_enough = (variance > 0) & ((rarer >= FEWEST_EXPECTED) | (not is_label))
    variance = np.where(is_enough & (np.arange(domain.groups) > 0), variance, np.nan)
    is_levels = isinstance(values, pd.Categorical)
    return _Parts(name, is_levels, part, names, mean - mean[:, :1], expected, variance)


def _own_gap(
    adjusted: Adjusted,
    outcome: np.ndarray,
    part: np.ndarray,
    group: int,
    link: str | None,
    chances: Chances | None,
) -> _Gap:
    whole = adjusted.cells.complete
    rows = part & whole.among & np.isin(whole.group, (0, group))
    survey = whole.survey.take(rows).within(np.zeros(rows.sum(), int))
    pair, y = Domain(survey, 1 * (whole.group[rows] == group), 2), outcome[rows]
    X, variables = adjusted.X[rows, : adjusted.own], adjusted.controls.variables
    added = balance(pair, 2, X, {name: values[rows] for name, values in variables.items()}, y)
    X = np.hstack([X, added.columns, added.trend])
    linear = LeastSquares(pair, X, 1.0 * y, 2, added.spent).gaps()
    estimates, variances = [linear.mean[1]], [linear.sd[1] ** 2]
    if chances:
        fit, values = LeastSquares(pair, X, chances.mean[rows], 2, added.spent), np.zeros(len(rows))
        true = fit.gaps()
        values[rows] = fit.derivatives(true.weights[1])
        (shifts,) = chances.shifts(whole.within(rows), [values[:, None]])
        estimates.insert(0, true.mean[1])
        variances.insert(0, true.sd[1] ** 2 + shifts.var())
    if link:
        solution = solved(link, pair, X, y)
        to_gamma = solution.response[:, 1] - solution.response[:, 0]
        of_totals = pair.covariance(*solution.times_rows(solution.residual))
        of_totals += solution.prior_root.T @ solution.prior_root
        estimates.append(solution.coefficients[1] - solution.coefficients[0])
        variances.append(to_gamma @ of_totals @ to_gamma * linear.few.inflation[1])
    return _Gap(np.array(estimates), np.array(variances), linear.few.dof[1])
