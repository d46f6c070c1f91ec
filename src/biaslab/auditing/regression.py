"""Fitting the audit's regression, and averaging its predictions over the people."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from biaslab._core.types import Values
from biaslab.inference import engine
from biaslab.inference.sample import Sample
from biaslab.inference.samplers.base import CHAINS, Effort
from biaslab.inference.target import scoring
from biaslab.inference.target.model import checked_model
from biaslab.inference.target.posterior import ONLY_TABLE, TILE_ROWS, Posterior
from biaslab.inference.target.rows import Rows, Tiles
from biaslab.models.distributions.label import Link
from biaslab.models.process import Process
from biaslab.models.regression import error_rates, regression_process, true_score

from .data.people import People
from .noise import Noise

DRAWS_PER_JOB = 40
POOL_SIZE = 16_381 + TILE_ROWS  # of exponentials; a prime number of offsets
MOST_ROWS_TO_MERGE = 200_000


def posterior_for(people: People, link: str, noise: Noise) -> Posterior:
    shape = (len(people.levels), len(people.design.names))
    process = regression_process(*shape, link, noise.kind, noise.slopes)
    columns = {"group": people.group, "X": people.design.regressors, "Y": people.outcome.values}
    if people.verified and noise.kind == "verified":
        columns |= {"checked": people.checked, "verified": people.verified.values}
    rows = Rows.of(columns, people.weights)
    # Merging sorts the rows, which is not worth it for a large table with a continuous column.
    head = people.design.X[:2000]
    if len(people.group) <= MOST_ROWS_TO_MERGE or len(np.unique(head, axis=0)) < len(head):
        rows = rows.merged()
    return Posterior(*checked_model(process, noise.priors, noise.fixed), rows)


@dataclass(frozen=True)
class Regression:
    posterior: Posterior
    sample: Sample
    link: str
    noise: Noise
    seed: int

    @classmethod
    def fitted(
        cls, people: People, link: str, noise: Noise, effort: Effort, seed: int
    ) -> "Regression":
        posterior = posterior_for(people, link, noise)
        (sample,) = engine.sample(posterior, [np.random.default_rng(seed)], effort)
        return cls(posterior, sample, link, noise, seed)

    @functools.cached_property
    def draws(self) -> dict[str, np.ndarray]:
        return self.posterior.model.split(self.sample.draws)

    @property
    def thetas(self) -> np.ndarray:
        return self.posterior.model.with_fixed(self.sample.draws, self.posterior.fixed)

    @functools.cached_property
    def averages(self) -> dict[str, np.ndarray]:
        """Draws (chains, draws, groups) of the effect, the gap's parts and the error rates.

        Each draw reweights the rows by the Bayesian bootstrap, since with the covariates held
        fixed the intervals would ignore how the people were sampled.
        """
        rows, thetas = self.posterior.rows, self.thetas
        generator = np.random.default_rng([self.seed, 1])
        pool = generator.permutation(-np.log((np.arange(POOL_SIZE) + 0.5) / POOL_SIZE))
        kernel = _kernel(self.posterior.model.process, self.link, self.noise.kind)
        by_group, as_member = [], np.zeros(1)
        for group in range(self.draws["gamma"].shape[-1] + 1):
            (own,) = np.nonzero(rows.columns["group"] == group)
            columns = {"X": rows.columns["X"][own], "row": np.arange(len(own))}
            tiles = Tiles.of(Rows.of(columns, rows.weights[own]), TILE_ROWS, ["row"])
            offsets = generator.integers(2**24, size=(len(thetas), 2))
            points = np.column_stack([offsets, thetas])[None]
            sums = scoring.score(kernel, tiles, ONLY_TABLE, points, np.append(group, pool))
            sums = sums.reshape(CHAINS, -1, *kernel.result_shape)
            by_group.append(sums[..., [0, 1, 2, 3, 3 + group]])
            as_member = as_member + sums[..., 3:]
        people, raised, lowered, without_direct, true = np.moveaxis(np.stack(by_group, -1), 2, 0)

        def against_reference(rate: np.ndarray) -> np.ndarray:
            return rate - rate[..., :1]

        direct = (true - without_direct) / people
        return {
            "effect": against_reference(as_member) / people.sum(-1, keepdims=True),
            "gap_features": against_reference(true / people) - direct,
            "gap_direct": direct,
            "gap_noise": against_reference((raised - lowered) / people),
            "true_rate": true / people,
            "false_positive": raised / np.maximum(people - true, 1e-300),
            "false_negative": lowered / np.maximum(true, 1e-300),
        }


@functools.lru_cache(maxsize=32)
def _kernel(process: Process, link: str, noise: str) -> scoring.Kernel:
    """Sums over one group's people: their number, their false positives and false negatives, and
    the true positives that they would have as members of each group."""
    cdf, groups = Link(link).cdf, process.sites["gamma"].shape[0] + 1

    def prepare(point: Any, held: Any) -> tuple[Any, Any]:
        return 0.0, (
            point[:2].astype(int),
            process.unpack(point[2:]),
            held[0].astype(int),
            held[1:],
        )

    def term(prepared: Any, columns: Values, counts: Any) -> Any:
        ((start, stride), theta, group, pool), X = prepared, columns["X"]
        # Each draw and tile takes its own stretch of the pool, far cheaper than fresh numbers.
        offset = (start + stride * columns["row"][0]) % (len(pool) - len(counts))
        exponentials = jax.lax.dynamic_slice(pool, (offset,), counts.shape)
        # The Bayesian bootstrap's weight for one person, with its mean and variance for several.
        weights = counts + jnp.sqrt(counts) * (exponentials - 1)
        baseline = true_score(theta, jnp.zeros(len(X), int), X)
        as_member = cdf(baseline + jnp.pad(theta["gamma"], (1, 0))[:, None]) * weights
        wrong = jnp.zeros(2, X.dtype)
        if noise != "none":
            true, rates = as_member[group], error_rates(theta, jnp.full(len(X), group), X, noise)
            wrong = jnp.stack([((weights - true) * rates[0]).sum(), (true * rates[1]).sum()])
        return jnp.concatenate([weights.sum()[None], wrong, as_member.sum(1)])

    return scoring.summing(prepare, term, DRAWS_PER_JOB, (3 + groups,), single=True)
