"""Choosing a sampler, and drawing more or changing it until the diagnostics pass."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from biaslab._core.checks import require_known, whole_number

from .diagnostics.convergence import ess_and_r_hat
from .samplers import hamiltonian, laplace, mixture
from .samplers.grid import blockwise
from .target.posterior import Posterior

SAMPLERS = ("auto", "nuts")
CHAINS = 4
LEAST_ESS = 400
MOST_DIVERGENT_SHARE = 0.01
# Allows for the error in the estimated ESS, so that another estimator finds the aim met too.
ESS_MARGIN = 1.05


class Effort(NamedTuple):
    """Draws to keep in each chain, and the bulk ESS to aim at: half of all those kept."""

    draws: int = 1000
    sampler: str = "auto"

    @classmethod
    def checked(cls, draws: int, sampler: str) -> "Effort":
        require_known([sampler], SAMPLERS, "sampler")
        return cls(whole_number("draws", draws, 100, 100_000), sampler)

    @property
    def ess(self) -> float:
        return CHAINS * self.draws / 2

    @property
    def r_hat(self) -> float:
        """1.01, widened for short chains, which exceed that by chance alone."""
        return 1 + max(0.01, 20 / self.ess)


class Sample(NamedTuple):
    """Draws (chains, draws, free parameters), with their diagnostics and how they were made."""

    draws: np.ndarray
    ess: np.ndarray
    r_hat: np.ndarray
    sampler: str
    thin: int = 1
    divergences: int = 0

    @property
    def effort(self) -> Effort:
        return Effort(self.draws.shape[1])

    @property
    def converged(self) -> bool:
        """Whether the draws can be trusted, even if they fall short of the aim."""
        return bool(
            self.ess.min() >= min(LEAST_ESS, self.effort.ess)
            and self.r_hat.max() <= self.effort.r_hat
            and self.divergences <= MOST_DIVERGENT_SHARE * CHAINS * self.effort.draws
        )

    @property
    def meets_aim(self) -> bool:
        return self.converged and bool(self.ess.min() >= ESS_MARGIN * self.effort.ess)


def sample(
    posterior: Posterior, generators: Sequence[np.random.Generator], effort: Effort
) -> list[Sample]:
    """Sample each table. A table's result depends on its own rows and generator alone."""
    first: Sequence[Sample | None] = [None] * len(generators)
    if effort.sampler == "auto" and blockwise.free_blocks(posterior.model):
        draws = blockwise.sample(posterior, generators, CHAINS, effort.draws)
        first = [Sample(*parts, "grid") for parts in zip(draws, *ess_and_r_hat(draws), strict=True)]
    return [
        tried
        if tried and tried.meets_aim
        else _persist(posterior.with_rows(posterior.rows.table(table)), generator, effort, tried)
        for table, (generator, tried) in enumerate(zip(generators, first, strict=True))
    ]


def _persist(
    posterior: Posterior, generator: np.random.Generator, effort: Effort, tried: Sample | None
) -> Sample:
    attempts = [tried] if tried else []
    for attempt in _attempts(posterior, generator, effort):
        if attempt.meets_aim:
            return attempt
        attempts.append(attempt)
    return max(attempts, key=lambda attempt: (attempt.converged, attempt.ess.min()))


def _attempts(
    posterior: Posterior, generator: np.random.Generator, effort: Effort
) -> Iterator[Sample]:
    """Ever more costly runs, made only when asked for."""
    process, shape = posterior.model.process, (CHAINS, effort.draws)
    if effort.sampler == "auto" and blockwise.free_blocks(posterior.model):
        run = partial(blockwise.sample, posterior, [generator], *shape)
        yield from _longer_runs("grid", lambda thin: run(thin)[0], 32, 2, to_the_end=True)
        return  # NUTS could settle in one mode and report success, where the grid saw two
    if effort.sampler == "auto" and process.separable and process.start is not None:
        mode = laplace.find_mode(posterior)
        target = laplace.Whitened(posterior, mode, generator)
        run = partial(target.sample, laplace.split_student_t(target), generator, *shape)
        yield from _longer_runs("laplace", run, 4)
        learnt = mixture.fitted(target.log_density, target.size, generator)
        run = partial(target.sample, learnt.draw, generator, *shape)
        yield from _longer_runs("mixture", run, 32, 4)
        run = partial(hamiltonian.sample, posterior, mode, generator, *shape)
        yield from _longer_runs("hmc", run, 6)

    from .samplers.nuts import Chains

    chains = Chains(posterior, generator, CHAINS)
    for attempt in _longer_runs("nuts", partial(chains.sample, effort.draws), 12, to_the_end=True):
        yield attempt._replace(divergences=chains.divergences)


def _longer_runs(
    name: str,
    run: Callable[[int], np.ndarray],
    longest: int,
    thin: int = 1,
    to_the_end: bool = False,
) -> Iterator[Sample]:
    """Lengthen and thin a run by its autocorrelation time, while that stays within `longest`."""
    while thin <= longest:
        draws = run(thin)
        attempt = Sample(draws, *ess_and_r_hat(draws), name, thin)
        yield attempt
        autocorrelation_time = CHAINS * draws.shape[1] / max(attempt.ess.min(), 1)
        needed = max(thin + 1, math.ceil(0.9 * thin * autocorrelation_time))
        thin = longest if to_the_end and thin < longest < needed else needed
