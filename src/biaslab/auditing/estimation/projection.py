"""The audit's regression on fractional outcomes, by Fisher scoring for many draws at once."""

from typing import NamedTuple

import numpy as np

from biaslab.inference.target.rows import distinct_rows
from biaslab.models.distributions.label import Link
from biaslab.models.regression.families import Binary
from biaslab.models.regression.model import Regression

from .sampling.linearisation import by_group

MOST_STEPS = 40


class _Linearised(NamedTuple):
    """The regression at some parameter vectors, with a leading axis for those."""

    chance: np.ndarray  # each row's
    gain: np.ndarray  # the weight of each row's residual in the gradient
    information: np.ndarray


class Projection:
    def __init__(self, design: np.ndarray, weights: np.ndarray, target: Regression) -> None:
        first, self.place = distinct_rows([design])
        self.design, self.merge = design[first], by_group(weights, self.place, len(first))
        self.people = self.merge.sum(0)
        assert isinstance(target.family, Binary)
        self.link, self.start = Link(target.family.link), np.zeros(design.shape[1])
        self.precision = 1 / (3 * target.family.scale) ** 2  # keeps a separated level finite

    def _linearised(self, thetas: np.ndarray) -> _Linearised:
        score = thetas @ self.design.T
        distance = np.minimum(abs(score), 30)
        tail, density = self.link.tail(distance, np), self.link.density(distance)
        gain = density / (tail * (1 - tail))
        information = (self.design.T * (self.people * gain * density)[:, None]) @ self.design
        information += self.precision * np.eye(len(self.start))
        return _Linearised(np.where(score < 0, tail, 1 - tail), gain, information)

    def solve(self, chances: np.ndarray) -> np.ndarray:
        cases, thetas = chances @ self.merge, np.tile(self.start, (len(chances), 1))
        pending = np.arange(len(chances))
        for _ in range(MOST_STEPS):
            local = self._linearised(thetas[pending])
            residual = cases[pending] - self.people * local.chance
            gradient = (residual * local.gain) @ self.design - self.precision * thetas[pending]
            steps = np.linalg.solve(local.information, gradient[..., None])[..., 0]
            thetas[pending] += steps / np.maximum(abs(steps).max(1, keepdims=True), 1)
            pending = pending[(steps * gradient).sum(1) > 0.5]  # in squared standard errors
            if not len(pending):
                break
        self.start = np.median(thetas, axis=0)
        return thetas

    def influence(self, theta: np.ndarray, chance: np.ndarray) -> np.ndarray:
        local = _Linearised(*(part[0] for part in self._linearised(theta[None])))
        pulls = (self.design * local.gain[:, None]) @ np.linalg.inv(local.information)
        return pulls[self.place] * (chance - local.chance[self.place])[:, None]
