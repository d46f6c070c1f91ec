"""Any variable as columns of a like size, for the models that only predict."""

import numpy as np
import pandas as pd
from scipy import special

from biaslab.auditing.data.factors import Variable

FARTHEST = 5.0  # standard deviations
MOST_LEVELS = 100


def coded(values: Variable) -> np.ndarray:
    """As (rows, columns). A missing value is a level, or else lies at the centre."""
    if isinstance(values, pd.Categorical):
        levels, sizes = np.unique(values.codes, return_counts=True)
        return 1.0 * (values.codes[:, None] == levels[np.argsort(-sizes)[:MOST_LEVELS]])
    is_known = np.isfinite(values)
    if not is_known.any():
        return np.empty((len(values), 0))
    if np.nanmin(values) >= 0 and np.nanmax(values) <= 1 and len(pd.unique(values[:1000])) > 3:
        values = special.logit(values.clip(1e-4, 1 - 1e-4))  # a probability's log odds are linear
    usual = values[is_known].clip(*np.quantile(values[is_known], [0.005, 0.995]))
    standardised = (values - usual.mean()) / (usual.std() or values[is_known].std() or 1)
    return np.where(is_known, standardised.clip(-FARTHEST, FARTHEST), 0)[:, None]
