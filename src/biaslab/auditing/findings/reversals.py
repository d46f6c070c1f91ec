"""Whether the overall gap hides opposite gaps in two levels of a categorical covariate."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from biaslab.auditing.data.people import People
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.few_clusters import as_normal, critical_value
from biaslab.auditing.regression.fitting import Fitted, standardisation
from biaslab.estimands.summaries import Record
from biaslab.models.distributions.label import Link
from biaslab.models.regression.families import Binary

FEWEST_PEOPLE, FEWEST_EXPECTED = 15, 4


class _Gaps(NamedTuple):
    """Each group's residual gap in each level, as (levels, groups). `z` is 0 for too few."""

    gap: np.ndarray
    z: np.ndarray


def reversals(people: People, naive: Fitted, error_rate: float) -> Iterator[Record]:
    """Each gap that is clearly positive in one level of a column, and negative in another.

    Both one-sided tests must pass, after Bonferroni's correction for all the gaps that were
    examined.
    """
    sections = people.controls.sections
    if not sections:
        return
    residual = _residuals(people, naive)
    by_column = {name: _gaps(people, residual, values) for name, values in sections.items()}
    critical = critical_value(
        2 * error_rate / max(sum(np.count_nonzero(g.z) for g in by_column.values()), 2)
    )
    for name, (gap, z) in by_column.items():
        for group in np.flatnonzero((z.max(0) > critical) & (z.min(0) < -critical)).tolist():
            ends = {"higher": int(z[:, group].argmax()), "lower": int(z[:, group].argmin())}
            rows = (sections[name].codes == level for level in ends.values())
            if all(
                _under_clusters(people, residual, in_level, group) > critical for in_level in rows
            ):
                yield {"column": name, "group": people.levels[group]} | {
                    side: {"level": _spelled(sections[name], level), "gap": gap[level, group]}
                    for side, level in ends.items()
                }


def _spelled(values: pd.Categorical, code: int) -> str:
    level = values.categories[code]
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def _residuals(people: People, naive: Fitted) -> np.ndarray:
    """The outcome, less what the model expects of such a person in the reference."""
    theta = {name: draws.mean((0, 1)) for name, draws in naive.coefficients.values.items()}
    baseline = np.asarray(naive.regression.baseline(theta, people.design.regressors))
    if isinstance(family := naive.regression.family, Binary):
        return people.outcome.values - Link(family.link).cdf(baseline, np)
    return people.outcome.values - standardisation(people).scale * baseline


def _gaps(people: People, residual: np.ndarray, values: pd.Categorical) -> _Gaps:
    groups = len(people.levels)
    cell = values.codes.astype(int) * groups + people.group
    cells = Domain(people.survey, cell, len(values.categories) * groups)
    mean = cells.mean(residual)
    spread, rate = cells.mean((residual - mean[cell]) ** 2), cells.mean(people.outcome.values)
    size = np.where(cells.size >= FEWEST_PEOPLE, cells.size, np.nan)
    mean, spread, rate, size = (x.reshape(-1, groups) for x in (mean, spread, rate, size))

    def of_both(values: np.ndarray) -> np.ndarray:
        return (values * size + (values * size)[:, :1]) / (size + size[:, :1])

    gap, apart = mean - mean[:, :1], spread / (size - 1)
    variance = np.maximum(apart + apart[:, :1], of_both(spread) * (1 / size + 1 / size[:, :1]))
    rarer = np.minimum(of_both(rate), 1 - of_both(rate)) * np.minimum(size, size[:, :1])
    enough = (variance > 0) & (bool(people.amount) | (rarer >= FEWEST_EXPECTED))
    return _Gaps(gap, np.where(enough, gap / np.sqrt(np.where(enough, variance, 1)), 0))


def _under_clusters(people: People, residual: np.ndarray, rows: np.ndarray, group: int) -> float:
    """The size of a gap's z under the design. Within one cluster, clustering does not matter."""
    cluster = people.survey.cluster
    if cluster is None or not np.ptp(cluster[rows]):
        return np.inf
    pair = rows & np.isin(people.group, (0, group))
    domain = Domain(people.survey, (people.group == group) * 1, 2, pair)
    contrast, (inflation, dof) = np.array([-1, 1]), domain.for_contrasts()
    variance = contrast @ domain.covariance(domain.influence(residual)) @ contrast * inflation[1]
    gap = abs(contrast @ domain.mean(residual))
    return float(as_normal(gap / max(variance, 1e-300) ** 0.5, dof[1]))
