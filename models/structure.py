"""What tracing a model shows: its sites, what each depends on, and whether it is usable."""

import functools
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import (
    Distribution,
    ExpandedDistribution,
    Exponential,
    HalfCauchy,
    HalfNormal,
    Independent,
    biject_to,
    constraints,
)
from numpyro.infer.util import compute_log_probs
from numpyro.ops.provenance import eval_provenance
from numpyro.primitives import Messenger

from biaslab._core.errors import InputError, fault, listing
from biaslab._core.runtime import settings, tracing
from biaslab._core.types import Array, Message, ModelFunction

from .declaration import Declaration
from .sites import VALUED, Edge, Graph, Site

PROBE_ROWS = 97  # no parameter is likely to have this length, so the rows' axis stands out


def elementary(distribution: Distribution) -> Distribution:
    """The distribution without the wrappers that only change its shape."""
    while isinstance(distribution, Independent | ExpandedDistribution):
        distribution = distribution.base_dist
    return distribution


def _lower_edge(distribution: Distribution) -> Edge:
    distribution = elementary(distribution)
    if isinstance(distribution, Exponential | HalfNormal | HalfCauchy):
        return "limit"
    strict = isinstance(distribution.support, constraints.greater_than)
    includes_end = isinstance(distribution.support, constraints.greater_than_eq)
    return "open" if strict and not includes_end else "closed"


def bounds(distribution: Distribution) -> tuple[float, float]:
    """The ends of a distribution's support; infinite where it has none that are constant."""
    support = distribution.support
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    if support is constraints.boolean:
        return 0.0, 1.0
    low, high = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
    return (
        -np.inf if isinstance(low, jax.core.Tracer) else float(np.min(low)),
        np.inf if isinstance(high, jax.core.Tracer) else float(np.max(high)),
    )


class _refuse_hidden_randomness(Messenger):
    def process_message(self, msg: Message) -> None:
        if msg["type"] == "prng_key":
            raise InputError(
                "The model draws noise through numpyro.prng_key(), or subsamples a plate, so its "
                "rows have no density. Draw all noise with numpyro.sample."
            )


def _row_axis(shape: tuple[int, ...]) -> int | None:
    return shape.index(PROBE_ROWS) if PROBE_ROWS in shape else None


def _described(message: Message, process: Declaration) -> Site:
    name, shape = message["name"], np.shape(message["value"])
    axis = None if name in process.parameters else _row_axis(shape)
    row_shape = tuple(size for index, size in enumerate(shape) if index != axis)
    if message["type"] == "deterministic":
        kind = jnp.result_type(message["value"]).kind
        limits = (0.0, 1.0) if kind == "b" else (-np.inf, np.inf)
        return Site("deterministic", row_shape, axis, kind != "f", *limits, term_axis=axis)
    distribution = message["fn"]
    support, sampled = distribution.support, name in process.columns or not message["is_observed"]
    free_shape = row_shape
    if sampled and not support.is_discrete and name not in process.columns:
        whole = biject_to(support).inverse_shape(shape)
        free_shape = tuple(size for index, size in enumerate(whole) if index != axis)
    terms = np.broadcast_shapes(
        distribution.batch_shape, shape[: len(shape) - distribution.event_dim]
    )
    return Site(
        "sample" if sampled else "observed",
        row_shape,
        axis,
        support.is_discrete,
        *bounds(distribution),
        term_axis=None if name in process.parameters else _row_axis(terms),
        unconstrained_shape=free_shape,
        lower_edge=_lower_edge(distribution),
        joint=support if support.event_dim and not jax.tree.leaves(support) else None,
    )


@functools.lru_cache(maxsize=128)
def sites_of(process: Declaration) -> dict[str, Site]:
    """The sites in the model's order. Tracing for shapes alone compiles nothing."""
    sites = dict(process.inputs)

    def record() -> None:
        model = handlers.seed(_refuse_hidden_randomness(process.call), jax.random.key(0))
        for name, message in handlers.trace(model).get_trace(PROBE_ROWS).items():
            if message["type"] in ("sample", "deterministic"):
                sites.pop(name, None)
                sites[name] = _described(message, process)

    try:
        with settings(x64=False), tracing():
            jax.eval_shape(record)
    except InputError:
        raise
    except Exception as error:
        raise InputError(_untraceable(process, error)) from error
    _check_declarations(process, sites)
    return sites


def _untraceable(process: Declaration, error: Exception) -> str:
    if isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError):
        return (
            f"The model of the {process.name} process is compiled, so it must use jax.numpy, and "
            "no size or `if` in it may depend on a sampled value or a column. Make such a size an "
            f"option, and write the `if` with jnp.where. {fault(error)}"
        )
    if process.inputs:
        return f"The model of the {process.name} process fails on these columns. {fault(error)}"
    if process.data_arguments:
        return (
            f"Cannot draw from the model of the {process.name} process without data. To simulate, "
            "it must take the number of rows as `n`, and give each column a distribution with "
            f"numpyro.sample. {fault(error)}"
        )
    return (
        f"Cannot draw from the model of the {process.name} process, which must take the number of "
        f"rows as `n` and have proper priors. {fault(error)}"
    )


def _check_declarations(process: Declaration, sites: Mapping[str, Site]) -> None:
    where = f"the model of the {process.name} process"
    hidden = () if process.takes_latent else process.hidden
    for name in (*process.parameters, *process.columns, *hidden):
        if name not in sites:
            raise InputError(f"{name!r} is no sample site of {where}, which has {listing(sites)}.")
    for name in (*process.columns, *hidden):
        if sites[name].row_axis != 0 or len(sites[name].shape) > 1:
            raise InputError(f"The column {name!r} must have shape (n,) or (n, k) in {where}.")
        labels = process.labels.get(name)
        if labels is not None and len(labels) != (width := (sites[name].shape or (1,))[0]):
            raise InputError(f"{name!r} has {width} columns in {where}, but {len(labels)} labels.")
    for name, site in sites.items():
        if name in process.parameters and site.kind != "sample":
            raise InputError(
                f"{name!r} is computed or observed in {where}, so leave it out of `parameters`. "
                "Fits report deterministic sites without being asked."
            )
        if site.kind == "sample" and not site.per_row:
            if site.discrete:
                raise InputError(
                    f"The parameter {name!r} is discrete; sum it out in {where}. Only a discrete "
                    "variable that each row has is summed out for you."
                )
            if name not in process.parameters:
                raise InputError(
                    f"{name!r} is sampled once in {where}, so list it in `parameters`."
                )


def site_terms(process: Declaration, model: ModelFunction, *arguments: object) -> dict[str, Array]:
    """NumPyro's log density of each sample site, and the value of each deterministic one."""
    with process.validation():
        terms, trace = compute_log_probs(model, arguments, {}, {}, sum_log_prob=False)
    computed = {
        name: site["value"] for name, site in trace.items() if site["type"] == "deterministic"
    }
    return terms | computed


@functools.lru_cache(maxsize=128)
def graph_of(process: Declaration) -> Graph:
    sites = sites_of(process)
    # The values are passed as keywords. A site's name may not be a valid one, so they are numbered.
    names = {f"_{index}": name for index, name in enumerate(sites) if sites[name].kind in VALUED}

    def terms(**numbered: Array) -> dict[str, Array]:
        values = {names[key]: value for key, value in numbered.items()}
        return site_terms(process, handlers.condition(process.call, values), PROBE_ROWS, values)

    with settings(x64=False), tracing():
        examples = jax.eval_shape(
            lambda: {key: sites[name].placeholder(PROBE_ROWS) for key, name in names.items()}
        )
        sources = eval_provenance(terms, **examples)
    return Graph(
        {name: frozenset(names[key] for key in sources.get(name, ())) - {name} for name in sites}
    )
