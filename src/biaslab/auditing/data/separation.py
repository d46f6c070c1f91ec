"""Whether some linear combination of columns sorts the rows perfectly into two classes."""

import numpy as np
from scipy.special import expit

SCREENING_ROWS = 300  # of each class
MOST_STEPS = 60


def separable(X: np.ndarray, positive: np.ndarray) -> bool:
    # Rows that overlap in a sample overlap in the whole, so most tables are cleared cheaply.
    classes = (np.flatnonzero(positive), np.flatnonzero(~positive))
    sample = np.concatenate([rows[:: max(len(rows) // SCREENING_ROWS, 1)] for rows in classes])
    return _separable(X[sample], positive[sample]) and _separable(X, positive)


def _separable(X: np.ndarray, positive: np.ndarray) -> bool:
    """Newton's method on the logistic loss finds a separating plane, or proof that none exists."""
    signed = np.column_stack([np.ones(len(X)), X]) * np.where(positive, 1.0, -1.0)[:, None]
    margins, loss = np.zeros(len(X)), np.inf
    for _ in range(MOST_STEPS):
        doubt = expit(-margins)
        hessian = (signed.T * (doubt * (1 - doubt))) @ signed
        hessian += 1e-12 * (np.trace(hessian) + 1e-12) * np.eye(len(hessian))
        step = signed @ np.linalg.solve(hessian, doubt @ signed)
        if ((1 - doubt) * step).max() < 0.9:
            return False  # positive row weights exist that cancel out (Gordan's theorem)
        for length in 0.5 ** np.arange(12):
            if (new_loss := np.logaddexp(0, -(margins + length * step)).sum()) < loss:
                break
        margins += length * step
        if margins.min() > 1e-6:
            return True
        if loss - new_loss < 1e-3:
            return False
        loss = new_loss
    return False


def separating_terms(X: np.ndarray, terms: np.ndarray, positive: np.ndarray) -> list[str]:
    """A minimal set of terms whose columns separate the classes; empty if all together do not."""
    if not X.shape[1] or not separable(X, positive):
        return []
    needed = list(dict.fromkeys(terms.tolist()))
    for term in needed:
        if separable(X[:, terms == term], positive):
            return [term]
    for term in reversed(needed.copy()):
        rest = [other for other in needed if other != term]
        if rest and separable(X[:, np.isin(terms, rest)], positive):
            needed = rest
    return needed
