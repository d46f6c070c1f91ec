"""The work of a calibration: ranking each true value among the posterior's draws."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from biaslab._core.errors import InputError
from biaslab._core.fingerprint import fingerprint
from biaslab._core.types import Setting
from biaslab.estimands.summaries import failure, plain
from biaslab.inference.density.model import Model
from biaslab.inference.density.prior import draw_parameters
from biaslab.models.priors import PriorSet

from .batches import Batch
from .manifest import Settings
from .replicates import (
    Fitter,
    Scenario,
    replicate_seeds,
    simulation,
)
from .uniformity import RANKS

LOG_LIKELIHOOD = "log_likelihood"
# A user's sampler: from a table and a seed to draws by parameter
Sampler: TypeAlias = Callable[[pd.DataFrame, int], Mapping[str, ArrayLike]]


@dataclass(frozen=True)
class Ranking:
    """The job of a calibration. `priors` and `fixed` are those from which truths are drawn."""

    fitter: Fitter
    scenario: Scenario
    seed: int
    priors: PriorSet
    fixed: Setting
    posterior: Sampler | None

    @property
    def scenarios(self) -> Sequence[Scenario]:
        return [self.scenario]

    @property
    def settings(self) -> Settings:
        fitting = self.fitter.settings(self.scenarios)
        return {
            "kind": "sbc",
            **fitting,
            "priors": fitting["priors"] | {name: prior.text for name, prior in self.priors},
            "fixed": fitting["fixed"] | plain(self.fixed),
            "scenarios": plain(self.scenarios),
            "posterior": self.posterior and fingerprint(self.posterior),
            "seed": self.seed,
        }

    @property
    def user_functions(self) -> list[Callable[..., object]]:
        return [self.posterior] if self.posterior else []

    def batch_size(self, scenario: Scenario) -> int:
        return self.fitter.batch_size(scenario)

    def run(self, batch: Batch) -> pa.Table:
        source = self.fitter.source.configured(self.scenario)
        target = self.fitter.target(self.scenario)
        model = target.model
        numbers = range(batch.start, batch.stop)
        seeds = replicate_seeds(self.seed, self.scenario, numbers)
        prior_seeds = replicate_seeds(self.seed, "prior", numbers)
        drawn = draw_parameters(source, self.priors, self.fixed, np.array(prior_seeds))
        scenarios = [{**self.scenario, **source.unpack(vector)} for vector in drawn]
        posterior = self.fitter.posterior(target, scenarios, seeds)
        if self.posterior:
            draws = np.array(
                [self._users_draws(model, *pair) for pair in zip(scenarios, seeds, strict=True)]
            )
            errors = [""] * len(seeds)
        else:
            samples = self.fitter.sample(posterior, seeds)
            draws = np.array(
                [_thinned(sample.draws.reshape(-1, sample.ess.size)) for sample in samples]
            )
            errors = [failure(sample, model.free_names) for sample in samples]

        names = [name for name in model.free_names if name in source.scalar_names]
        truths = drawn[:, None, [source.scalar_names.index(name) for name in names]]
        # By table, then the truth followed by the draws, then quantity
        values = np.concatenate([truths, draws[..., list(map(model.free_names.index, names))]], 1)
        if names == model.free_names and model.factors.separable:
            # This one depends on the data, so it exposes a posterior that ignores them.
            values = np.dstack([values, posterior.log_likelihood(values)])
            names = [*names, LOG_LIKELIHOOD]
        ranks = _ranks(values[:, :1], values[:, 1:], prior_seeds)
        return pa.table(
            {
                "scenario": np.zeros(ranks.size, int),
                "replicate": np.repeat(numbers, len(names)),
                "seed": np.repeat(seeds, len(names)),
                "parameter": names * len(seeds),
                "truth": values[:, 0].ravel(),
                "rank": ranks.ravel(),
                "failed": np.repeat(list(map(bool, errors)), len(names)),
                "error": np.repeat(errors, len(names)),
            }
        )

    def _users_draws(self, model: Model, scenario: Scenario, seed: int) -> np.ndarray:
        assert self.posterior
        table = simulation(self.fitter.source, scenario, seed).frame(0, scenario["n"])
        draws = self.posterior(table, seed)
        sizes = {name: math.prod(model.process.sites[name].shape) for name in model.free}
        for name, size in sizes.items():
            if draws is None or name not in draws or np.size(draws[name]) < size * (RANKS - 1):
                raise InputError(f"`posterior` must return at least {RANKS - 1} draws of {name}.")
        return np.hstack([_thinned(np.reshape(draws[name], (-1, k))) for name, k in sizes.items()])


def _thinned(draws: np.ndarray) -> np.ndarray:
    """Evenly spaced draws, as many as the ranks need."""
    return draws[np.linspace(0, len(draws) - 1, RANKS - 1).round().astype(int)]


def _ranks(truths: np.ndarray, draws: np.ndarray, seeds: Sequence[int]) -> np.ndarray:
    """How many draws lie below each truth, with ties broken at random. Draws are along axis 1."""
    below, ties = (draws < truths).sum(1), (draws == truths).sum(1)
    for table in np.flatnonzero(ties.any(1)).tolist():
        below[table] += np.random.default_rng(seeds[table]).integers(ties[table] + 1)
    return below
