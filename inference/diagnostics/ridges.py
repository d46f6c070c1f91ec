"""Parameters that a table informs only in combination, so that the likelihood has a ridge.

Along a ridge no row's log likelihood changes, so the rows' gradients span too few dimensions
(the information matrix is singular). Contraction misses this, as a ridge narrows every marginal.
"""

import numpy as np

from biaslab.inference.density.posterior import Posterior

MOST_PARAMETERS = 50
UNCORRELATED = 0.5  # a correlation matrix with no eigenvalue below this shows no ridge
STEP = 1e-4  # in posterior standard deviations
FLAT = 1e-5  # a singular value of unit-length columns; rounding alone gives about 1e-8
INVOLVED = 1e-3
SHUFFLES = 3


def on_a_ridge(posterior: Posterior, draws: np.ndarray) -> list[str]:
    """For one table, and its draws (..., free parameters)."""
    model, size = posterior.model, draws.shape[-1]
    draws, n = draws.reshape(-1, size), len(posterior.rows.weights)
    if model.process.vetted and model.process.blocks:  # which are known to have none
        return []
    # A hierarchy's priors, or a vector's constraint, are meant to settle what the rows leave open.
    plain = model.factors.separable and not model.children and model.size == size
    if not (plain and 1 < size <= min(MOST_PARAMETERS, n // 2) and (draws.std(0) > 0).all()):
        return []
    if np.linalg.eigvalsh(np.corrcoef(draws.T))[0] > UNCORRELATED:
        return []

    spread, generator = draws.std(0), np.random.default_rng(0)
    centre = draws[abs((draws - np.median(draws, 0)) / spread).max(1).argmin()]
    points = centre + STEP * spread * np.vstack([np.eye(size), -np.eye(size)])
    parts = min(n, 4 * size + 16)
    gradients = np.empty((0, size))
    for _ in range(SHUFFLES):  # two rare kinds of row may fall into one part, but not every time
        bounds = np.linspace(0, n, parts + 1).astype(int)
        rows = posterior.rows.shuffled([generator])._replace(bounds=bounds)
        heights = posterior.with_rows(rows).log_likelihood(np.tile(points, (parts, 1, 1)))
        if not np.isfinite(heights).all():
            return []
        gradients = np.vstack([gradients, heights[:, :size] - heights[:, size:]])
        if not (involved := _in_a_flat_direction(gradients)).any():
            return []
    return np.array(model.free_names)[involved].tolist()


def _in_a_flat_direction(gradients: np.ndarray) -> np.ndarray:
    """A parameter that moves no row at all is left out, since its contraction shows that."""
    lengths = np.linalg.norm(gradients, axis=0)
    involved = lengths > 0
    _, strengths, directions = np.linalg.svd(
        gradients[:, involved] / lengths[involved], full_matrices=False
    )
    involved[involved.copy()] = np.linalg.norm(directions[strengths < FLAT], axis=0) > INVOLVED
    return involved
