"""The Laplace sampler: independence Metropolis-Hastings from the curvature at the mode."""

from collections.abc import Callable

import numpy as np

from biaslab.inference.density.posterior import Posterior, agree

from . import metropolis, surrogate
from .base import Chains, Effort, Sampler, TableRun, needs_separable_rows, table_by_table
from .expansion import Expansion
from .modes import multistart
from .modes.newton import away_from_wall
from .requests import ScoreRequest, on_all_rows, run_together

DIRECTIONS = 63
CHECKS = 12  # points at which single precision must agree with double
PROBE_DISTANCE, TAIL_DISTANCE = 2.0, 4.0
OPEN, WALL = 0.6, 12.0  # drops at the probes, where a normal log density drops by 2
FAR, STEP = 60.0, 7.0  # a density that drops so little so far out is wider than it seemed
MOST_WALLS = 4
MANY_AXES = 19
MEAN_DISTANCE = (2 / np.pi) ** 0.5  # of a standard normal from 0
MOST_SKEW = 1.6  # the ratio of a near-normal log density's drop there to a normal one's

# (generator, count) -> points, and their log density up to a constant
Proposal = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]


class Whitened:
    """A posterior in coordinates that make it about standard normal near its largest mode."""

    def __init__(self, search: multistart.ModeSearch, generator: np.random.Generator) -> None:
        self.posterior, (self.mode, *self.other_modes) = search.posterior, search.modes
        self.size = len(self.mode.point)
        self._checks = 1.3 * generator.standard_normal((CHECKS, self.size))
        self._single: bool | None = None
        self.expansion = None if self.other_modes else Expansion.of(self.posterior, self.mode)
        self.drops, self.has_walls = self._probe(PROBE_DISTANCE, self._rough_log_density), False
        for _ in range(0 if self.other_modes else MOST_WALLS):
            is_open, fall = (self.drops < OPEN) & (self.drops[::-1] > WALL), OPEN
            if not is_open.any() and self._may_level_off():
                is_open, fall = self._probe(FAR, self.log_density) < STEP, STEP
            sides, axes = np.nonzero(is_open)
            if not len(axes):
                break
            directions = (self.mode.axes[:, axes] * (1 - 2 * sides)).T
            self.mode = away_from_wall(self.posterior, self.mode, directions, fall)
            self._single, self.expansion, self.has_walls = None, None, True
            self.drops = self._probe(PROBE_DISTANCE, self.log_density)

    def _may_level_off(self) -> bool:
        """With label errors a far-out row may be mislabelled, so its wall is only a step.

        Without them a regression's log density is concave, and falls at least linearly.
        """
        glm = self.posterior.glm
        return bool(
            not glm or glm.error_rates.any() or self.drops.min() * FAR / PROBE_DISTANCE < STEP
        )

    def _probe(
        self, distance: float, log_density: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """The log density's drop at a step up each axis, and in a second row at a step down."""
        steps = np.vstack([np.zeros(self.size), np.eye(self.size), -np.eye(self.size)])
        probes = log_density(distance * steps)
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(probes[0] - probes[1:], nan=np.inf).reshape(2, self.size)

    @property
    def single(self) -> bool:
        """Whether single precision agrees with double around the mode."""
        if self._single is None:
            points = self._unwhitened(self._checks)
            exact = self.posterior.exact_log_density(points)
            self._single = bool(agree(on_all_rows(self.posterior, points), exact, exact.max() - 30))
        return self._single

    def _unwhitened(self, points: np.ndarray) -> np.ndarray:
        return self.mode.point + points @ self.mode.axes.T

    def constrained(self, points: np.ndarray) -> np.ndarray:
        return self.posterior.constrain(self._unwhitened(points))

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return on_all_rows(self.posterior, self._unwhitened(points), self.single)

    def _rough_log_density(self, points: np.ndarray) -> np.ndarray:
        """Unchecked, so it may shape a proposal but must not judge one."""
        if self.expansion:
            return self.expansion.unchecked(self._unwhitened(points))
        return self.log_density(points)

    def _quick_log_density(self, points: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        if self.expansion:
            if (values := self.expansion.checked(self._unwhitened(points))) is not None:
                return values
            self.expansion = None
        if self.other_modes or self.posterior.glm:  # a fitted polynomial would do no better
            return self.log_density(points)
        request = ScoreRequest(
            self._unwhitened(points), len(self.posterior.rows.weights), self.single
        )
        steps = surrogate.score(request, np.zeros(len(points), int), surrogate.EXACT, generator)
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

    That follows the skew that a rare level causes. Over many axes, slight skews add up and move the
    mean far from the mode, so the proposal is moved after it.
    """
    size, dof = target.size, 20 + 5 * target.size
    # A wall lies across the axes, so narrowing one that meets it would leave a corner uncovered.
    steepest = PROBE_DISTANCE**2 / 2 if target.drops.max() > WALL else WALL
    up, down = PROBE_DISTANCE / np.sqrt(2 * target.drops.clip(0.1, steepest))
    offset, glm, expansion = np.zeros(size), target.posterior.glm, target.expansion
    is_nearly_normal = expansion and not expansion.kept
    if glm and size >= MANY_AXES and not (target.has_walls or is_nearly_normal):
        point, axes, *_ = target.mode
        offset = np.linalg.solve(axes, glm.skew_shift(point, axes)) - MEAN_DISTANCE * (up - down)

    def draw(generator: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        z = generator.standard_normal((count, size))
        z /= np.sqrt(generator.chisquare(dof, (count, 1)) / dof)
        # Choosing each side in proportion to its scale keeps the density continuous at the mode.
        points = abs(z) * np.where(generator.random(z.shape) < up / (up + down), up, -down)
        return offset + points, -(dof + size) / 2 * np.log1p((z**2).sum(1) / dof)

    return draw


def near_normal(search: multistart.ModeSearch) -> bool:
    """Whether the density falls away from the mode in every direction, much as a normal's does."""
    posterior, mode = search.posterior, search.modes[0]
    size = len(mode.point)
    oblique = np.random.default_rng(0).standard_normal((DIRECTIONS - 2 * size, size))
    directions = np.vstack(
        [np.eye(size), -np.eye(size), oblique / np.linalg.norm(oblique, axis=1, keepdims=True)]
    )
    points = mode.point + np.vstack([np.zeros(size), TAIL_DISTANCE * directions]) @ mode.axes.T
    top, *tails = on_all_rows(posterior, points)
    drops = (top - np.array(tails)) / (TAIL_DISTANCE**2 / 2)
    return bool(drops.min() > 1 / MOST_SKEW and drops.max() < MOST_SKEW)


def needs_a_mode(posterior: Posterior) -> str:
    too_many = (
        f"it takes at most {multistart.MOST_PARAMETERS} parameters, unless `start` is declared"
    )
    return needs_separable_rows(posterior) or (
        "" if multistart.searchable(posterior.model) else too_many
    )


def one_mode_doubt(search: multistart.ModeSearch, sampler: str) -> str:
    return search.doubt or f"the {sampler} sampler explores one mode of several" * (
        len(search.modes) > 1
    )


def _start(posterior: Posterior, generator: np.random.Generator, effort: Effort) -> TableRun:
    (search,) = multistart.search_modes(posterior)
    target = Whitened(search, generator)
    doubt = one_mode_doubt(search, "laplace")
    return target.run(split_student_t(target), generator, effort.draws, doubt)


LAPLACE = Sampler("laplace", needs_a_mode, table_by_table(_start), least_thin=1, most_thin=4)
