"""Maximising the log density from many starts at once, by BFGS in single precision."""

from typing import NamedTuple

import numpy as np

from biaslab.inference.density.posterior import Posterior

LONGEST_STEP = 1.0  # in `units`, so that a climb stays in the basin where it starts
SHORTEST_LENGTH = 1e-9
MOST_RESTARTS = 6
STRANDED = 500.0  # in log density
ARRIVED = 0.2  # twice the rise that is still expected


class Iterates(NamedTuple):
    """For each start: its table, current point, log density, and estimated covariance."""

    tables: np.ndarray
    points: np.ndarray
    log_densities: np.ndarray
    covariances: np.ndarray

    def of(self, chosen: np.ndarray) -> "Iterates":
        return Iterates(*(part[chosen] for part in self))


def climb(posterior: Posterior, start: Iterates, units: np.ndarray) -> Iterates:
    """Maximise from every start, and restart any that stops far below its table's best.

    Under vague priors the curvature falls by orders of magnitude on the way up, and what BFGS
    remembers of it can stop it on a slope. Restarts go on for as long as they gain anything.
    """
    ends = _ascend(posterior, start, units)
    rising = np.isfinite(ends.log_densities)
    for _ in range(MOST_RESTARTS):
        best = np.full(ends.tables.max() + 1, -np.inf)
        np.maximum.at(best, ends.tables, ends.log_densities)
        (again,) = np.nonzero(rising & (ends.log_densities < best[ends.tables] - STRANDED))
        if not len(again):
            break
        fresh = np.tile(np.diag(units**2), (len(again), 1, 1))
        restarted = _ascend(posterior, ends.of(again)._replace(covariances=fresh), units)
        rising[again] = restarted.log_densities > ends.log_densities[again] + 1
        for part, better in zip(ends, restarted.of(rising[again]), strict=True):
            part[again[rising[again]]] = better
    return ends


def _ascend(posterior: Posterior, start: Iterates, units: np.ndarray) -> Iterates:
    """Each round tries one step from each point, so that no line search holds the others up."""
    tables, points, covariances = start.tables, start.points.copy(), start.covariances.copy()
    log_densities, gradients = posterior.rough_gradient(tables, points)
    lengths, active = np.ones(len(points)), np.flatnonzero(np.isfinite(log_densities))
    for _ in range(100 + 10 * points.shape[1]):
        directions = np.einsum("kij,kj->ki", covariances[active], gradients[active])
        rises = np.einsum("ki,ki->k", directions, gradients[active])
        going = (rises * np.maximum(lengths[active], 1) > ARRIVED) & (
            lengths[active] > SHORTEST_LENGTH
        )
        if not going.any():
            break
        active, directions, rises = active[going], directions[going], rises[going]
        taken = np.minimum(lengths[active], LONGEST_STEP / abs(directions / units).max(1))
        steps = taken[:, None] * directions
        at_step, slopes = posterior.rough_gradient(tables[active], points[active] + steps)

        gains, expected = at_step - log_densities[active], taken * rises
        better = gains > 1e-4 * expected
        # A step that fails is cut to the top of the parabola through what is known.
        cut = (0.5 * expected / np.maximum(expected - gains, expected)).clip(0.03, 0.5)
        # One that ends as steep as it began was too short, as on a slope that curves upwards.
        still_steep = np.einsum("ki,ki->k", slopes, steps) > 0.9 * expected
        lengths[active] = np.where(
            better, np.where(still_steep, np.maximum(4 * taken, 1), 1), taken * cut
        )
        moved = active[better]
        covariances[moved] = _updated(
            covariances[moved], steps[better], gradients[moved] - slopes[better]
        )
        points[moved] += steps[better]
        log_densities[moved], gradients[moved] = at_step[better], slopes[better]
    return Iterates(tables, points, log_densities, covariances)


def _updated(covariances: np.ndarray, steps: np.ndarray, falls: np.ndarray) -> np.ndarray:
    """BFGS's update, from how much the gradient fell along each step. Where it rose, none."""
    curvatures = np.einsum("ki,ki->k", steps, falls)
    inverse = np.divide(1, curvatures, out=np.zeros_like(curvatures), where=curvatures > 1e-10)
    scaled, mapped = inverse[:, None] * steps, np.einsum("kij,kj->ki", covariances, falls)
    half = (np.einsum("ki,ki->k", falls, mapped) + curvatures)[:, None] * scaled / 2 - mapped
    change = scaled[:, :, None] * half[:, None, :]
    return covariances + change + change.mT
