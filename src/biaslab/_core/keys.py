"""Drawing from a model through `Predictive`, with keys that depend on each site's position."""

import functools
from collections.abc import Collection

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution
from numpyro.infer import Predictive
from numpyro.primitives import Messenger

from .runtime import stored
from .types import Array, Message, ModelFunction


def key_words(seed: int | np.ndarray) -> np.ndarray:
    return np.array([seed >> 32, seed & 0xFFFFFFFF], np.uint32)


def philox_key(words: Array) -> jax.Array:
    return jax.random.wrap_key_data(jnp.asarray(words), impl="philox4x32")


class keyed(Messenger):
    """A handler that draws each site not in `skip` with a key set by its position alone."""

    def __init__(self, model: ModelFunction, key: jax.Array, skip: Collection[str] = ()) -> None:
        self.key, self.skip, self.position = key, skip, 0
        super().__init__(model)

    def process_message(self, msg: Message) -> None:
        if msg["type"] == "sample" and msg["name"] not in self.skip:
            if msg["value"] is None:
                draw = functools.partial(_sample, msg["fn"], msg["kwargs"]["sample_shape"])
                msg["value"] = stored(draw, jax.random.fold_in(self.key, self.position))
            self.position += 1


def _sample(distribution: Distribution, shape: tuple[int, ...], key: jax.Array) -> Array:
    try:
        return distribution.sample(key, shape)
    except NotImplementedError:  # JAX draws Poisson counts from Threefry keys only
        words = jax.random.bits(key, (2,), jnp.uint32)
        return distribution.sample(jax.random.wrap_key_data(words, impl="threefry2x32"), shape)


def predict(
    model: ModelFunction,
    key: jax.Array,
    sites: Collection[str],
    skip: Collection[str] = (),
    **arguments: object,
) -> dict[str, Array]:
    """One draw of the given sites."""
    predictive = Predictive(keyed(model, key, skip), num_samples=1, return_sites=list(sites))
    # Predictive would strip the key of its kind, so `keyed` supplies the keys and this one is idle.
    return {name: draw[0] for name, draw in predictive(jax.random.key(0), **arguments).items()}
