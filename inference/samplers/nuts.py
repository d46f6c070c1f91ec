"""NumPyro's stock NUTS, compiled once with the data as arguments."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpyro import handlers
from numpyro.infer import NUTS
from numpyro.primitives import Messenger

from biaslab._core.runtime import compiled, padded
from biaslab._core.threads import in_threads
from biaslab.inference.target.density import Model, data_options
from biaslab.inference.target.posterior import Posterior
from biaslab.models.priors import replace_priors

WARM_UP = 500
STEPS_PER_CALL = 100


class _weighted(Messenger):
    """`handlers.scale` for the named sites alone, without its ban on weights of 0.

    NumPyro adds each parameter's Jacobian as a site of its own, which must not be weighted.
    """

    def __init__(self, model: Any, weights: Any, sites: Any) -> None:
        self.weights, self.sites = weights, sites
        super().__init__(model)

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and msg["name"] in self.sites:
            extra_axes = max(len(msg["fn"].batch_shape) - 1, 0)
            weights = self.weights.reshape(-1, *(1,) * extra_axes)
            msg["scale"] = weights if msg["scale"] is None else weights * msg["scale"]


@functools.lru_cache(maxsize=32)
def _programs(model: Model) -> tuple[Callable[..., Any], Callable[..., Any]]:
    process = model.process

    def conditioned(fixed: Any, columns: dict[str, Any], weights: Any) -> None:
        values = {name: v for name, v in process.unpack(fixed).items() if name not in model.free}
        whole = handlers.condition(replace_priors(process.model, model.priors), values | columns)
        if process.separable:
            whole = _weighted(whole, weights, process.sites.keys() - process.parameters.keys())
        whole(n=len(weights), **data_options(process, columns))

    def start(words: Any, data: tuple[Any, ...]) -> tuple[NUTS, Any]:
        kernel = NUTS(conditioned)
        return kernel, kernel.init(words, WARM_UP, model_args=data)

    def advance(words: Any, state: Any, data: tuple[Any, ...]) -> Any:
        kernel, _ = start(words, data)  # only to set the kernel up; the compiler drops its work
        constrain = kernel.postprocess_fn(data, {})

        def step(state: Any, _: None) -> Any:
            state = kernel.sample(state, data, {})
            return state, (model.flatten(constrain(state.z)), state.diverging)

        return jax.lax.scan(step, state, length=STEPS_PER_CALL)

    return compiled(lambda words, data: start(words, data)[1]), compiled(advance)


class Chains:
    """NUTS chains on one table, which carry on from where they stopped when more is asked."""

    def __init__(self, posterior: Posterior, generator: np.random.Generator, chains: int) -> None:
        process, rows = posterior.model.process, posterior.rows
        n = len(rows.weights)
        # Padding to one of four sizes an octave lets similar tables share compiled code.
        grain = 2 ** max(n.bit_length() - 3, 5) if process.separable else 1
        size = -(-n // grain) * grain
        columns = {
            name: padded(column, size).astype(int if process.sites[name].discrete else float)
            for name, column in rows.columns.items()
        }
        self.data = (posterior.fixed, columns, np.pad(rows.weights.astype(float), (0, size - n)))
        start, self.advance = _programs(posterior.model)
        self.words = generator.integers(2**32, size=(chains, 2), dtype=np.uint32)
        self.states = [start(words, self.data) for words in self.words]
        self.segments: list[list[Any]] = [[] for _ in range(chains)]
        self.divergences = 0

    def sample(self, draws: int, thin: int = 1) -> np.ndarray:
        """Draws of shape (chains, draws, free parameters)."""
        stop = WARM_UP + draws * thin

        def extend(chain: int) -> None:
            state, segment = self.advance(self.words[chain], self.states[chain], self.data)
            self.states[chain] = state
            self.segments[chain].append(segment)

        while len(self.segments[0]) * STEPS_PER_CALL < stop:
            list(in_threads(extend, range(len(self.states))))
        values, diverging = (
            np.array([np.concatenate([part[kind] for part in chain]) for chain in self.segments])
            for kind in (0, 1)
        )
        self.divergences = int(diverging[:, WARM_UP:stop:thin].sum())
        return values[:, WARM_UP:stop:thin]
