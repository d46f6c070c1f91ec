"""Whether a small group's average could be that far out by chance, however skewed the noise.

A few people who happen to include no high earner have both a low mean and a low spread, so
Student's t finds them lower far too often. Everybody's residuals show what such samples miss.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

PLENTY = 200  # people, from which Student's t holds even for skewed pay
RESAMPLES = 4000


class Residuals(NamedTuple):
    """Those of one section, with the share of the people that each stands for."""

    values: np.ndarray
    shares: np.ndarray
    seed: int

    def z(self, gap: float, sizes: tuple[float, float]) -> float:
        """The normal deviate of a gap between the means of two sets of people, of these sizes."""
        if min(sizes) >= PLENTY:
            return np.copysign(np.inf, gap)
        generator = np.random.default_rng(self.seed)
        values = generator.choice(self.values, 10 * RESAMPLES, p=self.shares)
        values -= values.mean()

        def means(size: float) -> np.ndarray:
            drawn = int(np.clip(size, 1, PLENTY))
            return generator.choice(values, (RESAMPLES, drawn)).mean(1) * (drawn / size) ** 0.5

        beyond = np.sign(gap) * (means(sizes[0]) - means(sizes[1])) >= abs(gap)
        return float(np.sign(gap) * max(-ndtri(beyond.mean()), 0))
