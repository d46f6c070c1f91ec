"""The one log density that every sampler draws from.

Each term is NumPyro's own, from `compute_log_probs`. This module only chooses the terms, maps
unconstrained values onto their supports, and sums a row's hidden discrete variables out.
"""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from numpyro import handlers
from numpyro.distributions import biject_to

from biaslab._core.types import Array, Message, ModelFunction, Values
from biaslab.models.priors import PriorSet, replace_priors
from biaslab.models.process import Process
from biaslab.models.structure import site_terms
from biaslab.models.vectors import split

from .factors import combinations, factors_of, hidden_behind
from .model import Model
from .recentring import NormalLikelihood, uncentre
from .shortcuts import quick_bernoullis

PLACEHOLDER_ROWS = 2


@dataclass
class Assignment:
    """Values for one run of a model. A sample site without one gets a placeholder.

    The run moves each `unconstrained` value into `values`, and notes its log Jacobian.
    """

    process: Process
    values: dict[str, Array]
    columns: Values = field(default_factory=dict)
    unconstrained: Values = field(default_factory=dict)
    recentred: Mapping[str, NormalLikelihood] = field(default_factory=dict)
    log_jacobians: dict[str, Array] = field(default_factory=dict)

    @property
    def n(self) -> int:
        return next(map(len, self.columns.values()), PLACEHOLDER_ROWS)

    def value_at(self, site: Message) -> Array | None:
        name = site["name"]
        if site["type"] != "sample" or self.process.sites[name].kind != "sample":
            return None
        if name in self.unconstrained:
            free, stretch = self.unconstrained[name], None
            if name in self.recentred:
                free, stretch = uncentre(site["fn"], free, self.recentred[name])
            transform = biject_to(site["fn"].support)
            self.values[name] = transform(free)
            jacobian = transform.log_abs_det_jacobian(free, self.values[name])
            self.log_jacobians[name] = jacobian if stretch is None else jacobian.sum() + stretch
        known = self.columns.get(name, self.values.get(name))
        return self.process.sites[name].placeholder(self.n) if known is None else known

    def model(self, priors: PriorSet = ()) -> ModelFunction:
        run = functools.partial(self.process.call, self.n, self.columns)
        return handlers.substitute(replace_priors(run, priors), substitute_fn=self.value_at)

    def terms(self, sites: Collection[str], priors: PriorSet = ()) -> dict[str, Array]:
        """The log densities of these sites; for a deterministic one, its value."""
        model = self.model(priors)
        model = model if jnp.result_type(float) == jnp.float64 else quick_bernoullis(model)
        chosen = handlers.block(model, lambda site: site.get("name") not in sites)
        return site_terms(self.process, chosen)


class PriorAtPoint(NamedTuple):
    values: dict[str, Array]
    log_density: Array


def log_prior(model: Model, point: Array, held: Array) -> PriorAtPoint:
    """All parameters' values at a point, and its log prior with the Jacobian.

    `held` is the vector of all parameters, of which the fixed are read. For a recentred model, the
    precisions and then the pulls of a point's entries follow.
    """
    recentred = {}
    if model.recentred:
        precisions, pulls = map(model.split_point, held[-2 * model.size :].reshape(2, -1))
        recentred = {k: NormalLikelihood(precisions[k], pulls[k]) for k in model.children}
    process = model.process
    run = Assignment(process, process.unpack(held), {}, model.split_point(point), recentred)
    terms = run.terms(model.prior_sites, model.priors)
    total = sum(map(jnp.sum, [*terms.values(), *run.log_jacobians.values()]), jnp.zeros(()))
    return PriorAtPoint(run.values, total)


def _by_row(term: Array, row_axis: int | None, n: int) -> Array:
    if row_axis is None:  # a term of the whole table, shared out evenly
        return jnp.full(n, term.sum() / n)
    return term if term.ndim == 1 else jnp.moveaxis(term, row_axis, 0).reshape(n, -1).sum(1)


def _row_log_joint(run: Assignment, sites: Collection[str]) -> Array:
    terms, by_row = run.terms(sites), []
    for name in sites:
        site, term = run.process.sites[name], terms[name]
        if site.kind == "deterministic":
            term = jnp.where(term == run.columns[name], 0.0, -jnp.inf)
        by_row.append(_by_row(term, site.term_axis, run.n))
    for name, jacobian in run.log_jacobians.items():
        by_row.append(_by_row(jacobian, run.process.sites[name].term_axis, run.n))
    return sum(by_row, jnp.zeros(run.n))


def spread_over_rows(process: Process, one_row: Values, n: int) -> dict[str, Array]:
    sites = {name: process.sites[name] for name in one_row}
    return {
        name: jnp.broadcast_to(
            jnp.expand_dims(one_row[name], site.row_axis or 0), site.shape_with(n)
        )
        for name, site in sites.items()
    }


def enumerated(
    process: Process,
    values: Values,
    columns: Values,
    sites: Collection[str],
    discrete: tuple[str, ...],
    continuous: Values,
) -> Array:
    """Each row's log density at each combination of the discrete sites: (combinations, rows).

    It is joint over `sites` and the hidden ones. `continuous` holds unconstrained values.
    """
    n, scored = len(next(iter(columns.values()))), (*sites, *discrete, *continuous)

    def at(combination: Values) -> Array:
        known = {**values, **spread_over_rows(process, combination, n)}
        return _row_log_joint(Assignment(process, known, columns, continuous), scored)

    return jax.vmap(at)(combinations(process, discrete)) if discrete else at({})[None]


def sum_out(log_terms: Array) -> Array:
    return log_terms[0] if len(log_terms) == 1 else jax.nn.logsumexp(log_terms, 0)


def row_log_likelihood(
    process: Process,
    values: Values,
    columns: Values,
    sites: Collection[str] = (),
    continuous: Values | None = None,
) -> Array:
    """Each row's log likelihood, from the given sites or else from all."""
    sites = sites or factors_of(process).observed
    discrete = hidden_behind(process, sites, columns).discrete
    return sum_out(enumerated(process, values, columns, sites, discrete, continuous or {}))


def hidden_shapes(process: Process, n: int) -> dict[str, tuple[int, ...]]:
    """The unconstrained shapes of the hidden variables that must be sampled, for n rows."""
    sites = {name: process.sites[name] for name in factors_of(process).hidden.continuous}
    return {
        name: site._replace(shape=site.unconstrained_shape).shape_with(n)
        for name, site in sites.items()
    }


def log_posterior(
    model: Model, point: Array, hidden: Array, held: Array, columns: Values, weights: Array
) -> Array:
    """For a whole table at once, with its hidden continuous variables in one flat vector."""
    values, prior = log_prior(model, point, held)
    continuous = split(hidden, hidden_shapes(model.process, len(weights)))
    return prior + row_log_likelihood(model.process, values, columns, (), continuous) @ weights
