"""Newton's method, which finds one mode precisely, with its curvature."""

from typing import NamedTuple

import numpy as np

from biaslab.inference.target.posterior import Posterior
from biaslab.models.vectors import entry_names

STEP_LENGTHS = (1.0, 0.3, 0.1, 0.01)
MOST_STEPS = 60


class Mode(NamedTuple):
    """A mode, and as columns the principal axes there, each one standard deviation long."""

    point: np.ndarray
    axes: np.ndarray
    height: float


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
    point, nudge, units = start, 1e-6, np.broadcast_to(units, len(start))
    nudges = nudge * np.eye(len(point) + 1, len(point), -1) * units
    values, gradients = posterior.value_and_gradient(point + nudges)
    for _ in range(MOST_STEPS):
        hessian = (gradients[1:] - gradients[0]) * units / nudge
        curvatures, directions = np.linalg.eigh(-(hessian + hessian.T) / 2)
        # Away from the mode the density may curve upwards, where a plain step would descend.
        axes = units[:, None] * directions / np.sqrt(np.maximum(abs(curvatures), 1e-3))
        whitened = axes.T @ gradients[0]
        step = axes @ whitened
        if whitened @ whitened < 0.01:  # within a tenth of a standard deviation
            return Mode(point + step, axes, values[0])
        for length in STEP_LENGTHS:
            candidate = point + length * step / max(1, abs(step / units).max() / 3)
            found = posterior.value_and_gradient(candidate + nudges)
            if found[0][0] > values[0]:
                point, (values, gradients) = candidate, found
                break
        else:
            break
    return Mode(point, axes, values[0])
