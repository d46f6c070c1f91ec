"""Weights by which the complete rows stand for those that lack a covariate.

Leaving rows out is harmless unless being complete depends on the outcome. So each complete row is
weighted by the inverse of its chance of being so, given its group, its outcome and the covariates
that everybody has.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.special import expit

from biaslab.auditing.data.people import People
from biaslab.auditing.data.survey import Survey
from biaslab.auditing.regression.fractional import with_prior
from biaslab.inference import DesignMatrix, glm_mode

from .balance import bands
from .coding import coded

PEOPLE_PER_BAND, MOST_BANDS, MOST_CELLS = 200, 10, 400
LEVEL_SD, CELL_SD, SLOPE_SD = 5.0, 2.0, 0.5
RAREST = 0.2  # of its group's chance, the least that its covariates may leave a row


def completed(people: People) -> Survey:
    """The design, with the complete rows' weights raised."""
    survey, known, groups = people.survey, people.known, len(people.levels)
    if (known.complete == known.outcome).all():
        return survey
    rows, outcome = known.outcome, people.outcome.values[known.outcome]
    count = min(people.count().sum() / PEOPLE_PER_BAND, MOST_CELLS) // groups
    band = bands(outcome * 1.0, int(np.clip(count, 2, MOST_BANDS)))
    group, width = people.group[rows], band.max() + 1
    always_known = [v[rows] for v in people.raw_covariates.values() if not pd.isna(v[rows]).any()]
    X = np.hstack([np.empty((len(group), 0)), *map(coded, always_known)])

    design = DesignMatrix(group * width + band, groups * width, X)
    levels = np.kron(np.eye(groups), LEVEL_SD**2 + CELL_SD**2 * np.eye(width))
    root = linalg.block_diag(np.linalg.cholesky(levels), SLOPE_SD * np.eye(X.shape[1]))
    glm = with_prior("logit", design, known.complete[rows], survey.weights[rows], root)
    coefficients = glm_mode(glm).point @ glm.to_coefficients
    chance = expit(design.scores(coefficients))

    # A kind of person who is hardly ever complete is not made up for, as a few rows would then
    # decide everything. The cap is blind to the outcome, so it biases no gap.
    totals = np.bincount(group, glm.weights, groups)[group]
    level = np.bincount(group, glm.weights * coefficients[design.cell], groups)[group] / totals
    relative = expit(level + X @ coefficients[design.cells :]) / expit(level)
    factor = np.ones(len(rows))
    factor[rows] = np.minimum(relative / RAREST, 1) / chance
    weight = survey.weight * np.where(known.complete, factor, 1)
    return replace(survey, weight=weight, is_simple=False)
