"""Newton's method, which finds one mode precisely, with its curvature."""

from typing import NamedTuple

import numpy as np

from biaslab.inference.target.posterior import Posterior
from biaslab.models.vectors import entry_names

STEP_LENGTHS = (1.0, 0.3, 0.1, 0.01)
MOST_STEPS = 60
NUDGE = 1e-6
SHARPEST, MOST_RETRIES = 1e6, 5  # at that curvature, a nudge is a thousandth of an sd


class Mode(NamedTuple):
    """A mode, and as columns the principal axes there, each one standard deviation long.

    If it was not `reached`, this is only where the search stopped.
    """

    point: np.ndarray
    axes: np.ndarray
    height: float
    reached: bool = True


def find_mode(
    posterior: Posterior, start: np.ndarray | None = None, units: np.ndarray | float = 1.0
) -> Mode:
    """The Hessian comes from differences of gradients. No step exceeds three `units`."""
    model = posterior.model
    if start is None:
        given = model.process.start or {}
        shapes = model.point_shapes.items()
        names = (entry for name, shape in shapes for entry in entry_names(name, shape))
        start = np.array([given.get(name, 0.0) for name in names])
    point, units = start, np.broadcast_to(units, len(start))
    nudges = _nudges(units)
    values, gradients = posterior.value_and_gradient(point + nudges)
    for _ in range(MOST_STEPS):
        axes = _axes(posterior, point, gradients, units)
        whitened = axes.T @ gradients[0]
        step = axes @ whitened
        if whitened @ whitened < 0.01:  # within a tenth of a standard deviation
            return Mode(point + step, axes, values[0], bool(np.isfinite(values[0])))
        for length in STEP_LENGTHS:
            candidate = point + length * step / max(1, abs(step / units).max() / 3)
            found = posterior.value_and_gradient(candidate + nudges)
            if found[0][0] > values[0]:
                point, (values, gradients) = candidate, found
                break
        else:
            break
    return Mode(point, axes, values[0], reached=False)


def _nudges(units: np.ndarray) -> np.ndarray:
    """No step, and then a small one along each coordinate."""
    return NUDGE * np.eye(len(units) + 1, len(units), -1) * units


def _axes(
    posterior: Posterior, point: np.ndarray, gradients: np.ndarray, units: np.ndarray
) -> np.ndarray:
    """`gradients` are at the nudges. One that turns out not to be small is tried again smaller."""
    for _ in range(MOST_RETRIES):
        hessian = (gradients[1:] - gradients[0]) * units / NUDGE
        too_long = np.sqrt(abs(hessian.diagonal()) / SHARPEST)
        if too_long.max() < 10:
            break
        units = units / np.maximum(too_long, 1)
        _, gradients = posterior.value_and_gradient(point + _nudges(units))
    curvatures, directions = np.linalg.eigh(-(hessian + hessian.T) / 2)
    # Away from the mode the density may curve upwards, where a plain step would descend.
    return units[:, None] * directions / np.sqrt(np.maximum(abs(curvatures), 1e-3))


def away_from_wall(
    posterior: Posterior, mode: Mode, open_directions: np.ndarray, fall: float
) -> Mode:
    """The mode with the posterior's own width, where one far-out row makes a wall beside it.

    The curvature at such a mode is the wall's. So it is taken further out, along the directions
    (rows) in which the log density drops by less than `fall`.
    """
    reaches, steps = 2.0 ** np.arange(1, 48), []
    for direction in open_directions:
        heights, _ = posterior.value_and_gradient(mode.point + np.outer(reaches, direction))
        steps.append(direction * reaches[heights > mode.height - fall].max(initial=2))
    outside, units = mode.point + np.mean(steps, axis=0) / 2, np.ones(len(mode.point))
    heights, gradients = posterior.value_and_gradient(outside + _nudges(units))
    axes = _axes(posterior, outside, gradients, units)
    if heights[0] > mode.height + 0.1:  # Newton's method had only stalled there
        return find_mode(posterior, outside)
    # A slope that presses against the wall narrows the posterior, as it does an exponential.
    slope = axes.T @ gradients[0]
    narrowing = np.linalg.cholesky(np.linalg.inv(np.eye(len(slope)) + np.outer(slope, slope) / 6))
    return mode._replace(axes=axes @ narrowing)
