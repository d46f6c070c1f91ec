"""Newton's method, which finds one mode precisely, with its curvature."""

import contextlib
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from biaslab.inference.density.glm import GLM, Curvature
from biaslab.inference.density.posterior import Posterior
from biaslab.models.vectors import entry_names

STEP_LENGTHS = (1.0, 0.3, 0.1, 0.01)
MOST_STEPS = 60
MANY_PARAMETERS = 50
SMALL_SHIFT = 0.04  # in every row's score
ROWS_TO_START, ROWS_PER_PARAMETER = 8192, 100
NUDGE = 1e-6
SHARPEST, MOST_RETRIES = 1e6, 5  # at that curvature, a nudge is a thousandth of an sd


class Anchor(NamedTuple):
    point: np.ndarray
    curvature: Curvature


class Mode(NamedTuple):
    """A mode, and as columns the principal axes there, each one standard deviation long.

    If it was not `reached`, this is only where the search stopped. `nearby` is the last point
    whose curvature was found.
    """

    point: np.ndarray
    axes: np.ndarray
    height: float
    reached: bool = True
    nearby: Anchor | None = None


def find_mode(
    posterior: Posterior, start: np.ndarray | None = None, units: np.ndarray | float = 1.0
) -> Mode:
    """No step exceeds three `units`."""
    if posterior.glm:
        return glm_mode(posterior.glm, start)
    if start is None:
        given, shapes = posterior.model.process.start or {}, posterior.model.point_shapes.items()
        names = (entry for name, shape in shapes for entry in entry_names(name, shape))
        start = np.array([given.get(name, 0.0) for name in names])
    units = np.broadcast_to(units, len(start))
    return _newton(functools.partial(_by_differences, posterior, units), start, units)


def glm_mode(glm: GLM, start: np.ndarray | None = None) -> Mode:
    """Without a start, most steps are taken on a sample of the rows."""
    size = len(glm.prior.gradient)
    if start is None:
        stride = len(glm.weights) // max(ROWS_TO_START, ROWS_PER_PARAMETER * size)
        start = np.zeros(size)
        if stride > 2:
            sample = glm.take(np.arange(0, len(glm.weights), stride)).reweighted(stride)
            start = glm_mode(sample, start).point

    def changes_little(step: np.ndarray) -> bool:
        return bool(abs(glm.design.scores(step @ glm.to_coefficients)).max() < SMALL_SHIFT)

    return _newton(glm.curvature, start, np.ones(size), changes_little)


def _newton(
    curvature: Callable[[np.ndarray], Curvature],
    point: np.ndarray,
    units: np.ndarray,
    changes_little: Callable[[np.ndarray], bool] = lambda step: False,
) -> Mode:
    """The last step is under a tenth of an sd, or under two and leaves the curvature as it is."""
    here = curvature(point)
    for _ in range(MOST_STEPS):
        step = _ascent(here, units)
        if (squared := step @ here.gradient) < 0.01 or (squared < 4 and changes_little(step)):
            reached = bool(np.isfinite(here.height))
            return Mode(point + step, _axes(here, units), here.height, reached, Anchor(point, here))
        for length in STEP_LENGTHS:
            candidate = point + length * step / max(1, abs(step / units).max() / 3)
            if (there := curvature(candidate)).height > here.height:
                point, here = candidate, there
                break
        else:
            break
    return Mode(point, _axes(here, units), here.height, reached=False)


def _ascent(here: Curvature, units: np.ndarray) -> np.ndarray:
    """Newton's step. For many parameters, a Cholesky factor costs a tenth of the axes."""
    if len(units) > MANY_PARAMETERS:
        with contextlib.suppress(np.linalg.LinAlgError):
            return linalg.cho_solve(linalg.cho_factor(here.precision), here.gradient)
    axes = _axes(here, units)
    return axes @ (axes.T @ here.gradient)


def _axes(here: Curvature, units: np.ndarray) -> np.ndarray:
    # A very sharp coordinate is rescaled first, or its rounding would swamp the others.
    excess = _excess(here.precision, units)
    scales = units if excess.max() < 10 else units / np.maximum(excess, 1)
    curvatures, directions = np.linalg.eigh(here.precision * np.outer(scales, scales))
    # Away from the mode the density may curve upwards, where a plain step would descend.
    return scales[:, None] * directions / np.sqrt(np.maximum(abs(curvatures), 1e-3))


def _excess(precision: np.ndarray, units: np.ndarray) -> np.ndarray:
    """How many times too long each unit is for its coordinate's curvature."""
    return units * np.sqrt(abs(precision.diagonal()) / SHARPEST)


def _by_differences(posterior: Posterior, units: np.ndarray, point: np.ndarray) -> Curvature:
    """From gradients a nudge away. One that turns out not to be small is tried again smaller."""
    for _ in range(MOST_RETRIES + 1):
        nudges = NUDGE * np.eye(len(units) + 1, len(units), -1) * units
        heights, gradients = posterior.value_and_gradient(point + nudges)
        precision = (gradients[0] - gradients[1:]) / (NUDGE * units[:, None])
        if (excess := _excess(precision, units)).max() < 10:
            break
        units = units / np.maximum(excess, 1)
    return Curvature(heights[0], gradients[0], (precision + precision.T) / 2)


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
    there = _by_differences(posterior, units, outside)
    axes = _axes(there, units)
    if there.height > mode.height + 0.1:  # Newton's method had only stalled there
        return find_mode(posterior, outside)
    # A slope that presses against the wall narrows the posterior, as it does an exponential.
    slope = axes.T @ there.gradient
    narrowing = np.linalg.cholesky(np.linalg.inv(np.eye(len(slope)) + np.outer(slope, slope) / 6))
    return mode._replace(axes=axes @ narrowing)
