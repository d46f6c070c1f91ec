"""The spread that least squares leaves in a numeric outcome, with an intercept for each cell."""

import numpy as np

from biaslab.auditing.design.linearisation import by_group
from biaslab.inference.density.rows import Rows
from biaslab.models.regression.families import LEAST_SD

PRIOR_FREEDOM = 2  # about what the model's prior on a group's sd is worth


def _squares(rows: Rows, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's sum of squared residuals, and its degrees of freedom."""
    group, weights = rows.columns["group"], rows.weights
    values = np.column_stack([rows.columns["X"], rows.columns["Y"]])
    members = by_group(weights, cell, cell.max() + 1)
    sizes = members.sum(0).clip(1e-300)
    values -= (members.T @ values / sizes[:, None])[cell]
    gram = (values.T * weights) @ values
    slopes, _, rank, _ = np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1], rcond=1e-10)
    squares = np.bincount(group, weights * (values[:, -1] - values[:, :-1] @ slopes) ** 2)
    left = (1 - 1 / sizes[cell].clip(1)) * max(1 - rank / weights.sum(), 0.1)
    return squares, np.bincount(group, weights * left)


def _common_sd(squares: np.ndarray, dof: np.ndarray) -> float:
    """The pooled residual sd or, if it cannot be estimated, that of the standardised outcome."""
    return max((squares.sum() / dof.sum()) ** 0.5, LEAST_SD) if dof.sum() > 0.5 else 1.0


def residual_sd(rows: Rows, cell: np.ndarray) -> float:
    return _common_sd(*_squares(rows, cell))


def residual_sds(rows: Rows, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's residual sd, shrunk a little to the pooled one, and its degrees of freedom."""
    squares, dof = _squares(rows, cell)
    squares += PRIOR_FREEDOM * _common_sd(squares, dof) ** 2
    return np.sqrt(squares / (dof + PRIOR_FREEDOM)), dof + PRIOR_FREEDOM
