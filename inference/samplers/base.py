"""The shape that every sampler has."""

import functools
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from biaslab.inference.density.posterior import Posterior

CHAINS = 4
Generators = Sequence[np.random.Generator]  # one for each table


class Effort(NamedTuple):
    """Draws to keep in each chain, the sampler's name, and a gradient sampler's acceptance rate.

    With `stops_early`, a run that has converged is not replaced by a costly one to meet the aim.
    `without_gradients` forgoes the slow samplers that need them, where a failure can be borne.
    """

    draws: int = 1000
    sampler: str = "auto"
    target_accept: float | None = None
    stops_early: bool = False
    without_gradients: bool = False

    @property
    def ess(self) -> float:
        """The bulk ESS to aim at: half of all the draws that are kept."""
        return CHAINS * self.draws / 2

    @property
    def r_hat(self) -> float:
        """1.01, widened for short chains, which exceed that by chance alone."""
        return 1 + max(0.01, 20 / self.ess)


class Chains(NamedTuple):
    """One table's draws (chains, draws, free parameters), with what the sampler can say of them.

    `stats` holds arrays (chains, draws) under ArviZ's names, such as "diverging". `doubt` is
    empty, or says why a mode may have been missed.
    """

    draws: np.ndarray
    thin: int = 1
    stats: Mapping[str, np.ndarray] = MappingProxyType({})
    doubt: str = ""


# (some of the tables, the least thinning) -> their chains. A later call follows a poor result, and
# may use what the earlier ones learnt.
Run = Callable[[np.ndarray, int], list[Chains]]
TableRun = Callable[[int], Chains]


class Sampler(NamedTuple):
    """`obstacle` says why the sampler cannot take a table's posterior, or is empty if it can.

    A table's chains must depend on its own rows and generator alone. Runs are lengthened, and
    thinned to the same number of draws, from `least_thin` up to `most_thin`.
    """

    name: str
    obstacle: Callable[[Posterior], str]
    start: Callable[[Posterior, Generators, Effort], Run]
    least_thin: int
    most_thin: int


def table_by_table(
    start: Callable[[Posterior, np.random.Generator, Effort], TableRun],
) -> Callable[[Posterior, Generators, Effort], Run]:
    """For a sampler that gains nothing from taking tables together."""

    def start_all(posterior: Posterior, generators: Generators, effort: Effort) -> Run:
        @functools.cache
        def started(table: int) -> TableRun:
            return start(posterior.table(table), generators[table], effort)

        return lambda tables, thin: [started(table)(thin) for table in tables.tolist()]

    return start_all


def needs_separable_rows(posterior: Posterior) -> str:
    factors = posterior.model.factors
    if factors.hidden.continuous:
        return f"it cannot sample {factors.hidden.continuous[0]}, which each row has"
    return "" if factors.independent_rows else "the rows are not independent"
