"""Scoring many points on many tables in few compiled calls of one fixed shape."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from biaslab._core.runtime import compiled, padded, stack_first, stored
from biaslab._core.threads import in_threads
from biaslab.models.process import Block

from .density import Model, row_log_likelihood
from .rows import TILES_PER_SHELF, Shelf, Tiles

JOBS_PER_CALL = 64
TERMS_PER_CALL = 2**19  # rows times points: a few milliseconds, enough to be worth a thread
POINTS_TO_CONSTRAIN = 4000

# (point, held) -> what to add once for each table, and what `Term` takes as its first argument
Opening = Callable[[Any, Any], tuple[Any, Any]]
# (opened point, a tile's columns, its weights) -> what to add for that tile
Term = Callable[[Any, dict[str, Any], Any], Any]


class Kernel(NamedTuple):
    """Compiled code that sums a term over a run of tiles, for `points` points in each job."""

    run: Callable[..., np.ndarray]
    points: int
    result_shape: tuple[int, ...]


def summing(
    opening: Opening,
    term: Term,
    points: int,
    result_shape: tuple[int, ...] = (),
    single: bool = False,
) -> Kernel:
    """With `single`, each tile is done in single precision, which is about four times as fast."""
    dtype = jnp.float32 if single else jnp.float64

    def run(batches: Any, jobs: Any, held: Any, shelf: Shelf) -> Any:
        def job(index: Any) -> Any:
            first, stop, opens, _ = jobs[index]

            def total(point: Any) -> Any:
                once, opened = opening(point, held)
                opened = jax.tree.map(lambda x: x.astype(dtype) if x.dtype == float else x, opened)
                start = jnp.broadcast_to(jnp.where(opens, once, 0.0), result_shape)

                def add_tile(at: Any, total: Any) -> Any:
                    return total + term(opened, *stored(lambda at: shelf.tile(at, dtype), at))

                return jax.lax.fori_loop(first, stop, add_tile, start)

            return jax.vmap(total)(batches[index])

        return stack_first(jobs[0, -1], JOBS_PER_CALL, job)

    return Kernel(compiled(run), points, result_shape)


@functools.lru_cache(maxsize=128)
def density_kernel(model: Model, block: Block, points: int, single: bool) -> Kernel:
    """A block's log posterior at unconstrained points. `held` gives the other parameters.

    What depends on those alone is computed once a job, not once a point.
    """

    def opening(point: Any, held: Any) -> tuple[Any, Any]:
        values, log_prior = replace(model, free=block.parameters).constrain(point, held)
        return log_prior, values

    def term(values: Any, columns: Any, weights: Any) -> Any:
        return row_log_likelihood(model.process, values, columns, block.sites) @ weights

    return summing(opening, term, points, single=single)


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
def gradient_kernel(model: Model, points: int) -> Kernel:
    """The log posterior at unconstrained points, followed by its gradient."""

    def with_gradient(function: Callable[[Any], Any], point: Any) -> Any:
        value, gradient = jax.value_and_grad(function)(point)
        return jnp.concatenate([value[None], gradient])

    def opening(point: Any, held: Any) -> tuple[Any, Any]:
        return with_gradient(lambda point: model.constrain(point, held)[1], point), (point, held)

    def term(opened: Any, columns: Any, weights: Any) -> Any:
        def log_likelihood(point: Any) -> Any:
            values, _ = model.constrain(point, opened[1])
            return row_log_likelihood(model.process, values, columns) @ weights

        return with_gradient(log_likelihood, opened[0])

    return summing(opening, term, points, (1 + len(model.free_index),))


def score(
    kernel: Kernel, tiles: Tiles, tables: np.ndarray, points: np.ndarray, held: np.ndarray
) -> np.ndarray:
    """Sum the kernel over the rows of tables[i] at each of points[i]."""
    count, width = points.shape[1:]
    chunks = -(-count // kernel.points)
    batches = padded(points.swapaxes(0, 1), chunks * kernel.points).swapaxes(0, 1)
    batches = batches.reshape(len(tables) * chunks, kernel.points, width)
    spans = tiles.spans[tables].repeat(chunks, axis=0)
    # A table is opened on the shelf where it starts, even if it has no rows.
    home = np.minimum(spans[:, 0] // TILES_PER_SHELF, len(tiles.shelves) - 1)

    calls = []
    for number, shelf in enumerate(tiles.shelves):
        local = np.minimum(np.maximum(spans - number * TILES_PER_SHELF, 0), TILES_PER_SHELF)
        opens, lengths = home == number, local[:, 1] - local[:, 0]
        (jobs,) = (opens | (lengths > 0)).nonzero()
        terms = int(lengths.max()) * tiles.size * kernel.points
        step = min(max(TERMS_PER_CALL // max(terms, 1), 1), JOBS_PER_CALL)
        calls += [(shelf, local, opens, jobs[at : at + step]) for at in range(0, len(jobs), step)]

    def run(call: tuple[Shelf, np.ndarray, np.ndarray, np.ndarray]) -> tuple[Any, np.ndarray]:
        shelf, local, opens, jobs = call
        slots, used = np.empty((JOBS_PER_CALL, kernel.points, width)), len(jobs)
        plan = np.full((JOBS_PER_CALL, 4), used, np.int32)  # first tile, stop, opens, job count
        slots[:used], plan[:used, :2], plan[:used, 2] = batches[jobs], local[jobs], opens[jobs]
        return jobs, kernel.run(slots, plan, held, shelf)[:used]

    totals = np.zeros((len(batches), kernel.points, *kernel.result_shape))
    with np.errstate(invalid="ignore", over="ignore"):
        for jobs, sums in in_threads(run, calls):
            totals[jobs] += sums
    return totals.reshape(len(tables), -1, *kernel.result_shape)[:, :count]


@functools.lru_cache(maxsize=64)
def _constraining_kernel(model: Model) -> Callable[..., Any]:
    def free_values(point: Any, fixed: Any) -> Any:
        return model.flatten(model.constrain(point, fixed)[0])

    return compiled(jax.vmap(free_values, (0, None)))


def constrain(model: Model, points: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """The free parameters' values at an array of unconstrained points."""
    flat, size = points.reshape(-1, points.shape[-1]), POINTS_TO_CONSTRAIN
    parts = (padded(flat[start : start + size], size) for start in range(0, len(flat), size))
    values = np.concatenate([_constraining_kernel(model)(part, fixed) for part in parts])
    return values[: len(flat)].reshape(points.shape)
