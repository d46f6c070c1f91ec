"""Fitting the audit's regression, and averaging its predictions over the people."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..inference import engine, scoring
from ..inference.engine import Effort, Sample
from ..inference.posterior import ONLY_TABLE, TILE_ROWS, Posterior, checked_model
from ..inference.rows import Rows, Tiles
from ..models.label import Link
from ..models.process import Process
from ..models.regression import error_rates, regression_process, true_score
from .noise import Noise
from .people import People

DRAWS_PER_JOB = 40
POOL_SIZE = 16_381 + TILE_ROWS  # of exponentials; a prime number of offsets
MOST_ROWS_TO_MERGE = 200_000
SUMS = ("people", "true", "without_direct", "false_positive", "false_negative", "as_member")


def posterior_for(people: People, link: str, noise: Noise) -> Posterior:
    shape = (len(people.levels), len(people.design.names))
    process = regression_process(*shape, link, noise.kind, noise.slopes)
    columns = {"group": people.group, "X": people.design.X, "Y": people.outcome.values}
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
        columns = {name: rows.columns[name] for name in ("group", "X")}
        columns["row"] = np.arange(len(rows.weights))
        tiles = Tiles.of(Rows.of(columns, rows.weights), TILE_ROWS, ("group", "row"))
        generator = np.random.default_rng([self.seed, 1])
        pool = generator.permutation(-np.log((np.arange(POOL_SIZE) + 0.5) / POOL_SIZE))
        points = np.column_stack([generator.integers(2**24, size=(len(thetas), 2)), thetas])
        kernel = _kernel(self.posterior.model.process, self.link, self.noise.kind)
        sums = scoring.score(kernel, tiles, ONLY_TABLE, points[None], pool)
        sums = sums.reshape(engine.CHAINS, -1, *kernel.result_shape)
        people, true, without_direct, raised, lowered, as_member = np.moveaxis(sums, 2, 0)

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
    cdf, groups = Link(link).cdf, process.sites["gamma"].shape[0] + 1

    def opening(point: Any, pool: Any) -> tuple[Any, Any]:
        return 0.0, (point[:2].astype(int), process.unpack(point[2:]), pool)

    def term(opened: Any, columns: dict[str, Any], counts: Any) -> Any:
        ((start, stride), theta, pool), group, X = opened, columns["group"], columns["X"]
        # Each draw and tile takes its own stretch of the pool, far cheaper than fresh numbers.
        offset = (start + stride * columns["row"][0]) % (len(pool) - len(counts))
        exponentials = jax.lax.dynamic_slice(pool, (offset,), counts.shape)
        # The Bayesian bootstrap's weight for one person, with its mean and variance for several.
        weights = counts + jnp.sqrt(counts) * (exponentials - 1)
        members = (group[:, None] == jnp.arange(groups)).astype(X.dtype)
        gammas = jnp.pad(theta["gamma"], (1, 0))
        baseline = true_score(theta, jnp.zeros_like(group), X)
        as_member = cdf(baseline + gammas[:, None]) * weights
        true = cdf(baseline + members @ gammas) * weights
        false_positive, false_negative = error_rates(theta, group, X, noise)
        wrong = [(weights - true) * false_positive, true * false_negative]
        by_group = [values @ members for values in (weights, true, as_member[0], *wrong)]
        return jnp.stack([*by_group, as_member.sum(1)])

    return scoring.summing(opening, term, DRAWS_PER_JOB, (len(SUMS), groups), single=True)
