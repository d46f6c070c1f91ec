"""The grid sampler: independence Metropolis-Hastings on each block, proposed from a zoomed grid."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from biaslab.inference.density.posterior import LogDensity, Posterior, agree
from biaslab.inference.density.rows import Tiles
from biaslab.inference.samplers import metropolis
from biaslab.inference.samplers.base import CHAINS, Chains, Effort, Generators, Run, Sampler
from biaslab.models.block import Block

from . import compression, mesh
from .blocks import POINTS_PER_JOB, free_blocks, obstacle
from .interpolation import interpolated
from .landmarks import first_nodes, spike_nodes

LINE_NODES, FINE_NODES, PLANE_NODES = 18, 385, 33
# With the two fresh points, the nodes of degree 6 or 15 fill whole jobs.
DEGREES, DEGREES_FOR_MANY_ROWS = (15, 30, 60, 120), (6, 12, 24)
CHECKS = POINTS_PER_JOB
PLANE_POINTS_PER_JOB = 121  # nine jobs fill a plane exactly
ROWS_A_SAMPLE = 10_000  # a first guess reads one tile, and one more for each of these
# Panels of Chebyshev nodes, and whether single precision is used, from cheapest to dearest.
SURROGATES = ((1, True), (2, False), (8, False), (32, False), (256, False))


class Proposal(NamedTuple):
    """The grids that propose for some tables, and the density that corrects their proposals."""

    tables: np.ndarray
    grid: mesh.Grid
    target: LogDensity


def _stretched(log_density: LogDensity) -> LogDensity:
    """The density of t where the parameter is sinh(t): fine near 0, yet reaching any scale."""

    def in_t(tables: np.ndarray, t: np.ndarray) -> np.ndarray:
        return log_density(tables, np.sinh(t)) + np.log(np.cosh(t)).sum(-1)

    return in_t


def _on_rows(posterior: Posterior, block: Block, tiles: Tiles) -> LogDensity:
    return _stretched(posterior.log_density(block, tiles, POINTS_PER_JOB))


def _sum(first: LogDensity, second: LogDensity, sign: int = 1) -> LogDensity:
    def both(tables: np.ndarray, t: np.ndarray) -> np.ndarray:
        other = second(tables, t)
        return first(tables, t) + sign * np.where(np.isfinite(other), other, -sign * np.inf)

    return both


def _line(posterior: Posterior, block: Block, finer: int) -> Iterator[Proposal]:
    """Find the posterior's span, and interpolate the exact density across it."""
    pending, tiles = np.arange(posterior.rows.tables), posterior.tiles(block.group)
    exact = _on_rows(posterior, block, tiles)
    if block.unimodal and finer == 1:
        proposal = _shortcut(posterior, block, tiles)
        if len(proposal.tables):
            yield proposal
        pending = np.delete(pending, proposal.tables)
    if len(pending):
        first = first_nodes(posterior, block, LINE_NODES)
        nodes = mesh.zoom(exact, pending, first, spike_nodes(posterior, block)).nodes
        # A spike in the prior could slip between the interpolant's points, so leave the prior out.
        prior = _on_rows(posterior, block, tiles.first(0))
        smooth, _ = interpolated(_sum(exact, prior, -1), pending, nodes[:, 0, [0, -1]], DEGREES)
        target = _sum(smooth, prior)
        yield Proposal(
            pending, mesh.evaluate(target, pending, mesh.subdivide(nodes, 8 * finer)), target
        )


def _shortcut(posterior: Posterior, block: Block, tiles: Tiles) -> Proposal:
    """Guess the span from each table's first rows, and propose where it holds all the mass.

    With one mode, it does if the density on all rows is negligible at both ends.
    """
    tables, sampled = np.arange(posterior.rows.tables), posterior.rows.bounds[1] // ROWS_A_SAMPLE
    head = _on_rows(posterior, block, tiles.first(sampled + 1))
    span = mesh.live_span(mesh.scan(head, tables, mesh.whole_line(len(tables)), LINE_NODES))
    if sampled:
        rough, _ = interpolated(head, tables, span, DEGREES[:2])
        span = mesh.live_span(mesh.scan(rough, tables, span, 4 * LINE_NODES), 8.0)
    exact = _on_rows(posterior, block, tiles)
    target, good = interpolated(
        exact, tables, span, DEGREES_FOR_MANY_ROWS if sampled else DEGREES[:3]
    )
    grid = mesh.Grid(np.empty((len(tables), 1, FINE_NODES)), np.empty((len(tables), FINE_NODES)))
    # A coarse scan can miss a narrow peak's height, but not its place.
    active = tables[good]
    while len(active):
        scanned = mesh.scan(target, active, span[active], FINE_NODES)
        grid.nodes[active], grid.log_density[active] = scanned
        narrower = mesh.live_span(scanned)
        again = np.diff(narrower)[:, 0] < np.diff(span[active])[:, 0] / 4
        span[active], active = narrower, active[again]
    values = grid.log_density[good]
    good[good] = values[:, [0, -1]].max(1) < values.max(1) + 1 - mesh.NEGLIGIBLE
    return Proposal(tables[good], grid.of(good), target)


def _plane(
    posterior: Posterior, block: Block, finer: int, generators: Generators
) -> Iterator[Proposal]:
    """Use the cheapest surrogate that agrees with the full likelihood, or else the rows."""
    pending = np.arange(posterior.rows.tables)
    exact = _on_rows(posterior, block, posterior.tiles(block.group))
    first = first_nodes(posterior, block, (PLANE_NODES - 1) * finer + 1)
    rows, pinned = posterior.group_rows(block.group), spike_nodes(posterior, block)
    for panels, single in SURROGATES if block.smooth_in else ():
        nodes = posterior.with_rows(compression.compress(rows, str(block.smooth_in), panels))
        tiles = nodes.tiles(size=2 * compression.NODES)
        target = _stretched(nodes.log_density(block, tiles, PLANE_POINTS_PER_JOB, single))
        grid = mesh.zoom(target, pending, first, pinned)
        # Flattening the density spreads the checks into the posterior's tails.
        wider = grid._replace(log_density=grid.log_density / 2)
        checks, _ = mesh.propose(wider, [generators[table] for table in pending.tolist()], CHECKS)
        floor = grid.log_density.max((1, 2))[:, None] - mesh.NEGLIGIBLE
        good = agree(target(pending, checks), exact(pending, checks), floor)
        if good.any():
            yield Proposal(pending[good], grid.of(good), target)
        if not len(pending := pending[~good]):
            return
    yield Proposal(pending, mesh.zoom(exact, pending, first, pinned), exact)


def sample(posterior: Posterior, generators: Generators, draws: int, thin: int = 1) -> np.ndarray:
    """Draws of shape (tables, chains, draws, free parameters). A longer run gets a finer grid."""
    model, finer = posterior.model, min(thin, 4)
    count = metropolis.proposals_needed(draws, thin)
    points = np.empty((posterior.rows.tables, CHAINS, draws, len(model.free)))
    for block in free_blocks(model):
        proposals = (
            _line(posterior, block, finer)
            if len(block.parameters) == 1
            else _plane(posterior, block, finer, generators)
        )
        for tables, grid, target in proposals:
            their_generators = [generators[table] for table in tables]
            t, log_proposal = mesh.propose(grid, their_generators, count)
            uniforms = np.array([generator.random(count) for generator in their_generators])
            log_target = target(tables, t)
            kept = metropolis.run_chains(t, log_target - log_proposal, uniforms, thin)
            kept[np.isneginf(log_target).all(1)] = np.nan  # the model rules this table out
            for axis, name in enumerate(block.parameters):
                points[tables, ..., model.free.index(name)] = np.sinh(kept[..., axis])
    return posterior.constrain(points)


def _start(posterior: Posterior, generators: Generators, effort: Effort) -> Run:
    def run(tables: np.ndarray, thin: int) -> list[Chains]:
        their_generators = [generators[table] for table in tables]
        by_table = sample(posterior.of_tables(tables), their_generators, effort.draws, thin)
        return [Chains(draws, thin) for draws in by_table]

    return run


GRID = Sampler("grid", obstacle, _start, least_thin=1, most_thin=32)
