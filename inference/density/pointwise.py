"""What the model says of each row at given parameters: likelihoods, replicas and residuals."""

import functools
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import Distribution, MaskedDistribution

from biaslab._core.keys import philox_key
from biaslab._core.runtime import compiled, padded
from biaslab._core.threads import in_threads
from biaslab._core.types import Array, Values
from biaslab.models.process import Process
from biaslab.models.roles import predictors_of, response_of
from biaslab.models.sites import Site
from biaslab.models.structure import elementary

from . import conditional
from .factors import factors_of, hidden_behind
from .log_density import Assignment

ROWS_PER_CALL = 1024
# (process, parameters, columns, key) -> arrays by name, with rows first
RowFunction = Callable[[Process, Values, Values, jax.Array], Values]


def _with_predictors(process: Process, columns: Values, site: str) -> Values:
    return {name: columns[name] for name in (*predictors_of(process, site), site)}


def log_likelihood(process: Process, values: Values, columns: Values, key: jax.Array) -> Values:
    """log p(response | predictors), or that of the whole row where no column is the response."""
    if not (response := response_of(process)):
        return {"all_columns": _whole_row(process, values, columns)}
    # A factor for each row is taken as part of the response's density, as it is in censoring.
    row_factors = [name for name in factors_of(process).observed if name not in columns]
    used = process.graph.ancestors(row_factors, cut=columns) & {*columns}
    known = {
        **_with_predictors(process, columns, response),
        **{k: columns[k] for k in sorted(used)},
    }
    targets = [response, *row_factors]
    return {response: conditional.log_conditional(process, values, known, targets)}


def split_log_likelihood(
    process: Process, values: Values, columns: Values, key: jax.Array
) -> Values:
    """That, and the rest of the row's log likelihood."""
    by_column = log_likelihood(process, values, columns, key)
    rest = _whole_row(process, values, columns) - sum(by_column.values())
    return {**by_column, "other_columns": rest} if response_of(process) else by_column


def _whole_row(process: Process, values: Values, columns: Values) -> Array:
    return conditional.log_conditional(process, values, columns, factors_of(process).observed)


def replica(process: Process, values: Values, columns: Values, key: jax.Array) -> Values:
    """The response drawn afresh, given its predictors."""
    response = str(response_of(process))
    known = _with_predictors(process, columns, response)
    drawn = conditional.draw(process, values, known, response, key)
    return {response: drawn.astype(columns[response].dtype)}


def response_probability(
    process: Process, values: Values, columns: Values, key: jax.Array
) -> Values:
    response = str(response_of(process))
    known = _with_predictors(process, columns, response)
    return {response: conditional.probability(process, values, known, response)}


def expectations(process: Process, values: Values, columns: Values, key: jax.Array) -> Values:
    """For a binary site its probability, and for any other its standard normal residuals.

    Each is given the columns before it. A site for which neither can be had is left out.
    """
    messages = handlers.trace(Assignment(process, dict(values), columns).model()).get_trace()
    expected, so_far = {}, {name: columns[name] for name in process.inputs if name not in messages}
    for position, name in enumerate(name for name in messages if name in columns):
        site, so_far[name] = process.sites[name], columns[name]
        if hidden_behind(process, [name], columns).names:
            if site.binary and not site.shape:
                expected[name] = conditional.probability(process, values, so_far, name)
        elif site.kind == "sample":
            with suppress(NotImplementedError):
                own_key = jax.random.fold_in(key, position)
                expected[name] = _expectation(site, messages[name]["fn"], columns[name], own_key)
    return expected


def _expectation(site: Site, law: Distribution, value: Array, key: jax.Array) -> Array:
    law = elementary(law)
    if site.binary and not isinstance(law, MaskedDistribution):
        return jnp.exp(law.log_prob(jnp.ones_like(value)))
    if hasattr(law, "residuals"):
        return law.residuals(value)
    level = law.cdf(value.astype(float))
    if site.discrete:  # randomised quantile residuals (Dunn and Smyth, 1996)
        level -= jax.random.uniform(key, value.shape) * jnp.exp(law.log_prob(value))
    return jax.scipy.special.ndtri(level.clip(1e-15, 1 - 1e-15))


@functools.lru_cache(maxsize=64)
def _kernel(function: RowFunction, process: Process) -> Callable[..., Any]:
    def at_draws(thetas: Array, words: Array, columns: Values) -> Values:
        def at_draw(draw: tuple[Array, Array]) -> Values:
            return function(process, process.unpack(draw[0]), columns, philox_key(draw[1]))

        return jax.lax.map(at_draw, (thetas, words))

    return compiled(at_draws)


def over_rows(
    function: RowFunction,
    process: Process,
    thetas: np.ndarray,
    columns: Mapping[str, np.ndarray],
    generator: np.random.Generator,
) -> dict[str, np.ndarray]:
    """Apply one of the functions above, giving arrays of shape (draws, rows, ...)."""
    n = len(next(iter(columns.values())))
    size = ROWS_PER_CALL * (16 if len(thetas) == 1 and n > 32 * ROWS_PER_CALL else 1)
    starts = range(0, n, size)
    words = generator.integers(2**32, size=(len(starts), len(thetas), 2), dtype=np.uint32)

    def run(start: int) -> Values:
        chunk = {
            name: padded(column[start : start + size], size).astype(
                int if process.sites[name].discrete else float, copy=False
            )
            for name, column in columns.items()
        }
        return _kernel(function, process)(thetas, words[start // size], chunk)

    results: dict[str, np.ndarray] = {}
    for start, parts in zip(starts, in_threads(run, starts), strict=True):
        for name, part in parts.items():
            if name not in results:
                results[name] = np.empty((len(thetas), n, *part.shape[2:]), part.dtype)
            results[name][:, start : start + size] = part[:, : n - start]
    return results
