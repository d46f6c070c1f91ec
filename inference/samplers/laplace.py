"""The Laplace sampler: independence Metropolis-Hastings from the curvature at the mode."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from biaslab.inference.target.posterior import ONLY_TABLE, Posterior, agree
from biaslab.models.process import Block

from . import metropolis

POINTS_PER_JOB = 64
STEP_LENGTHS = (1.0, 0.3, 0.1, 0.01)
MOST_STEPS = 60
CHECKS = 12  # points at which single precision must agree with double
PROBE_DISTANCE = 2.0

# (generator, count) -> points, and their log density up to a constant
Proposal = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]


class Mode(NamedTuple):
    """A mode, and as columns the principal axes there, each one standard deviation long."""

    point: np.ndarray
    axes: np.ndarray


def find_mode(posterior: Posterior, start: np.ndarray | None = None) -> Mode:
    """Newton's method on the unconstrained scale, with the Hessian from gradient differences."""
    model = posterior.model
    if start is None:
        given = model.process.start or {}
        start = np.array([given.get(name, 0.0) for name in model.free_names])
    point, nudge = start, 1e-6
    nudges = nudge * np.eye(len(point) + 1, len(point), -1)
    values, gradients = posterior.value_and_gradient(point + nudges)
    for _ in range(MOST_STEPS):
        hessian = (gradients[1:] - gradients[0]) / nudge
        curvatures, directions = np.linalg.eigh(-(hessian + hessian.T) / 2)
        # Away from the mode the density may curve upwards, where a plain step would descend.
        axes = directions / np.sqrt(np.maximum(abs(curvatures), 1e-3))
        whitened = axes.T @ gradients[0]
        if whitened @ whitened < 0.01:  # within a tenth of a standard deviation
            return Mode(point + axes @ whitened, axes)
        step = axes @ whitened
        for length in STEP_LENGTHS:
            candidate = point + length * step / max(1, abs(step).max() / 3)
            found = posterior.value_and_gradient(candidate + nudges)
            if found[0][0] > values[0]:
                point, (values, gradients) = candidate, found
                break
        else:
            break
    return Mode(point, axes)


class Whitened:
    """A posterior in coordinates that make it about standard normal near its mode."""

    def __init__(self, posterior: Posterior, mode: Mode, generator: np.random.Generator) -> None:
        self.posterior, self.mode, self.size = posterior, mode, len(mode.point)
        checks = 1.3 * generator.standard_normal((CHECKS, self.size))
        exact, _ = posterior.value_and_gradient(self._unwhitened(checks))
        self.single = True
        self.single = bool(agree(self.log_density(checks), exact, exact.max() - 30))

    def _unwhitened(self, points: np.ndarray) -> np.ndarray:
        return self.mode.point + points @ self.mode.axes.T

    def log_density(self, points: np.ndarray) -> np.ndarray:
        whole, tiles = Block(self.posterior.model.free), self.posterior.tiles()
        density = self.posterior.log_density(whole, tiles, POINTS_PER_JOB, self.single)
        return density(ONLY_TABLE, self._unwhitened(points)[None])[0]

    def sample(
        self,
        proposal: Proposal,
        generator: np.random.Generator,
        chains: int,
        draws: int,
        thin: int = 1,
    ) -> np.ndarray:
        """Draws (chains, draws, free parameters), by independence Metropolis-Hastings."""
        count = metropolis.proposals_needed(chains, draws, thin)
        points, log_proposal = proposal(generator, count)
        log_weights, uniforms = self.log_density(points) - log_proposal, generator.random(count)
        (kept,) = metropolis.run_chains(points[None], log_weights, uniforms, chains, thin)
        return self.posterior.constrain(self._unwhitened(kept))


def split_student_t(target: Whitened) -> Proposal:
    """Geweke's (1989) proposal, in which each half of each axis has its own scale.

    That follows the skew that a rare level causes.
    """
    size, freedom = target.size, 20 + 5 * target.size
    steps = np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
    probes = target.log_density(PROBE_DISTANCE * steps)
    with np.errstate(invalid="ignore"):
        drops = np.nan_to_num(probes[0] - probes[1:], nan=np.inf).clip(0.1, 50)
    up, down = (PROBE_DISTANCE / np.sqrt(2 * drops)).reshape(2, size)

    def draw(generator: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        z = generator.standard_normal((count, size))
        z /= np.sqrt(generator.chisquare(freedom, (count, 1)) / freedom)
        # Choosing each side in proportion to its scale keeps the density continuous at the mode.
        points = abs(z) * np.where(generator.random(z.shape) < up / (up + down), up, -down)
        return points, -(freedom + size) / 2 * np.log1p((z**2).sum(1) / freedom)

    return draw
