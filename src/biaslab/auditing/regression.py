"""Fitting the audit's regression, and averaging its predictions over the people."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..fitting import by_name
from ..inference import engine, scoring
from ..inference.engine import Effort, Sample
from ..inference.posterior import ONLY_TABLE, TILE_ROWS, Posterior, checked_model
from ..inference.rows import Rows, Tiles
from ..models.forward import philox_key
from ..models.label import Link
from ..models.process import Process
from ..models.regression import error_rates, regression_process, true_score
from ..models.runtime import drawn_once
from .noise import Noise
from .people import People

DRAWS_PER_JOB = 40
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
        model = self.posterior.model
        return by_name(model.free, model.process, self.sample.draws)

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
        tiles = Tiles(Rows.of(columns, rows.weights), TILE_ROWS, ("group", "row"))
        words = np.random.default_rng([self.seed, 1]).integers(2**32, size=(len(thetas), 2))
        kernel = _kernel(self.posterior.model.process, self.link, self.noise.kind)
        points = np.column_stack([words, thetas])[None]
        sums = scoring.score(kernel, tiles, ONLY_TABLE, points, np.zeros(1))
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

    def term(point: Any, _: Any, columns: dict[str, Any], counts: Any) -> Any:
        theta, group, X = process.unpack(point[2:]), columns["group"], columns["X"]
        key = jax.random.fold_in(philox_key(point[:2].astype(jnp.uint32)), columns["row"][0])
        exponential = drawn_once(
            lambda key: jax.random.exponential(key, counts.shape, "float32"), key
        )
        # Exact for one person, and with the right mean and variance for a row of several.
        weights = counts + jnp.sqrt(counts) * (exponential - 1)
        members = (group[:, None] == jnp.arange(groups)).astype(float)
        gammas = jnp.append(0.0, theta["gamma"])
        as_member = cdf(true_score(theta, jnp.zeros_like(group), X) + gammas[:, None])
        true = (as_member * members.T).sum(0)
        false_positive, false_negative = error_rates(theta, group, X, noise)
        per_row = [
            jnp.ones_like(true),
            true,
            as_member[0],
            (1 - true) * false_positive,
            true * false_negative,
        ]
        return jnp.vstack([(jnp.stack(per_row) * weights) @ members, as_member @ weights])

    return scoring.summing(term, DRAWS_PER_JOB, (len(SUMS), groups))
