"""The regression's predictions averaged over the people: effects, the gap's parts, error rates."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from biaslab._core.types import Array, Values
from biaslab.estimands import comparisons
from biaslab.inference.samplers.base import CHAINS
from biaslab.inference.target import scoring
from biaslab.inference.target.posterior import ONLY_TABLE, TILE_ROWS
from biaslab.inference.target.rows import Rows, Tiles
from biaslab.models.regression.model import Regression

from .regression import Draws, against_reference

DRAWS_PER_JOB = 40
POOL_SIZE = 16_381 + TILE_ROWS  # of exponentials; a prime number of offsets


class Totals(NamedTuple):
    """Expected numbers of people, as (chains, draws, groups)."""

    people: np.ndarray
    cases: np.ndarray
    false_positives: np.ndarray
    false_negatives: np.ndarray

    @property
    def label_errors(self) -> Draws:
        excess = (self.false_positives - self.false_negatives) / self.people
        return {
            comparisons.FROM_ERRORS: against_reference(excess),
            comparisons.TRUE_RATE: self.cases / self.people,
            comparisons.FALSELY_RECORDED: self.false_positives
            / np.maximum(self.people - self.cases, 1e-300),
            comparisons.UNRECORDED: self.false_negatives / np.maximum(self.cases, 1e-300),
        }


def bootstrap_weights(counts: Array, exponentials: Array) -> Array:
    """The Bayesian bootstrap's weight for one person, with its mean and variance for several."""
    return counts + counts**0.5 * (exponentials - 1)


def averages(
    regression: Regression, rows: Rows, thetas: np.ndarray, seed: int
) -> tuple[Draws, Totals]:
    """Each draw reweights the rows, or the intervals would ignore how the people were sampled."""
    generator, kernel = np.random.default_rng([seed, 1]), _kernel(regression)
    pool = generator.permutation(-np.log((np.arange(POOL_SIZE) + 0.5) / POOL_SIZE))
    by_group, everyone_as_member = [], np.zeros(1)
    for group in range(regression.effects.groups):
        (members,) = np.nonzero(rows.columns["group"] == group)
        columns = {"X": rows.columns["X"][members], "row": np.arange(len(members))}
        tiles = Tiles.of(Rows.of(columns, rows.weights[members]), TILE_ROWS, ["row"])
        offsets = generator.integers(2**24, size=(len(thetas), 2))
        points = np.column_stack([offsets, thetas])[None]
        sums = scoring.score(kernel, tiles, ONLY_TABLE, points, np.append(group, pool))
        sums = sums.reshape(CHAINS, -1, *kernel.result_shape)
        by_group.append(sums[..., [0, 1, 2, 3, 3 + group]])
        everyone_as_member = everyone_as_member + sums[..., 3:]
    people, raised, lowered, as_reference, cases = np.moveaxis(np.stack(by_group, -1), 2, 0)
    direct = (cases - as_reference) / people
    found = {
        comparisons.EFFECT: against_reference(everyone_as_member) / people.sum(-1, keepdims=True),
        comparisons.FROM_COVARIATES: against_reference(cases / people) - direct,
        comparisons.DIRECT: direct,
    }
    return found, Totals(people, cases, raised, lowered)


@functools.lru_cache(maxsize=32)
def _kernel(regression: Regression) -> scoring.Kernel:
    """Sums over one group's people: their number, their false positives and false negatives, and
    the cases that they would have as members of each group."""
    groups = regression.effects.groups

    def prepare(point: Array, held: Array) -> tuple[float, tuple[Array, Values, Array, Array]]:
        theta = regression.process.unpack(point[2:])
        return 0.0, (point[:2].astype(int), theta, held[0].astype(int), held[1:])

    def term(prepared: tuple[Array, Values, Array, Array], columns: Values, counts: Array) -> Array:
        ((start, stride), theta, group, pool), X = prepared, columns["X"]
        # Each draw and tile takes its own stretch of the pool, far cheaper than fresh numbers.
        offset = (start + stride * columns["row"][0]) % (len(pool) - len(counts))
        weights = bootstrap_weights(counts, jax.lax.dynamic_slice(pool, (offset,), counts.shape))
        scores = regression.baseline(theta, X) + regression.effects.by_group(theta)[:, None]
        as_member, wrong = regression.family.mean(scores) * weights, jnp.zeros(2, X.dtype)
        if rates := regression.measurement.row_rates(theta, groups, jnp.full(len(X), group), X):
            cases = as_member[group]
            wrong = jnp.stack([((weights - cases) * rates[0]).sum(), (cases * rates[1]).sum()])
        return jnp.concatenate([weights.sum()[None], wrong, as_member.sum(1)])

    return scoring.summing(prepare, term, DRAWS_PER_JOB, (3 + groups,), single=True)
