"""The grid sampler: independence Metropolis-Hastings on each block, proposed from a zoomed grid."""

from collections.abc import Iterator, Sequence

import numpy as np

from biaslab.models.process import Block

from . import compression, grid, metropolis
from .density import Model
from .interpolation import interpolated
from .posterior import LogDensity, Posterior, agree

LINE_NODES, PLANE_NODES = 17, 33
PLANE_POINTS_PER_JOB = 121  # nine jobs fill a plane exactly
LARGE_TABLE = 30_000  # rows, from which zooming in single precision repays its compilation
# Panels of Chebyshev nodes, and whether single precision is used, from cheapest to dearest.
STAND_INS = ((1, True), (2, False), (8, False), (32, False), (256, False))

Generators = Sequence[np.random.Generator]
Proposal = tuple[np.ndarray, grid.Grid, LogDensity]  # some tables, their grids, their target


def free_blocks(model: Model) -> list[Block]:
    """The blocks of the free parameters, or none if the grid sampler does not apply."""
    process = model.process
    blocks = [
        block._replace(parameters=tuple(name for name in model.free if name in block.parameters))
        for block in process.blocks or [Block(model.free)]
    ]
    small = all(len(block.parameters) <= 2 for block in blocks)
    scalar = not any(process.sites[name].shape for name in model.free)
    covered = sorted(name for block in blocks for name in block.parameters) == sorted(model.free)
    if not (process.separable and small and scalar and covered):
        return []
    return [block for block in blocks if block.parameters]


def _stretched(log_density: LogDensity) -> LogDensity:
    """The density of t where the parameter is sinh(t): fine near 0, yet reaching any scale."""

    def in_t(tables: np.ndarray, t: np.ndarray) -> np.ndarray:
        return log_density(tables, np.sinh(t)) + np.log(np.cosh(t)).sum(-1)

    return in_t


def _on_rows(posterior: Posterior, block: Block, single: bool = False) -> LogDensity:
    tiles = posterior.tiles(block.group)
    return _stretched(posterior.log_density(block, tiles, LINE_NODES, single))


def _line(posterior: Posterior, block: Block, finer: int) -> Iterator[Proposal]:
    """Find the posterior's span, and interpolate the exact density across it."""
    pending, exact = np.arange(posterior.rows.tables), _on_rows(posterior, block)
    large = finer == 1 and posterior.rows.bounds[1] > LARGE_TABLE
    for single in (True, False) if large else (False,):
        nodes = grid.zoom(_on_rows(posterior, block, single), pending, 1, LINE_NODES).nodes
        target = interpolated(exact, pending, nodes[:, 0, 0], nodes[:, 0, -1])
        found = grid.evaluate(target, pending, grid.subdivide(nodes, 8 * finer))
        ends = found.log_density[:, [0, -1]].max(1) - found.log_density.max(1)
        good = (ends < 1 - grid.NEGLIGIBLE) | (not single)
        if good.any():
            yield pending[good], found.of(good), target
        if not len(pending := pending[~good]):
            return


def _plane(
    posterior: Posterior, block: Block, finer: int, generators: Generators
) -> Iterator[Proposal]:
    """Use the cheapest stand-in that agrees with the full likelihood, and the rows if none does."""
    pending, exact = np.arange(posterior.rows.tables), _on_rows(posterior, block)
    size = (PLANE_NODES - 1) * finer + 1
    rows = posterior.group_rows(block.group)
    for panels, single in STAND_INS if block.smooth_in else ():
        nodes = posterior.with_rows(compression.compress(rows, str(block.smooth_in), panels))
        tiles = nodes.tiles(size=2 * compression.NODES)
        target = _stretched(nodes.log_density(block, tiles, PLANE_POINTS_PER_JOB, single))
        found = grid.zoom(target, pending, 2, size)
        # Flattening the density spreads the checks into the posterior's tails.
        wider = found._replace(log_density=found.log_density / 2)
        checks, _ = grid.propose(
            wider, [generators[table] for table in pending.tolist()], LINE_NODES
        )
        floor = found.log_density.max((1, 2))[:, None] - grid.NEGLIGIBLE
        good = agree(target(pending, checks), exact(pending, checks), floor)
        if good.any():
            yield pending[good], found.of(good), target
        if not len(pending := pending[~good]):
            return
    yield pending, grid.zoom(exact, pending, 2, size), exact


def sample(
    posterior: Posterior, generators: Generators, chains: int, draws: int, thin: int = 1
) -> np.ndarray:
    """Draws of shape (tables, chains, draws, free parameters). A longer run gets a finer grid."""
    model, finer = posterior.model, min(thin, 4)
    count = metropolis.proposals_needed(chains, draws, thin)
    points = np.empty((posterior.rows.tables, chains, draws, len(model.free)))
    for block in free_blocks(model):
        proposals = (
            _line(posterior, block, finer)
            if len(block.parameters) == 1
            else _plane(posterior, block, finer, generators)
        )
        for tables, found, target in proposals:
            own = [generators[table] for table in tables]
            t, log_proposal = grid.propose(found, own, count)
            uniforms = np.array([generator.random(count) for generator in own])
            log_target = target(tables, t)
            kept = metropolis.run_chains(t, log_target - log_proposal, uniforms, chains, thin)
            kept[np.isneginf(log_target).all(1)] = np.nan  # the model rules this table out
            for axis, name in enumerate(block.parameters):
                points[tables, ..., model.free.index(name)] = np.sinh(kept[..., axis])
    return posterior.constrain(points)
