"""The NumPyro model's own log density, as pure functions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import biject_to

from biaslab.models.priors import PriorSet, replace_priors
from biaslab.models.process import Process

Values = Mapping[str, Any]


def conditioned_trace(process: Process, values: Values, columns: Values) -> dict[str, Any]:
    """The model's row sites, given the parameters and the data."""
    model = handlers.condition(process.model, {**values, **columns})
    n = len(next(iter(columns.values())))
    sites = handlers.trace(model).get_trace(n=n, **data_options(process, columns))
    return {
        name: site
        for name, site in sites.items()
        if site["type"] == "sample" and name not in process.parameters
    }


def data_options(process: Process, columns: Values) -> dict[str, Any]:
    width = {"d": columns["X"].shape[1]} if "d" in process.options else {}
    return {**process.options, **width}


def _log_prob(site: Mapping[str, Any]) -> Any:
    log_prob = site["fn"].log_prob(site["value"])
    return log_prob if site["scale"] is None else site["scale"] * log_prob


def row_log_likelihood(
    process: Process, values: Values, columns: Values, sites: tuple[str, ...] = ()
) -> Any:
    """Each row's log likelihood, from the given sites or else from all."""
    traced = conditioned_trace(process, values, columns)
    terms = [_log_prob(traced[name]) for name in sites or traced]
    return sum(term.reshape(len(term), -1).sum(1) if term.ndim > 1 else term for term in terms)


@dataclass(frozen=True)
class Model:
    """A process with its priors and its free parameters. Equal models share compiled code."""

    process: Process
    priors: PriorSet
    free: tuple[str, ...]

    @cached_property
    def free_index(self) -> np.ndarray:
        """The free entries of the flat parameter vector."""
        return np.r_[tuple(self.process.slices[name] for name in self.free)].astype(int)

    @cached_property
    def free_names(self) -> list[str]:
        return [self.process.scalar_names[index] for index in self.free_index]

    def split(self, vectors: Any) -> dict[str, Any]:
        """Vectors of the free parameters, by name."""
        return self.process.unpack(vectors, self.free)

    def flatten(self, values: Values) -> Any:
        return jnp.concatenate([jnp.ravel(values[name]) for name in self.free])

    def with_fixed(self, draws: np.ndarray, fixed: np.ndarray) -> np.ndarray:
        """Draws of the free parameters as rows of whole parameter vectors."""
        free = draws.reshape(-1, len(self.free_index))
        thetas = np.tile(fixed, (len(free), 1))
        thetas[:, self.free_index] = free
        return thetas

    def constrain(self, point: Any, fixed: Any) -> tuple[dict[str, Any], Any]:
        """Map an unconstrained point to all parameters, with its log prior and Jacobian."""
        unconstrained, values, jacobians = self.split(point), self.process.unpack(fixed), []

        def value_at(site: dict[str, Any]) -> Any:
            name = site["name"]
            if name in self.free:
                transform = biject_to(site["fn"].support)
                values[name] = transform(unconstrained[name])
                jacobians.append(transform.log_abs_det_jacobian(unconstrained[name], values[name]))
            return values[name]

        log_prior = sum(self._log_priors(value_at).values()) + sum(map(jnp.sum, jacobians))
        return values, log_prior

    def log_priors(self, theta: Any) -> dict[str, Any]:
        values = self.process.unpack(theta)
        return self._log_priors(lambda site: values[site["name"]])

    def _log_priors(self, value_at: Any) -> dict[str, Any]:
        process = self.process

        def substitute(site: dict[str, Any]) -> Any:
            if site["type"] != "sample" or site["is_observed"]:
                return None
            if site["name"] in process.parameters:
                return value_at(site)
            # Rows play no part in the prior; the compiler drops these placeholders.
            dtype = int if process.sites[site["name"]].discrete else float
            return np.ones(site["fn"].shape(), dtype)

        model = replace_priors(process.model, self.priors)
        traced = handlers.trace(handlers.substitute(model, substitute_fn=substitute))
        sites = traced.get_trace(n=1, **process.options)
        return {name: _log_prob(sites[name]).sum() for name in self.free}
