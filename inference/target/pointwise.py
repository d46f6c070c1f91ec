"""What the model says of each row at given parameters: likelihoods, replicas and residuals."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import ExpandedDistribution, Independent

from biaslab._core.keys import philox_key, predict
from biaslab._core.runtime import compiled, padded
from biaslab._core.threads import in_threads
from biaslab.models.process import Process

from .density import Model, conditioned_trace, data_options, row_log_likelihood

ROWS_PER_CALL = 1024
RowFunction = Callable[[Process, dict[str, Any], dict[str, Any], Any], Any]


def log_likelihood(process: Process, values: Any, columns: Any, key: Any) -> Any:
    return row_log_likelihood(process, values, columns)


def replica(process: Process, values: Any, columns: Any, key: Any) -> Any:
    """The last column drawn afresh, given the others."""
    *given, outcome = process.columns
    model = handlers.condition(process.model, values | {name: columns[name] for name in given})
    options = data_options(process, columns)
    return predict(model, key, [outcome], n=ROWS_PER_CALL, **options)[outcome]


def expectations(process: Process, values: Any, columns: Any, key: Any) -> dict[str, Any]:
    """For a binary site its probability, and for a continuous one its standard normal residuals."""
    found = {}
    for name, site in conditioned_trace(process, values, columns).items():
        law, value = site["fn"], site["value"]
        while isinstance(law, Independent | ExpandedDistribution):
            law = law.base_dist
        try:
            if process.sites[name].binary:
                found[name] = jnp.broadcast_to(law.mean, value.shape)
            elif hasattr(law, "residuals"):
                found[name] = law.residuals(value)
            elif name in process.columns and not process.sites[name].discrete:
                found[name] = jax.scipy.special.ndtri(law.cdf(value).clip(1e-15, 1 - 1e-15))
        except NotImplementedError:
            continue  # a distribution that offers neither goes unchecked
    return found


@functools.lru_cache(maxsize=64)
def _kernel(function: RowFunction, process: Process) -> Callable[..., Any]:
    def at_draw(theta: Any, words: Any, columns: dict[str, Any]) -> Any:
        return function(process, process.unpack(theta), columns, philox_key(words))

    return compiled(jax.vmap(at_draw, (0, 0, None)))


def over_rows(
    function: RowFunction,
    process: Process,
    thetas: np.ndarray,
    columns: Mapping[str, np.ndarray],
    generator: np.random.Generator,
) -> Any:
    """Apply one of the functions above, giving arrays of shape (draws, rows, ...)."""
    n = len(next(iter(columns.values())))
    starts = range(0, n, ROWS_PER_CALL)
    words = generator.integers(2**32, size=(len(starts), len(thetas), 2), dtype=np.uint32)

    def run(start: int) -> Any:
        part = {
            name: padded(column[start : start + ROWS_PER_CALL], ROWS_PER_CALL).astype(
                int if process.sites[name].discrete else float
            )
            for name, column in columns.items()
        }
        return _kernel(function, process)(thetas, words[start // ROWS_PER_CALL], part)

    return jax.tree.map(lambda *parts: np.concatenate(parts, 1)[:, :n], *in_threads(run, starts))


def log_priors(model: Model, thetas: np.ndarray) -> dict[str, np.ndarray]:
    return compiled(jax.vmap(model.log_priors))(thetas)
