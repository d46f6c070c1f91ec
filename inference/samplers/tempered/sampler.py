"""Independence Metropolis-Hastings from the pooled mixtures of several annealed populations.

Pooling covers any mode that one population, or multistart optimisation, found. The chains then
weigh the modes exactly. Mass that only one search found is a sign of more that none did, so it
widens the search.
"""

import math
from typing import NamedTuple

import numpy as np

from biaslab.inference.density.posterior import Posterior, agree
from biaslab.inference.density.prior import prior_points
from biaslab.inference.samplers import metropolis, surrogate
from biaslab.inference.samplers.base import (
    Chains,
    Effort,
    Generators,
    Run,
    Sampler,
    needs_separable_rows,
)
from biaslab.inference.samplers.modes import multistart
from biaslab.inference.samplers.requests import (
    DOUBLE_POINTS_PER_JOB,
    ScoreRequest,
    Steps,
    run_together,
)
from biaslab.inference.samplers.student import StudentMixture, capped, efficiency, normalised

from .annealing import Search, anneal

SEARCHES = (Search(2, 768, 6), Search(3, 2048, 10), Search(4, 4096, 16))
UNSEEN = 1e-5  # a search has missed a point where its density is this small a part of another's
MOST_LONE_MASS = 0.01
MOST_POLISHES, GOOD_ENOUGH = 5, 0.55
MOST_THIN = 32
POLISHING = surrogate.Accuracy(tolerance=0.2)
DOUBT = "independent searches of the posterior did not find the same regions"


class _Proposals(NamedTuple):
    points: np.ndarray
    log_target: np.ndarray
    log_proposal: np.ndarray

    @property
    def log_weights(self) -> np.ndarray:
        return self.log_target - self.log_proposal


class _TableSampler:
    """One table's proposal, which each run improves."""

    def __init__(self, posterior: Posterior, generator: np.random.Generator) -> None:
        self.prior, self.n = (
            prior_points(posterior.model, posterior.fixed),
            len(posterior.rows.weights),
        )
        self.generator, self.single = generator, True
        self.efficiency, self.sure = 0.0, False
        self.proposal: StudentMixture
        self.populations, self.searches = list[StudentMixture](), iter(SEARCHES)
        if multistart.searchable(posterior.model) and not posterior.model.children:
            self._add_multistart(*multistart.search_modes(posterior))

    def _add_multistart(self, search: multistart.ModeSearch) -> None:
        """Multistart optimisation is one more search, and fails in other ways than annealing."""
        if all(np.isfinite(mode.height) for mode in search.modes):
            self.populations.append(
                StudentMixture.around(search.shares, search.centres, search.axes)
            )
        if search.simple:
            self.searches = iter([SEARCHES[0]._replace(populations=1), *SEARCHES])

    def _weighted(self, count: int, accuracy: surrogate.Accuracy) -> Steps[_Proposals]:
        """Independent proposals, with the log densities of the target and of the proposal."""
        points, components = self.proposal.draw(self.generator, count)
        order = self.generator.permutation(count)
        points, clusters = points[order], self.proposal.clusters()[components[order]]
        request = ScoreRequest(points, self.n, self.single)
        scores = yield from surrogate.score(request, clusters, accuracy, self.generator)
        return _Proposals(points, scores.log_posterior, self.proposal.log_density(points))

    def _check_precision(self) -> Steps[None]:
        points, _ = self.proposal.draw(self.generator, DOUBLE_POINTS_PER_JOB)
        rough = (yield ScoreRequest(points, self.n, single=True)).log_posterior
        exact = (yield ScoreRequest(points, self.n, single=False)).log_posterior
        self.single = bool(agree(rough, exact, exact.max() - 30))

    def _search(self, search: Search) -> Steps[None]:
        self.populations += yield from anneal(
            self.prior, self.n, search, self.single, self.generator
        )
        self.proposal = StudentMixture.pooled(self.populations)
        if self.single:
            yield from self._check_precision()
        points, weights = yield from self._polish(search.points * min(search.populations, 2))
        densities = np.array([population.log_density(points) for population in self.populations])
        finders = (densities > densities.max(0) + np.log(UNSEEN)).sum(0)
        self.sure = bool(weights @ (finders == 1) < MOST_LONE_MASS)

    def _polish(self, count: int) -> Steps[tuple[np.ndarray, np.ndarray]]:
        """Refit the proposal while that helps, and return the last weighted points."""
        for _ in range(MOST_POLISHES):
            proposals = yield from self._weighted(count, POLISHING)
            points, weights = proposals.points, normalised(proposals.log_weights)
            self.efficiency = efficiency(weights)
            self.proposal = self.proposal.fitted(points, capped(weights, 0.02), 2).with_floor(0.04)
            if self.efficiency > GOOD_ENOUGH:
                break
        return points, weights

    def chains(self, draws: int, thin: int) -> Steps[Chains]:
        """The draws are points. A later call follows a poor run, so it searches again first."""
        for search in self.searches:
            yield from self._search(search)
            if self.sure:
                break
        autocorrelation_time = 2 / self.efficiency - 1
        thin = max(thin, min(math.ceil(autocorrelation_time / 1.4), MOST_THIN))
        count = metropolis.proposals_needed(draws, thin)
        proposals = yield from self._weighted(count, surrogate.EXACT)
        kept = metropolis.run_one_table(
            proposals.points, proposals.log_weights, self.generator, thin
        )
        return Chains(kept, thin, doubt="" if self.sure else DOUBT)


def _start(posterior: Posterior, generators: Generators, effort: Effort) -> Run:
    samplers = [
        _TableSampler(posterior.table(index), generator)
        for index, generator in enumerate(generators)
    ]
    posterior = posterior.with_rows(posterior.rows.shuffled(generators))

    def run(tables: np.ndarray, thin: int) -> list[Chains]:
        steps = {table: samplers[table].chains(effort.draws, thin) for table in tables.tolist()}
        runs = run_together(posterior, steps)
        return [
            runs[index]._replace(draws=posterior.constrain(runs[index].draws)) for index in steps
        ]

    return run


TEMPERED = Sampler("tempered", needs_separable_rows, _start, least_thin=1, most_thin=MOST_THIN)
