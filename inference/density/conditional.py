"""One site's distribution given some of a row's columns, with its hidden variables integrated out.

Discrete ones are summed. Continuous ones are integrated on the unconstrained scale, by the
trapezoid rule on a sinh-spaced grid that moves to each row's own posterior.
"""

import functools
import math
from collections.abc import Collection
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.primitives import Messenger

from biaslab._core.errors import InputError, listing
from biaslab._core.keys import predict
from biaslab._core.types import Array, Message, ModelFunction, Values
from biaslab.models.process import Process
from biaslab.models.vectors import split

from .factors import Hidden, combinations, hidden_behind
from .log_density import Assignment, enumerated, sum_out

ZOOMS = 6
ZOOM_REACH, FINAL_REACH = 6.0, 3.0  # sinh of these is the grid's reach in standard deviations
# Nodes on each axis, by the number of continuous variables
ZOOM_NODES = {1: 25, 2: 15, 3: 11}
NODES, FINE_NODES = {1: 41, 2: 25, 3: 15}, {1: 1001, 2: 61, 3: 21}


class Quadrature(NamedTuple):
    """Each row's nodes, and the logarithms of the terms that sum to its integral."""

    nodes: Array
    log_terms: Array


class _Integrand(NamedTuple):
    """The joint density of some observed sites and the hidden variables, in each row."""

    process: Process
    values: Values
    columns: Values
    sites: tuple[str, ...]
    hidden: Hidden

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        sites = self.process.sites
        return {name: sites[name].unconstrained_shape for name in self.hidden.continuous}

    def continuous(self, node: Array) -> dict[str, Array]:
        """From (rows, dimensions) to values by site."""
        return {
            name: jnp.moveaxis(value, 0, self.process.sites[name].row_axis or 0)
            for name, value in split(node, self.shapes).items()
        }

    def by_combination(self, node: Array) -> Array:
        given = (self.process, self.values, self.columns, self.sites)
        return enumerated(*given, self.hidden.discrete, self.continuous(node))

    def quadrature(self, fine: bool) -> Quadrature:
        """Nodes (nodes, rows, dimensions), and their log weighted densities (nodes, rows)."""
        n, size = len(next(iter(self.columns.values()))), sum(map(math.prod, self.shapes.values()))
        if not size:
            log_terms = sum_out(self.by_combination(jnp.zeros((n, 0))))[None]
            return Quadrature(jnp.zeros((1, n, 0)), log_terms)
        if size not in NODES:
            raise InputError(
                f"This needs an integral over {listing(self.hidden.continuous)}, which is {size} "
                f"numbers a row; the limit is {max(NODES)}. Integrate them out in the model."
            )

        def on_grid(frame: tuple[Array, Array], reach: float, count: int) -> tuple[Array, ...]:
            centre, axes = frame
            offsets, widths = _sinh_grid(size, reach, count)
            nodes = centre + jnp.einsum("rij,kj->kri", axes, offsets)
            log_densities = jax.lax.map(lambda node: sum_out(self.by_combination(node)), nodes)
            volume = jnp.log(jnp.diagonal(axes, 0, 1, 2)).sum(-1) + np.log(widths).sum(1)[:, None]
            log_densities = jnp.where(jnp.isnan(log_densities), -jnp.inf, log_densities)
            return nodes, log_densities + volume, widths

        def zoom(_: int, frame: tuple[Array, Array]) -> tuple[Array, Array]:
            nodes, log_terms, widths = on_grid(frame, ZOOM_REACH, ZOOM_NODES[size])
            weights = jax.nn.softmax(log_terms, 0)
            centre = jnp.einsum("kr,kri->ri", weights, nodes)
            covariance = jnp.einsum("kr,kri,krj->rij", weights, nodes - centre, nodes - centre)
            # A peak between two nodes is known only to within their distance.
            cell = jnp.einsum("kr,kj->rj", weights, widths**2) / 16
            covariance += jnp.einsum("rij,rj,rlj->ril", frame[1], cell, frame[1])
            axes = jnp.linalg.cholesky(covariance)
            seen = jnp.isfinite(axes).all((1, 2))[:, None]
            return jnp.where(seen, centre, frame[0]), jnp.where(seen[..., None], axes, frame[1])

        start = jnp.zeros((n, size)), jnp.tile(jnp.eye(size), (n, 1, 1))
        frame = jax.lax.fori_loop(0, ZOOMS, zoom, start)
        nodes, log_terms, _ = on_grid(frame, FINAL_REACH, (FINE_NODES if fine else NODES)[size])
        return Quadrature(nodes, log_terms)

    def log_integral(self, fine: bool) -> Array:
        return sum_out(self.quadrature(fine).log_terms)


@functools.cache
def _sinh_grid(size: int, reach: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each node's offset, and its cell's width, along each axis."""
    line, step = np.linspace(-reach, reach, count, retstep=True)
    crossings = np.stack(np.meshgrid(*[line] * size), -1).reshape(-1, size)
    return np.sinh(crossings), step * np.cosh(crossings)


def _evidence(
    process: Process, values: Values, columns: Values, targets: Collection[str]
) -> _Integrand:
    """The hidden variables behind the targets, with the other columns that bear on them."""
    hidden, informative = hidden_behind(process, targets, columns), list[str]()
    others = [name for name in columns if name not in targets and hidden.names]
    while linked := [
        name
        for name in others
        if name not in informative
        and {*hidden_behind(process, [name], columns).names} & {*hidden.names}
    ]:
        informative += linked
        hidden = hidden_behind(process, [*targets, *informative], columns)
    return _Integrand(process, values, columns, tuple(informative), hidden)


def log_conditional(
    process: Process, values: Values, columns: Values, targets: Collection[str], fine: bool = False
) -> Array:
    """log p(targets | the other columns) in each row. No other column may depend on a target."""
    evidence = _evidence(process, values, columns, targets)
    joint = evidence._replace(sites=(*evidence.sites, *targets)).log_integral(fine)
    return joint - evidence.log_integral(fine) if evidence.sites else joint


def probability(
    process: Process, values: Values, columns: Values, target: str, fine: bool = False
) -> Array:
    """P(target = 1 | the other columns) in each row."""
    positive = {**columns, target: jnp.ones_like(columns[target])}
    return jnp.exp(log_conditional(process, values, positive, [target], fine)).clip(0, 1)


class _forget(Messenger):
    """Leaves one site to be drawn, whatever value it has been given."""

    def __init__(self, model: ModelFunction, name: str) -> None:
        self.name = name
        super().__init__(model)

    def process_message(self, msg: Message) -> None:
        if msg["type"] == "sample" and msg["name"] == self.name:
            msg["value"] = None


def draw(process: Process, values: Values, columns: Values, target: str, key: jax.Array) -> Array:
    """The target drawn afresh in each row, given the other columns."""
    evidence, known, continuous = _evidence(process, values, columns, [target]), dict(values), {}
    if evidence.hidden.names:
        key, node_key, combination_key = jax.random.split(key, 3)
        nodes, log_terms = evidence.quadrature(fine=False)
        node = nodes[jax.random.categorical(node_key, log_terms, 0), jnp.arange(nodes.shape[1])]
        continuous = evidence.continuous(node)
        chosen = jax.random.categorical(combination_key, evidence.by_combination(node), 0)
        for name, levels in combinations(process, evidence.hidden.discrete).items():
            known[name] = jnp.moveaxis(
                jnp.asarray(levels)[chosen], 0, process.sites[name].row_axis or 0
            )
    model = _forget(Assignment(process, known, columns, continuous).model(), target)
    return predict(model, key, [target])[target]
