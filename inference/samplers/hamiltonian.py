"""Hamiltonian Monte Carlo in coordinates whitened at the mode, for posteriors far from normal."""

import numpy as np

from biaslab.inference.target.posterior import Posterior

from .laplace import Mode

WARM_UP = 160
TARGET_ACCEPTANCE = 0.85
MOST_LEAPS = 24


def sample(
    posterior: Posterior,
    mode: Mode,
    generator: np.random.Generator,
    chains: int,
    draws: int,
    thin: int = 1,
) -> np.ndarray:
    """Draws (chains, draws, free parameters). The chains move in step, sharing compiled calls."""
    size = len(mode.point)
    axes, step = mode.axes, 0.8 * size**-0.25
    points = mode.point + 0.3 * generator.standard_normal((chains, size)) @ axes.T
    values, gradients = posterior.value_and_gradient(points)
    history = np.empty((WARM_UP + draws * thin, chains, size))
    for iteration in range(len(history)):
        # About a quarter orbit decorrelates a whitened normal; jitter breaks up resonances.
        leap = step * generator.uniform(0.7, 1.2, (chains, 1))
        leaps = min(int(np.ceil(generator.uniform(1.2, 2.2) / step)), MOST_LEAPS)
        momentum = generator.standard_normal((chains, size))
        moved, heights, slopes = points, values, gradients
        with np.errstate(invalid="ignore", over="ignore"):
            energy = 0.5 * (momentum**2).sum(1) - values
            for _ in range(leaps):
                momentum = momentum + 0.5 * leap * (slopes @ axes)
                moved = moved + leap * (momentum @ axes.T)
                heights, slopes = posterior.value_and_gradient(moved)
                momentum = momentum + 0.5 * leap * (slopes @ axes)
            gain = energy - 0.5 * (momentum**2).sum(1) + heights
            acceptance = np.nan_to_num(np.exp(np.minimum(gain, 0)))
        accept = generator.random(chains) < acceptance
        points = history[iteration] = np.where(accept[:, None], moved, points)
        values = np.where(accept, heights, values)
        gradients = np.where(accept[:, None], slopes, gradients)

        if iteration < WARM_UP:
            pace = 2 / np.sqrt(iteration % (WARM_UP // 2) + 8)
            step *= np.exp(pace * (acceptance.mean() - TARGET_ACCEPTANCE))
        if iteration == WARM_UP // 2 - 1:
            # A skewed direction is wider than its curvature at the mode suggests.
            seen = history[10 : iteration + 1].reshape(-1, size)
            axes = axes * np.linalg.solve(axes, seen.T).std(1).clip(0.7, 10)
    return posterior.constrain(history[WARM_UP::thin].swapaxes(0, 1))
