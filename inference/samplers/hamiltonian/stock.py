"""NUTS as NumPyro runs it by default, for comparison. It looks for no mode but the nearest."""

import numpy as np

from biaslab.inference.density.posterior import Posterior
from biaslab.inference.samplers.base import Effort, Sampler, TableRun, table_by_table

from .kernel import Frame, NoUTurn, hidden_size

WARM_UP, TARGET_ACCEPT, START_RADIUS = 500, 0.8, 2.0


def _start(posterior: Posterior, generator: np.random.Generator, effort: Effort) -> TableRun:
    size = posterior.model.size

    def anywhere(_: int) -> np.ndarray:
        return generator.uniform(-START_RADIUS, START_RADIUS, size + hidden_size(posterior))

    accept = effort.target_accept or TARGET_ACCEPT
    chains = NoUTurn(posterior, Frame.plain(size), anywhere, generator, WARM_UP, accept)
    return lambda thin: chains.constrained(chains.points(effort.draws, thin))


NUTS = Sampler("nuts", lambda _: "", table_by_table(_start), least_thin=1, most_thin=12)
