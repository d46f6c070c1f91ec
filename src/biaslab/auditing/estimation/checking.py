"""A predictive check by group: do recorded rates match the model's, from low risk to high?"""

import numpy as np
import pandas as pd
from scipy.special import betainc

from biaslab.inference.diagnostics.misfit import FALSE_ALARM_RATE
from biaslab.inference.target import pointwise

from .regression import Fitted

BANDS = 4
PEOPLE_PER_BAND = 40


def predictive_check(fit: Fitted, levels: list[str], prob: float) -> pd.DataFrame:
    """For each group's bands of predicted risk: the recorded rate, and the range the model expects.

    The ranges are binomial at the posterior mean. Since that was fitted to these rows they are
    somewhat wide, so `misfit` is raised falsely in under 1% of audits.
    """
    rows, process = fit.posterior.rows, fit.posterior.model.process
    columns = dict(rows.columns)
    if "checked" in columns:
        columns["checked"] = np.zeros_like(columns["checked"])  # predict without the true labels
    mean = fit.thetas.mean(0, keepdims=True)
    found = pointwise.over_rows(
        pointwise.expectations, process, mean, columns, np.random.default_rng(0)
    )
    bands = []
    for index, level in enumerate(levels):
        members = columns["group"] == index
        weights, risk, outcome = (
            rows.weights[members],
            found["Y"][0][members],
            columns["Y"][members],
        )
        count = int(np.clip(weights.sum() // PEOPLE_PER_BAND, 1, BANDS))
        cuts = np.quantile(
            risk, np.arange(1, count) / count, weights=weights, method="inverted_cdf"
        )
        _, band = np.unique(np.searchsorted(cuts, risk), return_inverse=True)
        n, expected, observed = (np.bincount(band, weights * x) for x in (1, risk, outcome))
        bands += [
            (level, at + 1, n[at], observed[at], expected[at] / n[at]) for at in range(len(n))
        ]

    table = pd.DataFrame(bands, columns=["group", "band", "n", "observed", "expected"])
    n, hits, p = (table[name].to_numpy() for name in ("n", "observed", "expected"))
    at_least = np.where(hits > 0, betainc(np.maximum(hits, 1), n - hits + 1, p), 1)
    at_most = np.where(hits < n, betainc(np.maximum(n - hits, 1), hits + 1, 1 - p), 1)
    tails = [(1 - prob) / 2, (1 + prob) / 2]
    lower, upper = np.quantile(
        np.random.default_rng(0).binomial(n.astype(int), p, (2000, len(n))), tails, axis=0
    )
    misfit = 2 * len(table) * np.minimum(at_least, at_most) < FALSE_ALARM_RATE
    return table.assign(
        n=n.astype(int), observed=hits / n, lower=lower / n, upper=upper / n, misfit=misfit
    )
