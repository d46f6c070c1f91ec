"""A table's draws with their diagnostics, and the verdict on them."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from .density.posterior import Posterior
from .density.prior import prior_draws
from .diagnostics.convergence import ess_and_r_hat
from .samplers.base import CHAINS, Chains, Effort

LEAST_ESS = 400
MOST_DIVERGENT_SHARE = 0.01
# Allows for the error in the estimated ESS, so that another estimator finds the aim met too.
ESS_MARGIN = 1.05


class Sample(NamedTuple):
    """Draws (chains, draws, free parameters). `thin`, `stats` and `doubt` are as in `Chains`."""

    draws: np.ndarray
    ess: np.ndarray
    r_hat: np.ndarray
    sampler: str
    thin: int = 1
    divergences: int = 0
    doubt: str = ""
    stats: Mapping[str, np.ndarray] = MappingProxyType({})

    @property
    def effort(self) -> Effort:
        return Effort(self.draws.shape[1])

    @property
    def diverges(self) -> bool:
        return self.divergences > MOST_DIVERGENT_SHARE * CHAINS * self.effort.draws

    @property
    def impossible(self) -> bool:
        """Whether the model ruled out every point that was tried."""
        return bool(np.isnan(self.draws[0, 0, 0]))

    @property
    def converged(self) -> bool:
        """Whether the draws can be trusted, even if they fall short of the aim."""
        return bool(
            self.ess.min() >= min(LEAST_ESS, self.effort.ess)
            and self.r_hat.max() <= self.effort.r_hat
            and not self.diverges
        )

    @property
    def suffices(self) -> bool:
        """Converged, and as precise as that is at the default draws, in proportion to the draws."""
        return self.converged and bool(self.ess.min() >= self.effort.ess * LEAST_ESS / Effort().ess)

    @property
    def meets_aim(self) -> bool:
        return self.converged and bool(self.ess.min() >= ESS_MARGIN * self.effort.ess)


def diagnosed(runs: Sequence[Chains], sampler: str, posterior: Posterior) -> list[Sample]:
    draws, model = np.stack([run.draws for run in runs]), posterior.model
    ess, r_hat = ess_and_r_hat(draws)
    if model.size < len(model.free_index):  # a correlation matrix, say, has entries that never vary
        constant = np.ptp(prior_draws(model, posterior.fixed), axis=0) < 1e-12
        ess[:, constant], r_hat[:, constant] = CHAINS * draws.shape[2], 1
    return [
        Sample(
            run.draws,
            ess[table],
            r_hat[table],
            sampler,
            run.thin,
            int(run.stats["diverging"].sum()) if run.stats else 0,
            run.doubt,
            dict(run.stats),
        )
        for table, run in enumerate(runs)
    ]
