"""Scoring many points on many tables in few compiled calls of one fixed shape."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from biaslab._core.runtime import compiled, in_chunks, padded, stack_first, stored
from biaslab._core.threads import in_threads
from biaslab._core.types import Array, Values
from biaslab.models.block import Block

from .log_density import log_prior, row_log_likelihood
from .model import Model
from .rows import MOST_STACKS_KEPT, TILES_PER_STACK, Tiles, TileStack

JOBS_PER_CALL = 64
WIDE_JOB = 64  # points
TERMS_PER_CALL = 2**19  # rows times points: a few milliseconds, enough to be worth a thread
POINTS_TO_CONSTRAIN = 4000

# (point, held) -> what to add once for each table, and what `Term` takes as its first argument
Preparation = Callable[[Array, Array], tuple[Array | float, Any]]
# (prepared point, a tile's columns, its weights) -> what to add for that tile
Term = Callable[[Any, Values, Array], Array]


class Kernel(NamedTuple):
    """Compiled code that sums a term over a run of tiles, for `points` points in each job."""

    run: Callable[..., np.ndarray]
    points: int
    result_shape: tuple[int, ...]


class Call(NamedTuple):
    """Some jobs on one stack, with each one's span of tiles there."""

    stack: int
    jobs: np.ndarray
    spans: np.ndarray
    starts_here: np.ndarray


def summing(
    prepare: Preparation,
    term: Term,
    points: int,
    result_shape: tuple[int, ...] = (),
    single: bool = False,
) -> Kernel:
    """With `single`, each tile is done in single precision, which is about four times as fast."""
    dtype = jnp.float32 if single else jnp.float64

    def run(batches: Array, jobs: Array, held: Array, stack: TileStack) -> Array:
        def job(index: Array) -> Array:
            first, stop, starts_here, _ = jobs[index]

            def total(point: Array) -> Array:
                once, prepared = prepare(point, held)
                prepared = jax.tree.map(
                    lambda x: x.astype(dtype) if x.dtype == float else x, prepared
                )
                start = jnp.broadcast_to(jnp.where(starts_here, once, 0.0), result_shape)

                def add_tile(tile_index: Array, total: Array) -> Array:
                    return total + term(
                        prepared,
                        *stored(lambda tile_index: stack.tile(tile_index, dtype), tile_index),
                    )

                return jax.lax.fori_loop(first, stop, add_tile, start)

            return jax.vmap(total)(batches[index])

        return stack_first(jobs[0, -1], JOBS_PER_CALL, job)

    return Kernel(compiled(run), points, result_shape)


@functools.lru_cache(maxsize=128)
def density_kernel(model: Model, block: Block, points: int, single: bool) -> Kernel:
    """A block's log prior and log likelihood at points. `held` gives the other parameters.

    What depends on those alone is computed once a job, not once a point.
    """

    def prepare(point: Array, held: Array) -> tuple[Array, Values]:
        values, prior = log_prior(replace(model, free=block.parameters), point, held)
        return jnp.array([prior, 0.0]), values

    def term(values: Values, columns: Values, weights: Array) -> Array:
        with jax.enable_x64(not single):  # or NumPyro's distributions would promote their values
            terms = row_log_likelihood(model.process, values, columns, block.sites)
        # In a wide job XLA may merge a product with a vector into the making of the terms, which is
        # then not vectorised and takes six times as long. It leaves a product of matrices alone.
        is_wide = points >= WIDE_JOB
        likelihood = (terms @ jnp.stack([weights, weights], 1))[0] if is_wide else terms @ weights
        return jnp.array([0.0, likelihood], float)

    return summing(prepare, term, points, (2,), single)


@functools.lru_cache(maxsize=64)
def likelihood_kernel(model: Model, points: int) -> Kernel:
    """The log likelihood at whole parameter vectors."""
    return summing(
        lambda theta, _: (0.0, model.process.unpack(theta)),
        lambda values, columns, weights: (
            row_log_likelihood(model.process, values, columns) @ weights
        ),
        points,
    )


@functools.lru_cache(maxsize=64)
def gradient_kernel(model: Model, points: int, single: bool) -> Kernel:
    """The log posterior at points, followed by its gradient."""

    def prepare(point: Array, held: Array) -> tuple[Array, tuple[Array, Array]]:
        value, gradient = jax.value_and_grad(lambda x: log_prior(model, x, held).log_density)(point)
        return jnp.concatenate([value[None], gradient]), (point, held)

    def term(prepared: tuple[Array, Array], columns: Values, weights: Array) -> Array:
        point, held = prepared

        def values_at(point: Array) -> Values:
            values = log_prior(model, point, held.astype(float)).values
            return jax.tree.map(lambda value: value.astype(weights.dtype), values)

        def log_likelihood(values: Values) -> Array:
            return row_log_likelihood(model.process, values, columns) @ weights

        values, pull_back = jax.vjp(values_at, point.astype(float))
        with jax.enable_x64(not single):
            value, gradient = jax.value_and_grad(log_likelihood)(values)
        return jnp.concatenate([value[None], *pull_back(gradient)])

    return summing(prepare, term, points, (1 + model.size,), single)


def score(
    kernel: Kernel, tiles: Tiles, tables: np.ndarray, points: np.ndarray, held: np.ndarray
) -> np.ndarray:
    """Sum the kernel over the rows of tables[i] at each of points[i]."""
    count, width = points.shape[1:]
    chunks = -(-count // kernel.points)
    batches = padded(points.swapaxes(0, 1), chunks * kernel.points).swapaxes(0, 1)
    batches = batches.reshape(len(tables) * chunks, kernel.points, width)
    spans = tiles.spans[tables].repeat(chunks, axis=0)
    # A table's once-only term goes with the stack where it starts, even if it has no rows.
    home = np.minimum(spans[:, 0] // TILES_PER_STACK, len(tiles.stacks) - 1)

    def calls(number: int) -> Iterator[Call]:
        """A stack's jobs, in lots that are each worth a thread."""
        local = np.minimum(np.maximum(spans - number * TILES_PER_STACK, 0), TILES_PER_STACK)
        starts_here, lengths = home == number, local[:, 1] - local[:, 0]
        (jobs,) = (starts_here | (lengths > 0)).nonzero()
        terms = int(lengths.max()) * tiles.size * kernel.points
        step = min(max(TERMS_PER_CALL // max(terms, 1), 1), JOBS_PER_CALL)
        if (
            len(tiles.spans) == 1 and len(tiles.stacks) > MOST_STACKS_KEPT
        ):  # there are enough calls, and each makes its stack
            step = JOBS_PER_CALL
        for first in range(0, len(jobs), step):
            lot = jobs[first : first + step]
            yield Call(number, lot, local[lot], starts_here[lot])

    def run(call: Call) -> tuple[np.ndarray, np.ndarray]:
        slots, used = np.empty((JOBS_PER_CALL, kernel.points, width)), len(call.jobs)
        # For each job: its first tile, its stop, whether it starts here, and the count of jobs.
        plan = np.full((JOBS_PER_CALL, 4), used, np.int32)
        slots[:used] = batches[call.jobs]
        plan[:used, :2], plan[:used, 2] = call.spans, call.starts_here
        return call.jobs, kernel.run(slots, plan, held, tiles.stacks[call.stack])[:used]

    work = [call for number in range(len(tiles.stacks)) for call in calls(number)]
    totals = np.zeros((len(batches), kernel.points, *kernel.result_shape))
    with np.errstate(invalid="ignore", over="ignore"):
        for jobs, sums in in_threads(run, work):
            totals[jobs] += sums
    return totals.reshape(len(tables), -1, *kernel.result_shape)[:, :count]


@functools.lru_cache(maxsize=64)
def _constraining_kernel(model: Model) -> Callable[..., Any]:
    def free_values(point: Array, held: Array) -> Array:
        return model.flatten(log_prior(model, point, held).values)

    return compiled(jax.vmap(free_values, (0, None)))


def constrain(model: Model, points: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The free parameters' values at an array of points."""
    kernel, flat = _constraining_kernel(model), points.reshape(-1, points.shape[-1])
    values = in_chunks(lambda chunk: kernel(chunk, held), flat, POINTS_TO_CONSTRAIN)
    return values.reshape(*points.shape[:-1], -1)
