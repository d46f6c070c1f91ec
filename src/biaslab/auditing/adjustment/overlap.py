"""Whether two groups hold people who are alike enough to be compared."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from biaslab.auditing.data.factors import Variable
from biaslab.auditing.design.domain import Domain
from biaslab.estimands.summaries import Record

from .adjusted import Adjusted
from .balance import bands
from .basis import sample_of

BARELY = 0.25  # the overlap of two normal distributions that lie 2.3 sd apart
FEWEST_PEOPLE, PEOPLE_PER_BAND, BANDS = 20, 4, 16
FAR_APART = 2.0  # Mahalanobis's distance
MOST_NAMED = 3


def poor_overlap(adjusted: Adjusted, levels: list[str]) -> Iterator[Record]:
    """Each group that barely overlaps with the reference, and the covariates in which it does not.

    The overlap is the area that two histograms share. `together` says that no one covariate is
    the cause, and `covariates` are then those that differ most.
    """
    if not adjusted.own:
        return
    domain = adjusted.cells.complete.take(rows := sample_of(adjusted.cells.complete.weights))
    variables = adjusted.controls.variables
    by_name = {name: _overlaps(values[rows], domain) for name, values in variables.items()}
    X = adjusted.X[rows].clip(-5, 5)
    centres = domain.means(X)
    within = X - centres[domain.group]
    covariance = (within.T * domain.weights) @ within / domain.total.sum()
    shifts = centres - centres[0]
    directions = np.linalg.solve(covariance + 1e-3 * np.eye(X.shape[1]), shifts.T).T
    # Chance alone adds this much to a squared distance.
    fitted = adjusted.own + (adjusted.balance.basis.width if adjusted.balance else 0)
    by_chance = fitted * (1 / domain.size.clip(1) + 1 / max(domain.size[0], 1))
    is_far = (directions * shifts).sum(1) - 2 * by_chance > FAR_APART**2
    for group, level in enumerate(levels):
        least_first = sorted(by_name, key=lambda name: by_name[name][group])[:MOST_NAMED]
        alone = [name for name in least_first if by_name[name][group] < BARELY]
        overlap = by_name[alone[0]][group] if alone else 1.0
        if is_far[group] and not alone:
            overlap = _overlaps(X @ directions[group], domain)[group]
        if overlap < BARELY:
            causes = {"covariates": alone or least_first, "together": not alone}
            yield {"group": level, "overlap": overlap, **causes}


def _overlaps(values: Variable, domain: Domain) -> np.ndarray:
    """Each group's with the reference. It is 1 where there are too few people to tell."""
    band = bands(values, BANDS)
    histograms = domain.means(np.eye(band.max() + 1)[band])
    needed = PEOPLE_PER_BAND * (band.max() + 1) if isinstance(values, pd.Categorical) else 0
    is_enough = np.minimum(domain.size, domain.size[0]) >= max(needed, FEWEST_PEOPLE)
    return np.where(is_enough, np.minimum(histograms, histograms[0]).sum(1), 1)
