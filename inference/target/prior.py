"""Draws of the parameters from their prior."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers

from biaslab._core.keys import key_words, philox_key, predict
from biaslab._core.runtime import compiled, padded
from biaslab.models.priors import PriorSet, replace_priors
from biaslab.models.process import Process

from .density import Model

PRIOR_DRAWS_PER_CALL = 4096


@functools.lru_cache(maxsize=64)
def _prior_kernel(process: Process, priors: PriorSet) -> Callable[..., Any]:
    def draw(words: Any, fixed: dict[str, Any]) -> Any:
        model = handlers.condition(replace_priors(process.model, priors), fixed)
        values = predict(model, philox_key(words), process.parameters, n=1, **process.options)
        return jnp.concatenate([jnp.ravel(values[name]) for name in process.parameters])

    return compiled(jax.vmap(draw, (0, None)))


def draw_parameters(
    process: Process, priors: PriorSet, fixed: Mapping[str, Any], seeds: np.ndarray
) -> np.ndarray:
    """A flat vector of parameters from the prior for each seed."""
    kernel, size = _prior_kernel(process, priors), PRIOR_DRAWS_PER_CALL
    parts = (padded(key_words(seeds[at : at + size]).T, size) for at in range(0, len(seeds), size))
    return np.concatenate([kernel(words, dict(fixed)) for words in parts])[: len(seeds)]


def prior_draws(model: Model, fixed: np.ndarray) -> np.ndarray:
    """Draws of the free parameters, the same at every call."""
    return _prior_draws(model, tuple(fixed))


@functools.lru_cache(maxsize=16)
def _prior_draws(model: Model, fixed: tuple[float, ...]) -> np.ndarray:
    values = model.process.unpack(np.array(fixed))
    held = {name: value for name, value in values.items() if name not in model.free}
    draws = draw_parameters(model.process, model.priors, held, np.arange(PRIOR_DRAWS_PER_CALL))
    return draws[:, model.free_index]
