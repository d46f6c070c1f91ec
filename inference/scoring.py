"""Scoring many points on many tables in few compiled calls of one fixed shape."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from biaslab.models.process import Block, Process
from biaslab.models.runtime import compiled, in_threads, padded, stack_first

from .density import Model, row_log_likelihood
from .rows import TILES_PER_SHELF, Tiles

JOBS_PER_CALL = 64
TERMS_PER_CALL = 2**19  # rows times points: a few milliseconds, enough to be worth a thread
PRIOR_POINTS_PER_JOB = 64


class Kernel(NamedTuple):
    """Compiled code that sums a term over a run of tiles, for `points` points in each job."""

    run: Callable[..., np.ndarray]
    points: int
    result_shape: tuple[int, ...] = ()


def summing(term: Callable[..., Any], points: int, result_shape: tuple[int, ...] = ()) -> Kernel:
    """Compile term(point, held, columns, weights), which is given one tile of rows at a time."""

    def run(batches: Any, spans: Any, count: Any, held: Any, shelf: Any) -> Any:
        def job(index: Any) -> Any:
            def add_tile(tile: Any, total: Any) -> Any:
                columns, weights = jax.tree.map(lambda stack: stack[tile], shelf)
                return total + jax.vmap(lambda p: term(p, held, columns, weights))(batches[index])

            zero = jnp.zeros((points, *result_shape))
            return jax.lax.fori_loop(spans[index, 0], spans[index, 1], add_tile, zero)

        return stack_first(count, JOBS_PER_CALL, job)

    return Kernel(compiled(run), points, result_shape)


@functools.lru_cache(maxsize=128)
def likelihood_kernel(process: Process, block: Block, points: int) -> Kernel:
    """The log likelihood as a block's parameters vary and the rest are held.

    What depends on held parameters alone is computed once a job, not once a point.
    """

    def term(point: Any, held: Any, columns: Any, weights: Any) -> Any:
        values, start = process.unpack(held), 0
        for name in block.parameters:
            values[name] = point[start : start + values[name].size].reshape(values[name].shape)
            start += values[name].size
        return row_log_likelihood(process, values, columns, block.sites) @ weights

    return summing(term, points)


@functools.lru_cache(maxsize=64)
def gradient_kernel(model: Model, points: int) -> Kernel:
    """The log posterior of unconstrained points, followed by its gradient.

    `held` is the fixed parameter vector followed by each tile's share of the prior.
    """

    def term(point: Any, held: Any, columns: Any, weights: Any) -> Any:
        def log_density(point: Any) -> Any:
            theta, log_prior = model.constrain(point, held[:-1])
            values = model.process.unpack(theta)
            likelihood = row_log_likelihood(model.process, values, columns) @ weights
            return likelihood + held[-1] * log_prior

        value, gradient = jax.value_and_grad(log_density)(point)
        return jnp.concatenate([value[None], gradient])

    return summing(term, points, (1 + len(model.free_index),))


def score(
    kernel: Kernel, tiles: Tiles, tables: np.ndarray, points: np.ndarray, held: np.ndarray
) -> np.ndarray:
    """Sum the kernel's term over the rows of tables[i] at each of points[i]."""
    count, width = points.shape[1:]
    chunks = -(-count // kernel.points)
    batches = padded(points.swapaxes(0, 1), chunks * kernel.points).swapaxes(0, 1)
    batches = batches.reshape(len(tables) * chunks, kernel.points, width)
    starts, stops = (np.repeat(tiles.bounds[tables + end], chunks) for end in (0, 1))

    calls = []
    for number, shelf in enumerate(tiles.shelves):
        offset = number * TILES_PER_SHELF
        spans = np.column_stack([starts, stops]).clip(offset, offset + TILES_PER_SHELF) - offset
        jobs = np.flatnonzero(spans[:, 1] > spans[:, 0])
        if len(jobs):
            terms = (spans[jobs[0], 1] - spans[jobs[0], 0]) * tiles.size * kernel.points
            step = min(max(TERMS_PER_CALL // terms, 1), JOBS_PER_CALL)
            calls += [(shelf, spans, jobs[at : at + step]) for at in range(0, len(jobs), step)]

    def run(call: tuple[Any, np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        shelf, spans, jobs = call
        slots = np.empty((JOBS_PER_CALL, kernel.points, width))
        slots[: len(jobs)] = batches[jobs]
        sums = kernel.run(slots, padded(spans[jobs], JOBS_PER_CALL), len(jobs), held, shelf)
        return jobs, sums[: len(jobs)]

    totals = np.zeros((len(batches), kernel.points, *kernel.result_shape))
    with np.errstate(invalid="ignore", over="ignore"):
        for jobs, sums in in_threads(run, calls):
            totals[jobs] += sums
    return totals.reshape(len(tables), -1, *kernel.result_shape)[:, :count]


@functools.lru_cache(maxsize=64)
def _prior_kernel(model: Model) -> Callable[..., Any]:
    def run(batches: Any, count: Any, fixed: Any) -> Any:
        constrain = jax.vmap(model.constrain, (0, None))
        return stack_first(count, JOBS_PER_CALL, lambda index: constrain(batches[index], fixed))

    return compiled(run)


def constrain(model: Model, points: np.ndarray, fixed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Model.constrain` for an array of points of any shape."""
    flat = points.reshape(-1, points.shape[-1])
    theta, log_prior = np.empty((len(flat), len(fixed))), np.empty(len(flat))
    capacity = JOBS_PER_CALL * PRIOR_POINTS_PER_JOB
    for start in range(0, len(flat), capacity):
        size = min(capacity, len(flat) - start)
        slots = np.zeros((JOBS_PER_CALL, PRIOR_POINTS_PER_JOB, flat.shape[1]))
        slots.reshape(capacity, -1)[:size] = flat[start : start + size]
        values, densities = _prior_kernel(model)(slots, -(-size // PRIOR_POINTS_PER_JOB), fixed)
        theta[start : start + size] = values.reshape(capacity, -1)[:size]
        log_prior[start : start + size] = densities.ravel()[:size]
    return theta.reshape(*points.shape[:-1], -1), log_prior.reshape(points.shape[:-1])
