"""Independence Metropolis-Hastings from a mixture of Student-t's that starts at the modes.

Label noise makes posteriors skewed and curved. Rounds of weighted proposals learn that shape; the
chains then run on the final, fixed mixture, and so move between modes and weigh them.
"""

from collections.abc import Callable

import numpy as np

from biaslab.inference.density.posterior import Posterior

from .base import Effort, Sampler, TableRun, table_by_table
from .laplace import Whitened, needs_a_mode
from .modes import multistart
from .student import StudentMixture, capped, efficiency, normalised

MOST_COMPONENTS = 8
MOST_ROUNDS = 8
POINTS_A_ROUND = 8000
GOOD_ENOUGH = 0.55  # effective proposals for each one drawn


def _on_modes(search: multistart.ModeSearch) -> StudentMixture:
    """A component on each mode, in the coordinates that whiten the first."""
    first = search.modes[0]
    centres, axes = search.centres, search.axes
    centres = np.linalg.solve(first.axes, (centres - first.point).T).T
    return StudentMixture.around(search.shares, centres, np.linalg.solve(first.axes, axes))


def _adapted(
    mixture: StudentMixture,
    log_density: Callable[[np.ndarray], np.ndarray],
    generator: np.random.Generator,
) -> StudentMixture:
    size, most = mixture.centres.shape[1], max(MOST_COMPONENTS, 2 * len(mixture.shares))
    for _ in range(MOST_ROUNDS):
        points, _ = mixture.draw(generator, POINTS_A_ROUND)
        log_weights = log_density(points) - mixture.log_density(points)
        if np.isneginf(log_weights).all():
            break
        weights = capped(normalised(log_weights), 1 / (20 * size + 100))
        components = min(int(efficiency(weights) * POINTS_A_ROUND // (15 * size)), most)
        mixture = mixture.grown(components, generator).fitted(points, weights, 4).with_floor(0.06)
        if efficiency(weights) > GOOD_ENOUGH:
            break
    return mixture


def _start(posterior: Posterior, generator: np.random.Generator, effort: Effort) -> TableRun:
    (search,) = multistart.search_modes(posterior)
    target = Whitened(search, generator)
    mixture = _adapted(_on_modes(search), target.log_density, generator)

    def propose(generator: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        points = generator.permutation(mixture.draw(generator, count)[0])
        return points, mixture.log_density(points)

    return target.run(propose, generator, effort.draws, search.doubt)


MIXTURE = Sampler("mixture", needs_a_mode, table_by_table(_start), least_thin=4, most_thin=32)
