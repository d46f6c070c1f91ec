"""What needs no rows: draws from the prior, its density, and quantities derived from parameters."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import biject_to

from biaslab._core.keys import key_words, philox_key, predict
from biaslab._core.runtime import compiled, in_chunks
from biaslab._core.types import Array, Setting, Values
from biaslab.models.priors import PriorSet, replace_priors
from biaslab.models.process import Process

from .log_density import PLACEHOLDER_ROWS, Assignment
from .model import Model

DRAWS_PER_CALL = 4096
Kernel = Callable[..., np.ndarray]


@functools.lru_cache(maxsize=64)
def _drawing_kernel(process: Process, priors: PriorSet) -> Kernel:
    def draw(words: Array, fixed: Values) -> Array:
        model = handlers.condition(replace_priors(process.call, priors), fixed)
        values = predict(model, philox_key(words), process.parameters, n=PLACEHOLDER_ROWS)
        return jnp.concatenate([jnp.ravel(values[name]) for name in process.parameters])

    return compiled(jax.vmap(draw, (0, None)))


def draw_parameters(
    process: Process, priors: PriorSet, fixed: Setting, seeds: np.ndarray
) -> np.ndarray:
    """A vector of all parameters for each seed. Those not fixed are drawn, given their parents."""
    kernel = _drawing_kernel(process, priors)
    return in_chunks(lambda words: kernel(words, dict(fixed)), key_words(seeds).T, DRAWS_PER_CALL)


def prior_draws(model: Model, fixed: np.ndarray) -> np.ndarray:
    """Draws of the free parameters, the same at every call."""
    return _prior_draws(model, tuple(fixed))


@functools.lru_cache(maxsize=16)
def _prior_draws(model: Model, fixed: tuple[float, ...]) -> np.ndarray:
    values = model.process.unpack(np.array(fixed))
    held = {name: value for name, value in values.items() if name not in model.free}
    draws = draw_parameters(model.process, model.priors, held, np.arange(DRAWS_PER_CALL))
    return draws[:, model.free_index]


def prior_points(model: Model, fixed: np.ndarray) -> np.ndarray:
    """Those draws on the unconstrained scale, less any that fall on a support's edge."""
    return _prior_points(model, tuple(fixed))


@functools.lru_cache(maxsize=16)
def _prior_points(model: Model, fixed: tuple[float, ...]) -> np.ndarray:
    points = unconstrain(model, model.with_fixed(_prior_draws(model, fixed), np.array(fixed)))
    return points[np.isfinite(points).all(1)]


@functools.lru_cache(maxsize=64)
def _unconstraining_kernel(model: Model) -> Kernel:
    def point(theta: Array) -> Array:
        run = Assignment(model.process, model.process.unpack(theta))
        sites = handlers.trace(run.model(model.priors)).get_trace()
        return model.flatten(
            {k: biject_to(sites[k]["fn"].support).inv(sites[k]["value"]) for k in model.free}
        )

    return compiled(jax.vmap(point))


def unconstrain(model: Model, thetas: np.ndarray) -> np.ndarray:
    """The points of whole parameter vectors, for a model that is not recentred."""
    return in_chunks(_unconstraining_kernel(model), thetas, DRAWS_PER_CALL)


def log_priors(model: Model, thetas: np.ndarray) -> dict[str, np.ndarray]:
    def at(theta: Array) -> Values:
        run = Assignment(model.process, model.process.unpack(theta))
        return jax.tree.map(jnp.sum, run.terms(model.prior_sites, model.priors))

    return compiled(jax.vmap(at))(thetas)


@functools.lru_cache(maxsize=64)
def _deriving_kernel(process: Process, names: tuple[str, ...]) -> Kernel:
    def at(theta: Array) -> Array:
        values = Assignment(process, process.unpack(theta)).terms(names)
        return jnp.concatenate([jnp.ravel(values[name]).astype(float) for name in names])

    return compiled(jax.vmap(at))


def derive(process: Process, names: Sequence[str], thetas: np.ndarray) -> np.ndarray:
    """For each whole parameter vector, a flat vector of these deterministic sites."""
    if not names:
        return np.empty((len(thetas), 0))
    return in_chunks(_deriving_kernel(process, tuple(names)), thetas, DRAWS_PER_CALL)
