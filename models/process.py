"""The record that describes a model to the rest of the library."""

import functools
import importlib
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
from numpyro import handlers
from numpyro.distributions import Distribution, constraints

from biaslab._core.checks import by_name, real_number, require_known, whole_number
from biaslab._core.errors import InputError, fault, listing
from biaslab._core.runtime import settings, unvalidated

from .population import Population
from .processes.catalogue import DEFAULTS

LARGEST_VALUE = 1e4  # beyond this, single precision would round away a row's unit noise
MOST_FEATURES = 2000
PROBE_ROWS = 97  # unlike any likely parameter length, so that row sites stand out by shape


class Block(NamedTuple):
    """One or two scalar parameters whose posterior is independent of all the others.

    `sites` are the row sites whose densities depend on them (by default all), and `group` is the
    value of A whose rows alone inform them. `smooth_in` names the only continuous column, where
    the likelihood is smooth in it, so that a few weighted nodes can replace the rows, and `added`
    a parameter that is added to that column. `unimodal` promises that a lone parameter has one
    mode under its default prior, which shortens the search.
    """

    parameters: tuple[str, ...]
    sites: tuple[str, ...] = ()
    group: int | None = None
    smooth_in: str | None = None
    added: str | None = None
    unimodal: bool = False


class Site(NamedTuple):
    """What a trace of the model shows about one sample site. `joint` constrains a whole vector."""

    shape: tuple[int, ...]
    low: float
    high: float
    discrete: bool
    observed: bool
    joint: Any = None

    @property
    def binary(self) -> bool:
        return self.discrete and (self.low, self.high) == (0, 1)


@dataclass(frozen=True, eq=False)
class Process:
    """A NumPyro model, with the names that `simulate`, `fit`, `recover` and `sbc` need.

    Args:
        name: What results call the process.
        model: A NumPyro function that takes the number of rows as `n`, samples its parameters
            from their priors, and then samples independent rows in a plate.
        parameters: The parameters' site names, with the values to simulate at by default.
        columns: The row sites that make up the table. A site X of shape (n, k) becomes X1..Xk.
        hidden: Row sites that only `latent=True` shows. If the model integrates them out, it
            takes `latent` as an argument too.
        labels: Other column names for a site of shape (n, k).
        options: Further arguments of the model, with their defaults.
        positive: Parameters that must exceed 0, not merely reach it.
        differences: Pairs (a, b) of parameters for which studies also report "a-b".
        first_feature_only: Whether X2..Xd are pure noise, which fits can leave out.
        blocks: How the posterior factors. With blocks, fits use the grid sampler.
        start: For a posterior with one mode, where the search for it starts on the unconstrained
            scale (0 for a parameter left out). With a start, fits use the Laplace sampler.
        population: Gives the population values that `truth` reports.
    """

    name: str
    model: Callable[..., Any]
    parameters: Mapping[str, Any]
    columns: Sequence[str]
    _: KW_ONLY
    hidden: Sequence[str] = ()
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    positive: Sequence[str] = ()
    differences: Sequence[tuple[str, str]] = ()
    first_feature_only: bool = False
    blocks: Sequence[Block] = ()
    start: Mapping[str, float] | None = None
    population: Population | None = None

    def __reduce_ex__(self, protocol: Any) -> Any:
        # On a cluster's worker, a built-in process must be the one that its code is compiled for.
        return (resolve, (self.name,)) if self.built_in else super().__reduce_ex__(protocol)

    @property
    def built_in(self) -> bool:
        return self.name in DEFAULTS and self is resolve(self.name)

    @property
    def sites(self) -> dict[str, Site]:
        return _probe(self)

    @functools.cached_property
    def slices(self) -> dict[str, slice]:
        """Where each parameter lies in the flat vector of all of them."""
        ends = np.cumsum([math.prod(self.sites[name].shape) for name in self.parameters]).tolist()
        return dict(zip(self.parameters, map(slice, [0, *ends], ends), strict=False))

    @functools.cached_property
    def scalar_names(self) -> list[str]:
        """A name for each entry of that vector, such as "gamma" or "beta[2]"."""
        return [
            f"{name}{list(index)}" if index else name
            for name in self.parameters
            for index in np.ndindex(self.sites[name].shape)
        ]

    @property
    def takes_latent(self) -> bool:
        """Whether the model makes its hidden variables sites only when asked to."""
        return "latent" in inspect.signature(self.model).parameters

    @functools.cached_property
    def separable(self) -> bool:
        """Whether the log likelihood is a sum over rows, with nothing hidden left to sample."""
        return all(
            name in self.parameters or (site.shape[:1] == (PROBE_ROWS,) and site.observed)
            for name, site in self.sites.items()
        )

    def pack(self, values: Mapping[str, Any]) -> np.ndarray:
        return np.concatenate([np.ravel(values[name]) for name in self.parameters], dtype=float)

    def unpack(self, vectors: Any, names: Sequence[str] = ()) -> dict[str, Any]:
        """Split vectors of the named parameters, by default all, along their last axis."""
        values, start = {}, 0
        for name in names or self.parameters:
            shape = self.sites[name].shape
            entries = vectors[..., start : (start := start + math.prod(shape))]
            values[name] = entries.reshape(vectors.shape[:-1] + shape)
        return values

    def column_names(self, site: str, d: int | None = None) -> list[str]:
        """The table columns of a row site. The option `d` is the width of the site X."""
        shape = self.sites[site].shape[1:] if site in self.sites else ()
        if site in self.labels or not shape:
            return list(self.labels.get(site, [site]))
        width = d if d and site == "X" else shape[0]
        return [f"{site}{index + 1}" for index in range(width)]

    def checked_value(self, name: str, value: Any) -> Any:
        """A parameter's value, or an error if the parameter cannot take it."""
        require_known([name], self.parameters, f"parameter of the {self.name} process:")
        site = self.sites[name]
        low, high = max(site.low, -LARGEST_VALUE), min(site.high, LARGEST_VALUE)
        if site.shape:
            if np.shape(value) != site.shape:
                raise InputError(f"{name} must have shape {site.shape}, not {np.shape(value)}.")
            entries = [real_number(name, entry, low, high) for entry in np.ravel(value)]
            value = np.reshape(entries, site.shape)
            if site.joint is not None and not np.all(site.joint(value)):
                raise InputError(f"{name} = {entries} lies outside its support, {site.joint}.")
            return value
        if hasattr(value, "item") and np.ndim(value) == 0:
            value = value.item()
        if real_number(name, value, low, high) == 0 and name in self.positive:
            raise InputError(f"{name} must be greater than 0, but is {value}.")
        return float(value)

    def checked_values(self, fixed: Mapping[str, Any] | None) -> dict[str, Any]:
        return {name: self.checked_value(name, v) for name, v in by_name("fixed", fixed).items()}

    def setting(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every parameter and option, checked, with defaults for those not given."""
        setting = {**self.parameters, **self.options}
        require_known(given, setting, f"parameter of the {self.name} process:")
        for name, value in (setting | dict(given)).items():
            if name in self.parameters:
                value = self.checked_value(name, value)
            elif name == "d":
                value = whole_number(name, value, 1, MOST_FEATURES)
            elif name == "share":
                value = real_number(name, value, 0, 1)
            setting[name] = value
        return setting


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


@functools.lru_cache(maxsize=64)
def _probe(process: Process) -> dict[str, Site]:
    """Trace the model for shapes alone, which compiles nothing."""
    sites = {}

    def record(key: Any) -> None:
        model = handlers.seed(process.model, key)
        for name, site in handlers.trace(model).get_trace(n=PROBE_ROWS, **process.options).items():
            if site["type"] == "sample":
                observed = site["is_observed"] or name in process.columns
                support, shape = site["fn"].support, np.shape(site["value"])
                joint = support if support.event_dim and not jax.tree.leaves(support) else None
                sites[name] = Site(shape, *bounds(site["fn"]), support.is_discrete, observed, joint)

    where = f"the model of the {process.name} process"
    try:
        with settings(x64=False), unvalidated():
            jax.eval_shape(lambda: record(jax.random.key(0)))
    except Exception as error:
        raise InputError(
            f"Cannot draw from {where}, which must take the number of rows as `n` and have proper "
            f"priors. {fault(error)}"
        ) from error

    hidden = () if process.takes_latent else process.hidden
    for name in (*process.parameters, *process.columns, *hidden):
        if name not in sites:
            raise InputError(f"{name!r} is no sample site of {where}, which has {listing(sites)}.")
    for name in process.columns:
        if sites[name].shape[:1] != (PROBE_ROWS,) or len(sites[name].shape) > 2:
            raise InputError(f"The column {name!r} must have shape (n,) or (n, k) in {where}.")
    for name, site in sites.items():
        if name in process.parameters and site.discrete:
            raise InputError(f"The parameter {name!r} is discrete; sum it out in {where}.")
        if site.shape[:1] != (PROBE_ROWS,) and not site.observed and name not in process.parameters:
            raise InputError(f"{name!r} is sampled once in {where}, so list it in `parameters`.")
    return sites


def resolve(process: str | Process) -> Process:
    if isinstance(process, Process):
        return process
    require_known([process], DEFAULTS, "process")
    return importlib.import_module(f"{__package__}.processes.{process}").PROCESS
