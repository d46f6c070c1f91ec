"""What tracing a model shows: its sites, what each depends on, and whether it is usable."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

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

if TYPE_CHECKING:
    from .process import Process

PROBE_ROWS = 97  # unlike any likely parameter length, so that the rows' axis stands out

# "observed" is a sample site whose value the model itself gives, as `numpyro.factor` does, and
# "input" a column that the model takes as an argument and gives no distribution.
Kind = Literal["sample", "observed", "deterministic", "input"]

# At a "limit", NumPyro leaves the end out of the support though the density is finite there.
Edge = Literal["closed", "open", "limit"]
VALUED = ("sample", "input")  # the kinds whose values come from outside the model


class Site(NamedTuple):
    """One named value of a model. Shapes leave the rows' axis out.

    `term_axis` is the rows' axis in its log density, and `joint` constrains a whole vector.
    """

    kind: Kind
    shape: tuple[int, ...]
    row_axis: int | None
    discrete: bool
    low: float = -np.inf
    high: float = np.inf
    term_axis: int | None = None
    unconstrained_shape: tuple[int, ...] = ()
    joint: constraints.Constraint | None = None
    lower_edge: Edge = "closed"

    @property
    def per_row(self) -> bool:
        return self.row_axis is not None

    @property
    def binary(self) -> bool:
        return self.discrete and (self.low, self.high) == (0, 1)

    @property
    def may_be_label(self) -> bool:
        """Tracing shows no range for a computed integer, so it gets the benefit of the doubt."""
        return not self.shape and (self.binary or (self.discrete and self.kind == "deterministic"))

    def shape_with(self, n: int) -> tuple[int, ...]:
        axis = self.row_axis
        return self.shape if axis is None else (*self.shape[:axis], n, *self.shape[axis:])

    @property
    def typical(self) -> float:
        """A value inside the support, where that is constant."""
        inside = min(self.low + 1, (self.low + self.high) / 2) if self.low >= 0.5 else 0.5
        inside = inside if inside < self.high else max(self.high - 1, (self.low + self.high) / 2)
        return int(np.clip(0, self.low, self.high)) if self.discrete else inside

    def placeholder(self, n: int) -> jax.Array:
        """While tracing, the value of a site that plays no part in a result."""
        return jnp.full(self.shape_with(n), self.typical, int if self.discrete else float)


@dataclass(frozen=True)
class Graph:
    """For each site, the sampled values and inputs that its density, or its value, is made from."""

    parents: Mapping[str, frozenset[str]]

    def ancestors(self, names: Iterable[str], cut: Iterable[str] = ()) -> set[str]:
        """Every site upstream of these, without looking past the sites in `cut`."""
        found, waiting, ends = set[str](), list(names), set(cut)
        while waiting:
            new = self.parents[waiting.pop()] - found
            found |= new
            waiting += new - ends
        return found

    def descendants(self, name: str) -> set[str]:
        return {other for other in self.parents if name in self.ancestors([other])}


def elementary(law: Distribution) -> Distribution:
    """Without the wrappers that only change its shape."""
    while isinstance(law, Independent | ExpandedDistribution):
        law = law.base_dist
    return law


def _lower_edge(law: Distribution) -> Edge:
    law = elementary(law)
    if isinstance(law, Exponential | HalfNormal | HalfCauchy):
        return "limit"
    strict = isinstance(law.support, constraints.greater_than)
    return (
        "open" if strict and not isinstance(law.support, constraints.greater_than_eq) else "closed"
    )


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


class name_observations(Messenger):
    """Names a site after the column that it observes, as `sample("obs", ..., obs=y)` does y."""

    def __init__(self, columns: dict[str, Array]) -> None:
        self.unclaimed = columns
        super().__init__()

    def process_message(self, msg: Message) -> None:
        for name, column in list(self.unclaimed.items()):
            if msg["type"] == "sample" and msg["value"] is column:
                msg["name"] = name
                del self.unclaimed[name]


def _row_axis(shape: tuple[int, ...]) -> int | None:
    return shape.index(PROBE_ROWS) if PROBE_ROWS in shape else None


def _described(message: Message, process: "Process") -> Site:
    name, shape = message["name"], np.shape(message["value"])
    axis = None if name in process.parameters else _row_axis(shape)
    row_shape = tuple(size for at, size in enumerate(shape) if at != axis)
    if message["type"] == "deterministic":
        kind = jnp.result_type(message["value"]).kind
        limits = (0.0, 1.0) if kind == "b" else (-np.inf, np.inf)
        return Site("deterministic", row_shape, axis, kind != "f", *limits, term_axis=axis)
    law = message["fn"]
    support, sampled = law.support, name in process.columns or not message["is_observed"]
    free_shape = row_shape
    if sampled and not support.is_discrete and name not in process.columns:
        whole = biject_to(support).inverse_shape(shape)
        free_shape = tuple(size for at, size in enumerate(whole) if at != axis)
    terms = np.broadcast_shapes(law.batch_shape, shape[: len(shape) - law.event_dim])
    return Site(
        "sample" if sampled else "observed",
        row_shape,
        axis,
        support.is_discrete,
        *bounds(law),
        term_axis=None if name in process.parameters else _row_axis(terms),
        unconstrained_shape=free_shape,
        lower_edge=_lower_edge(law),
        joint=support if support.event_dim and not jax.tree.leaves(support) else None,
    )


@functools.lru_cache(maxsize=128)
def sites_of(process: "Process") -> dict[str, Site]:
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


def _untraceable(process: "Process", error: Exception) -> str:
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


def _check_declarations(process: "Process", sites: Mapping[str, Site]) -> None:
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


def site_terms(process: "Process", model: ModelFunction, *arguments: object) -> dict[str, Array]:
    """NumPyro's log density of each sample site, and the value of each deterministic one."""
    with process.validation():
        terms, trace = compute_log_probs(model, arguments, {}, {}, sum_log_prob=False)
    computed = {
        name: site["value"] for name, site in trace.items() if site["type"] == "deterministic"
    }
    return terms | computed


@functools.lru_cache(maxsize=128)
def graph_of(process: "Process") -> Graph:
    sites = sites_of(process)
    # Keywords carry the values, and a site may have any name, so they go by number.
    names = {f"_{at}": name for at, name in enumerate(sites) if sites[name].kind in VALUED}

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
