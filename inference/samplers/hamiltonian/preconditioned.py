"""NUTS from the modes that were found, whitened by the curvature there, with funnels recentred."""

from collections.abc import Callable

import numpy as np

from biaslab.inference.density.posterior import Posterior
from biaslab.inference.density.prior import prior_points
from biaslab.inference.samplers.base import (
    Chains,
    Effort,
    Sampler,
    table_by_table,
)
from biaslab.inference.samplers.modes import multistart

from .kernel import Frame, NoUTurn, hidden_size

WARM_UP = 250
TARGET_ACCEPTS = (0.85, 0.95, 0.99)  # tried in turn while chains diverge
FEW_DIVERGENCES = 0.002
UNSEARCHED = (
    "four chains were the only search, as they are with a continuous hidden variable in each row, "
    "rows that depend on each other, or hundreds of parameters"
)
UNWEIGHED = "it has several modes, and a gradient sampler cannot weigh them"


class _TableSampler:
    def __init__(
        self, posterior: Posterior, generator: np.random.Generator, effort: Effort
    ) -> None:
        self.generator, self.effort, size = generator, effort, posterior.model.size
        self.accepts = [effort.target_accept] if effort.target_accept else list(TARGET_ACCEPTS)
        if multistart.searchable(posterior.model):
            (search,) = multistart.search_modes(posterior)
            self.posterior, frame = (
                search.posterior,
                Frame(search.modes[0].point, search.modes[0].axes),
            )
            self.doubt = search.doubt or (UNWEIGHED if len(search.modes) > 1 else "")

            def start(chain: int) -> np.ndarray:
                mode = search.modes[chain % len(search.modes)]
                return mode.point + mode.axes @ generator.uniform(-1, 1, size) * generator.random()

        else:
            prior = prior_points(posterior.model, posterior.fixed)
            middle = np.median(prior, axis=0)
            self.posterior, frame = posterior, Frame.plain(size)
            self.doubt = UNSEARCHED * (posterior.model.process.start is None)

            def start(chain: int) -> np.ndarray:
                return (middle + generator.choice(prior)) / 2

        self._warm_up(frame, start)

    def _warm_up(self, frame: Frame, start: Callable[[int], np.ndarray]) -> None:
        def position(chain: int) -> np.ndarray:
            hidden = self.generator.uniform(-1, 1, hidden_size(self.posterior))
            return np.append(np.linalg.solve(frame.axes, start(chain) - frame.centre), hidden)

        self.frame = frame
        self.chains = NoUTurn(
            self.posterior, frame, position, self.generator, WARM_UP, self.accepts[0]
        )

    def _start_again(self, points: np.ndarray) -> None:
        """With smaller steps, and whitened by the draws so far."""
        size, self.accepts = points.shape[-1], self.accepts[1:]
        centre, axes = self.frame
        offsets = (points - points.mean(1, keepdims=True)).reshape(-1, size)
        whitened = np.linalg.solve(axes, offsets.T)
        covariance = (whitened @ whitened.T + 4 * size * np.diag(whitened.var(1) + 1e-12)) / (
            len(offsets) + 4 * size
        )
        self._warm_up(
            Frame(centre, axes @ np.linalg.cholesky(covariance)), lambda chain: points[chain, -1]
        )

    def __call__(self, thin: int) -> Chains:
        run = self.chains.points(self.effort.draws, thin)
        while len(self.accepts) > 1 and np.mean(run.stats.get("diverging", 0)) > FEW_DIVERGENCES:
            self._start_again(run.draws)
            run = self.chains.points(self.effort.draws, thin)
        return self.chains.constrained(run, self.doubt)


HMC = Sampler("hmc", lambda _: "", table_by_table(_TableSampler), least_thin=1, most_thin=12)
