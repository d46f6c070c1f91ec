"""The Laplace sampler: independence Metropolis-Hastings from the curvature at the mode."""

from collections.abc import Callable

import numpy as np

from biaslab.inference.target.posterior import Posterior, agree

from . import metropolis, surrogate
from .base import Chains, Effort, Sampler, TableRun, needs_separable_rows, table_by_table
from .modes import survey
from .modes.newton import away_from_wall
from .requests import Request, run_together, score_alone

DIRECTIONS = 63
CHECKS = 12  # points at which single precision must agree with double
PROBE_DISTANCE, TAIL_DISTANCE = 2.0, 4.0
OPEN, WALL = 0.6, 12.0  # drops at the probes, where a normal log density drops by 2
FAR, STEP = 60.0, 7.0  # a density that drops so little so far out is wider than it seemed
MOST_WALLS = 4
MOST_SKEW = 1.6  # the ratio of a near-normal log density's drop there to a normal one's

# (generator, count) -> points, and their log density up to a constant
Proposal = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]


class Whitened:
    """A posterior in coordinates that make it about standard normal near its largest mode."""

    def __init__(self, found: survey.Landscape, generator: np.random.Generator) -> None:
        self.posterior, (self.mode, *self.other_modes) = found.posterior, found.modes
        self.size = len(self.mode.point)
        checks = 1.3 * generator.standard_normal((CHECKS, self.size))
        self._choose_precision(checks)
        self.drops = self._probe()
        for _ in range(0 if self.other_modes else MOST_WALLS):
            beside_a_wall = (self.drops < OPEN) & (self.drops[::-1] > WALL)
            # With label errors a far-out row may be mislabelled, so its wall is only a step.
            fall = OPEN if beside_a_wall.any() else STEP
            sides, axes = np.nonzero(beside_a_wall if fall == OPEN else self._probe(FAR) < STEP)
            if not len(axes):
                break
            directions = (self.mode.axes[:, axes] * (1 - 2 * sides)).T
            self.mode = away_from_wall(self.posterior, self.mode, directions, fall)
            self._choose_precision(checks)
            self.drops = self._probe()

    def _probe(self, distance: float = PROBE_DISTANCE) -> np.ndarray:
        """The log density's drop at a step up each axis, and in a second row at a step down."""
        steps = np.vstack([np.zeros(self.size), np.eye(self.size), -np.eye(self.size)])
        probes = self.log_density(distance * steps)
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(probes[0] - probes[1:], nan=np.inf).reshape(2, self.size)

    def _choose_precision(self, checks: np.ndarray) -> None:
        exact, _ = self.posterior.value_and_gradient(self._unwhitened(checks))
        self.single = True
        self.single = bool(agree(self.log_density(checks), exact, exact.max() - 30))

    def _unwhitened(self, points: np.ndarray) -> np.ndarray:
        return self.mode.point + points @ self.mode.axes.T

    def constrained(self, points: np.ndarray) -> np.ndarray:
        return self.posterior.constrain(self._unwhitened(points))

    def _request(self, points: np.ndarray) -> Request:
        return Request(self._unwhitened(points), len(self.posterior.rows.weights), self.single)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return score_alone(self.posterior, self._request(points)).log_posterior

    def _quick_log_density(self, points: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        if self.other_modes:  # a polynomial serves one mode
            return self.log_density(points)
        one_mode = np.zeros(len(points), int)
        steps = surrogate.score(self._request(points), one_mode, surrogate.EXACT, generator)
        return run_together(self.posterior, {0: steps})[0].log_posterior

    def run(
        self, proposal: Proposal, generator: np.random.Generator, draws: int, doubt: str
    ) -> TableRun:
        def chains(thin: int) -> Chains:
            points, log_proposal = proposal(generator, metropolis.proposals_needed(draws, thin))
            log_weights = self._quick_log_density(points, generator) - log_proposal
            kept = metropolis.run_one_table(points, log_weights, generator, thin)
            return Chains(self.constrained(kept), thin, doubt=doubt)

        return chains


def split_student_t(target: Whitened) -> Proposal:
    """Geweke's (1989) proposal, in which each half of each axis has its own scale.

    That follows the skew that a rare level causes.
    """
    size, freedom = target.size, 20 + 5 * target.size
    # A wall lies across the axes, so narrowing one that meets it would leave a corner uncovered.
    steepest = PROBE_DISTANCE**2 / 2 if target.drops.max() > WALL else WALL
    up, down = PROBE_DISTANCE / np.sqrt(2 * target.drops.clip(0.1, steepest))

    def draw(generator: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        z = generator.standard_normal((count, size))
        z /= np.sqrt(generator.chisquare(freedom, (count, 1)) / freedom)
        # Choosing each side in proportion to its scale keeps the density continuous at the mode.
        points = abs(z) * np.where(generator.random(z.shape) < up / (up + down), up, -down)
        return points, -(freedom + size) / 2 * np.log1p((z**2).sum(1) / freedom)

    return draw


def near_normal(found: survey.Landscape) -> bool:
    """Whether the density falls away from the mode in every direction, much as a normal's does."""
    posterior, mode = found.posterior, found.modes[0]
    size = len(mode.point)
    oblique = np.random.default_rng(0).standard_normal((DIRECTIONS - 2 * size, size))
    directions = np.vstack(
        [np.eye(size), -np.eye(size), oblique / np.linalg.norm(oblique, axis=1, keepdims=True)]
    )
    points = mode.point + np.vstack([np.zeros(size), TAIL_DISTANCE * directions]) @ mode.axes.T
    top, *tails = score_alone(
        posterior, Request(points, len(posterior.rows.weights), True)
    ).log_posterior
    drops = (top - np.array(tails)) / (TAIL_DISTANCE**2 / 2)
    return bool(drops.min() > 1 / MOST_SKEW and drops.max() < MOST_SKEW)


def needs_a_mode(posterior: Posterior) -> str:
    too_many = f"it takes at most {survey.MOST_PARAMETERS} parameters, unless `start` is declared"
    return needs_separable_rows(posterior) or (
        "" if survey.searchable(posterior.model) else too_many
    )


def one_mode_doubt(found: survey.Landscape, sampler: str) -> str:
    return found.doubt or f"the {sampler} sampler explores one mode of several" * (
        len(found.modes) > 1
    )


def _start(posterior: Posterior, generator: np.random.Generator, effort: Effort) -> TableRun:
    (found,) = survey.landscapes(posterior)
    target = Whitened(found, generator)
    doubt = one_mode_doubt(found, "laplace")
    return target.run(split_student_t(target), generator, effort.draws, doubt)


LAPLACE = Sampler("laplace", needs_a_mode, table_by_table(_start), least_thin=1, most_thin=4)
