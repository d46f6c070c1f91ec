"""The audit's regression on fractional outcomes, by Fisher scoring for many draws at once."""

from typing import NamedTuple

import numpy as np

from biaslab.auditing.design.linearisation import by_group
from biaslab.inference.density.rows import distinct_rows
from biaslab.models.distributions.label import Link
from biaslab.models.regression.families import Binary
from biaslab.models.regression.model import Regression

MOST_STEPS = 40


class _Linearised(NamedTuple):
    """The regression at some parameter vectors, with a leading axis for those."""

    chance: np.ndarray  # each row's
    gain: np.ndarray  # the weight of each row's residual in the gradient
    information: np.ndarray


class Projection:
    """`usual` holds chances near which the others will lie. Every search starts from their fit."""

    def __init__(
        self, design: np.ndarray, weights: np.ndarray, target: Regression, usual: np.ndarray
    ) -> None:
        first, self.place = distinct_rows([design])
        self.design = np.asfortranarray(design[first])
        self.merge = by_group(weights, self.place, len(first))
        self.people = self.merge.sum(0)
        assert isinstance(target.family, Binary)
        self.link = Link(target.family.link)
        self.precision = 1 / (3 * target.family.scale) ** 2  # keeps a separated level finite
        self._start_from(np.zeros((1, design.shape[1])))
        self._start_from(self.solve(usual[None]))

    def _start_from(self, theta: np.ndarray) -> None:
        self.start, self.at_start = theta, self._linearised(theta)

    def _linearised(self, thetas: np.ndarray) -> _Linearised:
        score = thetas @ self.design.T
        distance = np.minimum(abs(score), 30)
        tail, density = self.link.tail(distance, np), self.link.density(distance)
        gain = density / (tail * (1 - tail))
        information = (self.design.T * (self.people * gain * density)[:, None]) @ self.design
        information += self.precision * np.eye(thetas.shape[1])
        return _Linearised(np.where(score < 0, tail, 1 - tail), gain, information)

    def solve(self, chances: np.ndarray) -> np.ndarray:
        cases, thetas = chances @ self.merge, self.start.repeat(len(chances), axis=0)
        pending, local = np.arange(len(chances)), self.at_start
        for _ in range(MOST_STEPS):
            residual = cases[pending] - self.people * local.chance
            gradient = (residual * local.gain) @ self.design - self.precision * thetas[pending]
            steps = np.linalg.solve(local.information, gradient[..., None])[..., 0]
            thetas[pending] += steps / np.maximum(abs(steps).max(1, keepdims=True), 1)
            pending = pending[(steps * gradient).sum(1) > 0.5]  # in squared standard errors
            if not len(pending):
                break
            local = self._linearised(thetas[pending])
        return thetas

    def derivatives(self) -> np.ndarray:
        """Of the usual fit with respect to each row's chance, for each unit of its weight."""
        _, (gain,), (information,) = self.at_start
        return ((self.design * gain[:, None]) @ np.linalg.inv(information))[self.place]

    def influence(self, chance: np.ndarray) -> np.ndarray:
        return self.derivatives() * (chance - self.at_start.chance[0, self.place])[:, None]
