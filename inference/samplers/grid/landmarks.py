"""Where the grid first looks: everywhere, and closely wherever a narrow mode could hide."""

import numpy as np

from biaslab.inference.density.posterior import Posterior
from biaslab.inference.density.prior import prior_draws
from biaslab.models.block import Block

from .mesh import FIRST_REACH

PRIOR_NODES = {1: 126, 2: 22}  # on each axis, by the number of axes
SHIFTS = np.linspace(-3, 3, 7)
NEAR_ZERO = 2.5  # within this, evenly spread nodes are close enough together
SPIKE_DRAWS, SPIKE_WIDTH = 16, 0.01  # a run of prior draws, and its width against a broad one's
MOST_SPIKES = 4
FLANKS = np.sinh(np.linspace(-8, 8, 29))  # in widths of that run


def first_nodes(posterior: Posterior, block: Block, size: int) -> np.ndarray:
    """Nodes (tables, axes, size) on the stretched scale."""
    axes = len(block.parameters)
    if not posterior.model.process.vetted:
        return np.tile(_dense_nodes(posterior, block, size), (posterior.rows.tables, 1, 1))
    nodes = np.tile(np.linspace(-FIRST_REACH, FIRST_REACH, size), (posterior.rows.tables, axes, 1))
    if block.added in block.parameters:
        # The likelihood is flat in such a parameter, except where it about cancels the column.
        rows, axis = posterior.group_rows(block.group), block.parameters.index(block.added)
        sums = np.append(0, rows.columns[str(block.smooth_in)].cumsum(dtype=float))[rows.bounds]
        centres = np.diff(sums) / np.maximum(np.diff(rows.bounds), 1)
        for table in np.flatnonzero(abs(centres) > NEAR_ZERO):
            marks = _stretched(posterior, block.added, SHIFTS - centres[table])
            even = np.linspace(-FIRST_REACH, FIRST_REACH, size - len(marks))
            nodes[table, axis] = np.sort(np.append(even, marks))
    return nodes


def _dense_nodes(posterior: Posterior, block: Block, size: int) -> np.ndarray:
    """Nothing is known of where a user's modes lie, so the prior's quantiles are added."""
    draws = posterior.model.split(prior_draws(posterior.model, posterior.fixed))
    levels = np.linspace(0.001, 0.999, PRIOR_NODES[len(block.parameters)])
    even = np.linspace(-FIRST_REACH, FIRST_REACH, size)
    quantiles = (
        _stretched(posterior, name, np.quantile(draws[name], levels)) for name in block.parameters
    )
    return np.sort([np.append(even, nodes) for nodes in quantiles])


def spike_nodes(posterior: Posterior, block: Block) -> np.ndarray:
    """Nodes (axes, count) across the priors' spikes. Most priors have none."""
    model = posterior.model
    if model.process.vetted and not dict(model.priors).keys() & block.parameters:
        return np.empty((len(block.parameters), 0))
    draws = model.split(prior_draws(model, posterior.fixed))
    by_parameter = [
        _across_spikes(_stretched(posterior, name, draws[name])) for name in block.parameters
    ]
    count = max(map(len, by_parameter))
    return np.array(
        [[*nodes, *np.linspace(-1.01, 1, count - len(nodes))] for nodes in by_parameter]
    )


def _across_spikes(draws: np.ndarray) -> list[float]:
    ordered, nodes = np.unique(draws), list[float]()
    starts, widths = ordered[:-SPIKE_DRAWS], ordered[SPIKE_DRAWS:] - ordered[:-SPIKE_DRAWS]
    narrow = widths < SPIKE_WIDTH * np.quantile(widths, 0.9) if len(widths) else widths > 0
    for _ in range(MOST_SPIKES):
        if narrow.any():
            narrowest = np.where(narrow, widths, np.inf).argmin()
            nodes += list(starts[narrowest] + widths[narrowest] * FLANKS)
            narrow &= abs(starts - starts[narrowest]) > widths[narrowest] * FLANKS[-1] / 4
    return nodes


def _stretched(posterior: Posterior, name: str, values: np.ndarray) -> np.ndarray:
    """A parameter's values on the grid's scale, by tabulating the map the other way."""
    model, t = posterior.model, np.linspace(-10, 10, 4000)
    points = np.zeros((len(t), len(model.free)))
    points[:, model.free.index(name)] = np.sinh(t)
    table = model.split(posterior.constrain(points))[name]
    order = np.argsort(table, kind="stable")
    return np.interp(values, table[order], t[order])
