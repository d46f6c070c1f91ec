"""The Laplace sampler: independence Metropolis-Hastings from the curvature at the mode."""

import functools
from typing import NamedTuple

import numpy as np

from biaslab.models.process import Block

from . import metropolis
from .posterior import ONLY_TABLE, Posterior, agree

POINTS_PER_JOB = 64
STEP_LENGTHS = np.array([1.0, 0.5, 0.1, 0.01])
MOST_STEPS = 60
CHECKS = 12  # points at which single precision must agree with double
PROBE_DISTANCE = 2.0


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
    for _ in range(MOST_STEPS):
        values, gradients = posterior.value_and_gradient(point + nudges)
        hessian = (gradients[1:] - gradients[0]) / nudge
        curvatures, directions = np.linalg.eigh(-(hessian + hessian.T) / 2)
        # Away from the mode the density may curve upwards, where a plain step would descend.
        axes = directions / np.sqrt(np.maximum(abs(curvatures), 1e-3))
        whitened = axes.T @ gradients[0]
        if whitened @ whitened < 0.01:  # within a tenth of a standard deviation
            return Mode(point + axes @ whitened, axes)
        step = axes @ whitened
        candidates = point + STEP_LENGTHS[:, None] * step / max(1, abs(step).max() / 3)
        heights, _ = posterior.value_and_gradient(candidates)
        if heights.max() <= values[0]:
            break
        point = candidates[heights.argmax()]
    return Mode(point, axes)


def sample(
    posterior: Posterior,
    mode: Mode,
    generator: np.random.Generator,
    chains: int,
    draws: int,
    thin: int = 1,
) -> np.ndarray:
    """Draws (chains, draws, free parameters) under a split Student-t proposal (Geweke, 1989).

    Each half of each axis has its own scale, which follows the skew that a rare level causes.
    """
    size, whole = len(mode.point), Block(posterior.model.free)

    def at(whitened: np.ndarray) -> np.ndarray:
        return mode.point + whitened @ mode.axes.T

    def target(whitened: np.ndarray, single: bool) -> np.ndarray:
        density = posterior.log_density(whole, posterior.tiles(), POINTS_PER_JOB, single)
        return density(ONLY_TABLE, at(whitened)[None])[0]

    checks = 1.3 * generator.standard_normal((CHECKS, size))
    exact, _ = posterior.value_and_gradient(at(checks))
    single = bool(agree(target(checks, True), exact, exact.max() - 30))
    log_density = functools.partial(target, single=single)

    probes = log_density(PROBE_DISTANCE * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)]))
    with np.errstate(invalid="ignore"):
        drops = np.nan_to_num(probes[0] - probes[1:], nan=np.inf).clip(0.1, 50)
    up, down = (PROBE_DISTANCE / np.sqrt(2 * drops)).reshape(2, size)

    count, freedom = metropolis.proposals_needed(chains, draws, thin), 20 + 5 * size
    z = generator.standard_normal((count, size))
    z /= np.sqrt(generator.chisquare(freedom, (count, 1)) / freedom)
    # Choosing each side in proportion to its scale keeps the density continuous at the mode.
    whitened = abs(z) * np.where(generator.random(z.shape) < up / (up + down), up, -down)
    log_proposal = -(freedom + size) / 2 * np.log1p((z**2).sum(1) / freedom)
    log_weights = log_density(whitened) - log_proposal
    (kept,) = metropolis.run_chains(
        whitened[None], log_weights, generator.random(count), chains, thin
    )
    return posterior.constrain(at(kept))
