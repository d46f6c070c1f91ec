"""A grid that zooms in on every mode of a density in one or two dimensions, and draws from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from biaslab.inference.density.posterior import LogDensity

FIRST_REACH = 5.0
LONGEST_REACH = 30.0
NEGLIGIBLE = 15.0  # a log density this far below the top holds no mass worth drawing
MOST_ROUNDS = 30
FLOOR = 0.01  # the share of proposals that is spread evenly over all cells, as a defence
STEEPEST = 0.9  # under 1, so that no edge of a cell has density 0
LOWEST = -1e250  # stands for log 0, and survives subtraction


class Grid(NamedTuple):
    """For each table: nodes (tables, axes, size) and the log density at all their crossings."""

    nodes: np.ndarray
    log_density: np.ndarray

    def of(self, tables: np.ndarray) -> "Grid":
        return Grid(self.nodes[tables], self.log_density[tables])


def evaluate(log_density: LogDensity, tables: np.ndarray, nodes: np.ndarray) -> Grid:
    _, axes, size = nodes.shape
    crossings = np.indices((size,) * axes).reshape(axes, -1)
    points = np.stack([nodes[:, axis, crossings[axis]] for axis in range(axes)], axis=-1)
    values = np.maximum(log_density(tables, points), LOWEST)
    return Grid(nodes, values.reshape(len(tables), *(size,) * axes))


def whole_line(tables: int) -> np.ndarray:
    return np.full((tables, 2), [-FIRST_REACH, FIRST_REACH])


def scan(log_density: LogDensity, tables: np.ndarray, span: np.ndarray, size: int) -> Grid:
    """Evenly spaced nodes on one axis, between each table's two limits."""
    nodes = span[:, :1] + (span[:, 1:] - span[:, :1]) * (np.arange(size) / (size - 1))
    return Grid(nodes[:, None], np.maximum(log_density(tables, nodes[..., None]), LOWEST))


def live_span(line: Grid, drop: float = NEGLIGIBLE) -> np.ndarray:
    """The nodes just outside all those within `drop` of the highest log density."""
    live = line.log_density > line.log_density.max(1, keepdims=True) - drop
    last = live.shape[1] - 1
    ends = [np.maximum(live.argmax(1) - 1, 0), np.minimum(last + 1 - live[:, ::-1].argmax(1), last)]
    return line.nodes[np.arange(len(live)), 0, np.array(ends)].T


def zoom(
    log_density: LogDensity, tables: np.ndarray, first: np.ndarray, pinned: np.ndarray
) -> Grid:
    """Move each table's first nodes to where its mass is, until no few cells hold most of it.

    The nodes `pinned`, of shape (axes, count), are always there as well.
    """

    def with_pinned(moving: np.ndarray) -> np.ndarray:
        return np.sort(np.dstack([moving, np.broadcast_to(pinned, (len(moving), *pinned.shape))]))

    nodes = with_pinned(first[tables])
    _, axes, size = nodes.shape
    values = np.empty((len(tables), *(size,) * axes))
    active = np.arange(len(tables))
    for rounds_left in reversed(range(MOST_ROUNDS)):
        values[active] = evaluate(log_density, tables[active], nodes[active]).log_density
        better, settled = _refine(Grid(nodes, values).of(active), first.shape[-1])
        active = active[~settled]
        if not (len(active) and rounds_left):
            break
        nodes[active] = with_pinned(better[~settled])
    return Grid(nodes, values)


def _optimistic(values: np.ndarray) -> np.ndarray:
    """Raise each local peak by what a higher point between it and its neighbours could add.

    Without this, a sharp mode that falls between nodes loses to a poorer but flatter one.
    """
    hope = values.copy()
    for axis in range(1, values.ndim):
        steps = np.diff(values.swapaxes(1, axis), axis=1)
        rise, fall = steps[:, :-1], -steps[:, 1:]
        gain = np.maximum(rise, fall) * (np.minimum(rise, fall) > 0)
        hope.swapaxes(1, axis)[:, 1:-1] += 0.25 * gain
    return hope


def _refine(grid: Grid, moving: int) -> tuple[np.ndarray, np.ndarray]:
    """Better nodes for each table, and whether its present ones are good enough already."""
    count, axes, size = grid.nodes.shape
    top = grid.log_density.reshape(count, -1).max(1).reshape(count, *(1,) * axes)
    hope = _optimistic(grid.log_density - top)
    profile = hope[:, None] if axes == 1 else np.stack([hope.max(2), hope.max(1)], axis=1)

    nodes, widths = grid.nodes.copy(), np.diff(grid.nodes)
    height = np.maximum(profile[..., 1:], profile[..., :-1])
    live = height > -NEGLIGIBLE
    mass = widths * np.exp(np.minimum(height, 50))
    spread_out = mass.max(-1) < (6.0 if axes == 1 else 5.0) / size * mass.sum(-1)
    cut_off = (profile[..., [0, -1]] > -NEGLIGIBLE) & (abs(nodes[..., [0, -1]]) < LONGEST_REACH)
    settled = (spread_out & ~cut_off.any(-1)).all(-1)
    if settled.all():
        return nodes, settled

    # Every live interval gets some nodes, and those near a peak get more.
    near_peak = live * widths * np.exp(0.25 * np.minimum(height, 0))
    share = (
        0.4 * live / live.sum(-1, keepdims=True) + 0.6 * near_peak / near_peak.sum(-1)[..., None]
    )
    # A dead stretch between two modes keeps two nodes, which fence it off from both.
    between = ~live & np.maximum.accumulate(live, -1)
    between &= np.maximum.accumulate(live[..., ::-1], -1)[..., ::-1]
    share += between * (2 / size) / np.maximum(between.sum(-1, keepdims=True), 1)

    reach = np.maximum(nodes[..., -1] - nodes[..., 0], 1e-9) / 2
    nodes[..., 0] -= reach * cut_off[..., 0]
    nodes[..., -1] += reach * cut_off[..., 1]
    return _quantiles(nodes.clip(-LONGEST_REACH, LONGEST_REACH), share, moving), settled


def _quantiles(nodes: np.ndarray, share: np.ndarray, count: int) -> np.ndarray:
    """New nodes, with equal shares between them."""
    upper = np.cumsum(share, -1)
    wanted = upper[..., -1:] * np.linspace(1e-9, 1 - 1e-9, count)
    interval = (upper[..., None, :] < wanted[..., None]).sum(-1)
    right, width, above, held = (
        np.take_along_axis(part, interval, -1)
        for part in (nodes[..., 1:], np.diff(nodes), upper, share)
    )
    return right - width * (above - wanted) / held


def subdivide(nodes: np.ndarray, parts: int) -> np.ndarray:
    inner = nodes[..., :-1, None] + np.diff(nodes)[..., None] * np.arange(parts) / parts
    return np.concatenate([inner.reshape(*nodes.shape[:-1], -1), nodes[..., -1:]], axis=-1)


def propose(
    grid: Grid, generators: Sequence[np.random.Generator], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Points (tables, count, axes) from the grid's cells, and their log density.

    A line's cells are fine enough to be flat. A plane's are coarse, so they follow its slope.
    """
    tables, axes, size = grid.nodes.shape
    flat = grid.log_density.reshape(tables, -1)
    density = np.exp(flat - flat.max(1, keepdims=True)).reshape(grid.log_density.shape)
    widths = np.diff(grid.nodes)
    volume, rises = widths[:, 0], []
    if axes == 2:
        volume = volume[..., None] * widths[:, 1, None]
        edges = density[:, 1:] + density[:, :-1]
        density = density[..., 1:] + density[..., :-1]
        rises = [np.diff(density, axis=1), np.diff(edges, axis=2)]
    density = density[:, 1:] + density[:, :-1]
    volume = np.maximum(volume.reshape(tables, -1), 1e-300)
    mass = density.reshape(tables, -1) * volume
    mass = (1 - FLOOR) * mass / mass.sum(1, keepdims=True) + FLOOR / mass.shape[1]

    uniforms = np.array([generator.random((axes + 1, count)) for generator in generators])
    cells = np.array(
        [
            np.searchsorted(upper[:-1], uniform[-1])
            for upper, uniform in zip(np.cumsum(mass, 1), uniforms, strict=True)
        ]
    )
    table = np.arange(tables)[:, None]
    points, chosen = np.empty((tables, count, axes)), cells + table * mass.shape[1]
    height = (mass / volume).take(chosen)
    for axis, rise in enumerate(rises):
        # Invert the distribution function of the density 1 + slope * (2u - 1) on the unit interval.
        slope = (STEEPEST * rise / (density + 1e-300)).take(chosen)
        there = np.sqrt((1 - slope) ** 2 + 4 * slope * uniforms[:, axis])
        uniforms[:, axis] *= 2 / (1 - slope + there)
        height *= there
    for axis, cell in enumerate([cells] if axes == 1 else np.divmod(cells, size - 1)):
        where = cell + table * (size - 1)
        left, width = grid.nodes[:, axis, :-1].take(where), widths[:, axis].take(where)
        points[..., axis] = left + width * uniforms[:, axis]
    return points, np.log(height)
