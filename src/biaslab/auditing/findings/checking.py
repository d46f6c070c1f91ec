"""A predictive check by group: do recorded rates match the model's, from low risk to high?"""

import numpy as np
import pandas as pd
from scipy.special import betainc
from scipy.stats import binom

from biaslab.auditing.data.people import People
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.few_clusters import critical_value
from biaslab.auditing.design.proportions import Proportion
from biaslab.auditing.regression.fitting import Fitted
from biaslab.auditing.regression.predictions import Predictor
from biaslab.inference.diagnostics.misfit import FALSE_ALARM_RATE

BANDS = 4
PEOPLE_PER_BAND = 40


def predictive_check(people: People, fit: Fitted, prob: float) -> pd.DataFrame:
    """For each group's bands of predicted risk: the recorded rate, and the range the model expects.

    The ranges are binomial at the posterior mean, for the bands' effective sizes. Since that mean
    was fitted to these rows they are somewhat wide, so `misfit` is raised falsely in under 1% of
    audits.
    """
    risk, groups = _risks(people, fit), len(people.levels)
    band, sizes = np.zeros(len(risk), int), people.count()
    for group in np.flatnonzero(sizes >= 2 * PEOPLE_PER_BAND) if people.design.names.size else ():
        members = np.flatnonzero(people.group == group)
        count = min(int(sizes[group] // PEOPLE_PER_BAND), BANDS)
        band[members] = _bands(risk[members], people.counts[members], count)
    present = np.bincount(cell := people.group * BANDS + band, minlength=groups * BANDS) > 0
    bands = Domain(people.survey, (present.cumsum() - 1)[cell], present.sum())
    recorded, expected = Proportion.of(bands, people.outcome.values), bands.mean(risk).clip(0, 1)

    alarm = FALSE_ALARM_RATE / bands.groups
    n = np.minimum(recorded.effective.people, bands.size)
    doubtful = n * (critical_value(alarm) / critical_value(alarm, people.survey.dof)) ** 2
    hits = recorded.rate * doubtful
    misses = doubtful - hits
    at_least = np.where(hits > 0, betainc(np.maximum(hits, 1e-9), misses + 1, expected), 1)
    at_most = np.where(misses > 0, betainc(np.maximum(misses, 1e-9), hits + 1, 1 - expected), 1)
    n = np.ceil(n)
    lower, upper = binom.ppf([[(1 - prob) / 2], [(1 + prob) / 2]], n, expected) / n
    owner, band = np.divmod(np.flatnonzero(present), BANDS)
    return pd.DataFrame(
        {
            "group": np.array(people.levels, object)[owner],
            "band": band + 1,
            "n": bands.people.astype(int),
            "observed": recorded.rate,
            "expected": expected,
            "lower": lower,
            "upper": upper,
            "misfit": 2 * np.minimum(at_least, at_most) < alarm,
        }
    )


def _bands(risk: np.ndarray, people: np.ndarray, count: int) -> np.ndarray:
    """Each row's quantile band. Ties can leave fewer than `count`."""
    weights = people if np.ptp(people) else None  # which spares a sort
    cuts = np.quantile(risk, np.arange(1, count) / count, weights=weights, method="inverted_cdf")
    band = (risk > cuts[:, None]).sum(0)
    return ((np.bincount(band) > 0).cumsum() - 1)[band]


def _risks(people: People, fit: Fitted) -> np.ndarray:
    """Of a recorded case, predicted without the true labels."""
    regression, thetas = fit.coefficients
    predictor = Predictor(regression, quick=True)
    chances = predictor.for_rows(
        thetas.mean((0, 1)), people.group, people.design.regressors
    ).chances
    cases, _, *errors = chances.T
    return cases + errors[0] - errors[1] if errors else cases
