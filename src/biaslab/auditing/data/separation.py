"""Whether some linear combination of columns sorts the rows perfectly into two classes."""

import numpy as np
from scipy.special import expit

SCREENING_ROWS, SCREENING_ROWS_A_COLUMN = 300, 4  # of each class
MOST_STEPS = 60
MOST_WORK_TO_PRUNE = 5e9  # multiplications in a step for each term, so that a refusal is quick


def separable(X: np.ndarray, positive: np.ndarray, group: np.ndarray | None = None) -> bool:
    """Whether a plane separates the outcomes. With `group`, each group has its own intercept."""

    def among(rows: np.ndarray | slice) -> bool:
        if group is None:
            return _separable(X[rows], positive[rows])
        members = group[rows, None] == np.arange(1, group.max() + 1)
        return _separable(np.hstack([X[rows], members]), positive[rows])

    # Rows that overlap in a sample overlap in the whole, so most tables are cleared cheaply.
    classes = (np.flatnonzero(positive), np.flatnonzero(~positive))
    columns = X.shape[1] + (0 if group is None else group.max())
    enough = max(SCREENING_ROWS, SCREENING_ROWS_A_COLUMN * columns)
    sample = np.concatenate([rows[:: max(len(rows) // enough, 1)] for rows in classes])
    return among(sample) and among(slice(None))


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
    """Terms whose columns separate the classes, as few as can soon be found, or none."""
    if not X.shape[1] or not separable(X, positive):
        return []
    needed = list(dict.fromkeys(terms.tolist()))
    for term in needed:
        if separable(X[:, terms == term], positive):
            return [term]
    if len(needed) * X.size * X.shape[1] > MOST_WORK_TO_PRUNE:
        return needed
    for term in reversed(needed.copy()):
        rest = [other for other in needed if other != term]
        if rest and separable(X[:, np.isin(terms, rest)], positive):
            needed = rest
    return needed
