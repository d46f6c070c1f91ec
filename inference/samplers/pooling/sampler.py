"""The pooling sampler. Its proposals come from an approximation, and the exact likelihood decides.

A sweep moves every group's own effect, then all that the groups share, then effects in their tails,
and last the spreads and weights given the effects. Many walkers take each step together.
"""

import functools
from collections.abc import Callable

import numpy as np

from biaslab.inference.density.posterior import Posterior
from biaslab.inference.samplers.base import CHAINS, Chains, Effort, Sampler, table_by_table
from biaslab.models.regression.group_effects import TAIL_FREEDOM
from biaslab.models.regression.model import INTERCEPT_SD, PooledProcess

from .collapsed import Collapsed, LogSpread, Shared, accepts, log_spread_prior
from .likelihood import GroupLikelihood

WALKERS_A_CHAIN = 16
WALKERS = CHAINS * WALKERS_A_CHAIN
WARM_UP = (6, 8, 12)  # sweeps, after each run of which the approximation is renewed
MOST_NEWTON_STEPS = 40
TARGET_ACCEPT = 0.45
PROBE = 4.0  # standard deviations
LOOSENING = 0.02  # of the precision in a wide proposal, for a group that is bounded on one side
MANY_LEVELS = 10  # from which a column's spread is well known, and needs no move of its own


class _Pooling:
    def __init__(
        self, posterior: Posterior, generator: np.random.Generator, effort: Effort
    ) -> None:
        process = posterior.model.process
        assert isinstance(process, PooledProcess)
        self.process, self.posterior = process, posterior
        self.generator, self.draws, self.reach = generator, effort.draws, 1.5
        groups, self.spread_of = process.effects.groups, process.effects.spread_of
        spreads, effects = self.spread_of[-1] + 1, len(self.spread_of)
        self.membership = np.eye(spreads)[self.spread_of]
        self.few_levels = np.flatnonzero(self.membership.sum(0)[:-1] < MANY_LEVELS).tolist()
        self.likelihood = GroupLikelihood(posterior, groups, spreads, effects - groups)
        self._start(rest=posterior.model.size - 1 - spreads - effects)
        for sweeps in WARM_UP:
            self._warm_up(sweeps)
        self.thin = 1
        self.history: list[np.ndarray] = []

    def _approximate(self, levels: np.ndarray, rest: np.ndarray) -> None:
        approximation = self.likelihood.approximated(levels, rest)
        self.collapsed = Collapsed(self.process, approximation, self.generator)

    def _find_lopsided(self, levels: np.ndarray, rest: np.ndarray) -> None:
        """Groups whose likelihood falls far more slowly on one side than its curvature says."""
        steps = np.resize([0, PROBE, -PROBE], WALKERS)[:, None]
        probes = levels + steps / np.sqrt(self.collapsed.approximation.precision).clip(0.1)
        here, *around = self.likelihood(probes, np.tile(rest, (WALKERS, 1))).by_group[:3]
        self.loose_share = np.where(here - np.max(around, axis=0) < PROBE**2 / 8, 0.5, 0.03)

    def _split(self, shared: Shared, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The groups' levels, and the rest."""
        effects, rest = np.split(shared.coefficients, [self.collapsed.width], axis=1)
        return effects @ self.collapsed.incidence.T + own, rest

    def _start(self, rest: int) -> None:
        """From the mode at a middling spread. Each chain then takes spreads of its own."""
        groups, spreads = self.process.effects.groups, self.membership.shape[1]
        self.weights, point = np.ones((WALKERS, len(self.spread_of))), np.zeros(groups + rest)
        middling = Shared(np.empty(0), np.full((1, spreads), 0.4 * self.process.scale))
        for _ in range(MOST_NEWTON_STEPS):
            self._approximate(point[:groups], point[groups:])
            mean, _ = self.collapsed.coefficients(middling, self.weights[:1])
            mode = middling._replace(coefficients=mean)
            own, sd = self.collapsed.own_effects(mode, self.weights[:1])
            step = np.hstack(self._split(mode, own))[0] - point
            point = point + step / max(abs(step).max(), 1)
            if abs(step).max() < 0.01:
                break
        scatter = self.generator.lognormal(0, 0.6, (CHAINS, spreads)).repeat(WALKERS_A_CHAIN, 0)
        self.shared = Shared(mean.repeat(WALKERS, 0), middling.spreads * scatter)
        self.own = own.repeat(WALKERS, 0)
        levels, coefficients = self._split(self.shared, self.own)
        self.likelihood.check_precision(
            levels + sd * self.generator.normal(size=levels.shape), coefficients
        )
        self.heights = self.likelihood(levels, coefficients)
        self.own_spread = LogSpread(np.log(middling.spreads[0, 0] / 2), 0.7)
        self._find_lopsided(point[:groups], point[groups:])

    def _warm_up(self, sweeps: int) -> None:
        visited, spreads = [], []
        for _ in range(sweeps):
            accepted = self._sweep()
            self.reach = min(self.reach * np.exp(accepted - TARGET_ACCEPT), 3.0)
            visited.append(np.hstack(self._split(self.shared, self.own)))
            spreads.append(np.log(self.shared.spreads[:, -1]))
        middle = np.split(np.median(np.vstack(visited[-4:]), axis=0), [self.process.effects.groups])
        self._approximate(*middle)
        self._find_lopsided(*middle)
        self.own_spread = LogSpread(
            float(np.mean(spreads[-4:])), float(np.std(spreads[-4:])) + 0.01
        )

    def _sweep(self) -> float:
        """Gives the share of the walkers whose shared parameters moved."""
        self._move_own_effects()
        accepted = self._move_shared()
        self._walk_in_tails()
        self._move_spreads_and_weights()
        self._trade_with_intercept()
        return accepted

    def _trade_with_intercept(self) -> None:
        """What a column's effects lose the intercept gains, so no group's level changes."""
        coefficients, spread_of = self.shared.coefficients, self.collapsed.spread_of
        of_intercept = (INTERCEPT_SD * self.process.scale) ** -2
        for column in range(self.membership.shape[1] - 1):
            places = np.flatnonzero(spread_of == column)
            precisions = self.weights[:, places] / self.shared.spreads[:, [column]] ** 2
            total = precisions.sum(1) + of_intercept
            pull = (precisions * coefficients[:, 1 + places]).sum(1)
            pull -= of_intercept * coefficients[:, 0]
            shift = self.generator.normal(pull / total, total**-0.5)
            coefficients[:, 0] += shift
            coefficients[:, 1 + places] -= shift[:, None]

    def _walk_in_tails(self) -> None:
        """Where nobody has the outcome, an effect has a long tail that no normal can follow."""
        collapsed, spreads = self.collapsed, self.shared.spreads
        self.own = self._walked(self.own, spreads[:, -1:], None)
        if collapsed.width > 1:
            column = self.generator.choice(collapsed.spread_of)
            places = 1 + np.flatnonzero(collapsed.spread_of == column)
            effects, members = self.shared.coefficients[:, places], collapsed.incidence[:, places]
            self.shared.coefficients[:, places] = self._walked(
                effects, spreads[:, [column]], members
            )

    def _walked(
        self, effects: np.ndarray, spread: np.ndarray, members: np.ndarray | None
    ) -> np.ndarray:
        """Each after a step that grows with its size. Without `members` each has its own group."""

        def to_groups(values: np.ndarray) -> np.ndarray:
            return values if members is None else values @ members.T

        def height(standardised: np.ndarray) -> np.ndarray:
            squares = standardised**2
            return (np.log1p(squares) - (TAIL_FREEDOM + 1) * np.log(TAIL_FREEDOM + squares)) / 2

        before = effects / spread
        steps = self.generator.uniform(-1.3, 1.3, before.shape)
        after = np.sinh(np.arcsinh(before) + steps)
        levels, rest = self._split(self.shared, self.own)
        by_group = self.likelihood(levels + to_groups((after - before) * spread), rest).by_group
        gain = by_group - self.heights.by_group
        gain = gain if members is None else gain @ members
        moved = accepts(gain + height(after) - height(before), self.generator)
        np.copyto(self.heights.by_group, by_group, where=to_groups(moved) > 0)
        return np.where(moved, after * spread, effects)

    @property
    def effects(self) -> np.ndarray:
        return np.hstack([self.shared.coefficients[:, 1 : self.collapsed.width], self.own])

    def _move_spreads_and_weights(self) -> None:
        """Given the effects, the likelihood plays no part."""
        squares, sizes, generator = self.effects**2, self.membership.sum(0), self.generator

        def stretched(spreads: np.ndarray) -> np.ndarray:
            return TAIL_FREEDOM + squares * (spreads**-2)[:, self.spread_of]

        def height(spreads: np.ndarray) -> np.ndarray:
            tails = -(TAIL_FREEDOM + 1) / 2 * np.log(stretched(spreads)) @ self.membership
            return tails - sizes * np.log(spreads) + log_spread_prior(spreads, self.process)

        spreads = self.shared.spreads
        current = height(spreads)
        for _ in range(2):
            proposed = spreads * generator.lognormal(0, 2.2 / np.sqrt(sizes + 2), spreads.shape)
            moved = accepts((found := height(proposed)) - current, generator)
            spreads, current = np.where(moved, proposed, spreads), np.where(moved, found, current)
        self.shared = self.shared._replace(spreads=spreads)
        self.weights = generator.chisquare(TAIL_FREEDOM + 1, squares.shape) / stretched(spreads)

    def _move_own_effects(self) -> None:
        """A weight jumps with its effect, so that a group can pass from ordinary to outlying."""
        generator, shape = self.generator, self.own.shape
        misses, variance = self.collapsed.misses(self.shared), self.shared.spreads[:, -1:] ** 2
        loose = generator.random(shape) < self.loose_share
        precision = self.collapsed.approximation.precision * np.where(loose, LOOSENING, 1)

        def height(weight: np.ndarray) -> np.ndarray:
            """Its prior and the fit, over the density of a squared exponential."""
            total = 1 / precision + variance / weight
            prior = (TAIL_FREEDOM - 1) * np.log(weight) - TAIL_FREEDOM * weight
            return (prior - np.log(total) - misses**2 / total) / 2 + np.sqrt(weight)

        weights = self.weights[:, -shape[1] :]
        proposed = generator.standard_exponential(shape) ** 2
        proposed = np.where(
            accepts(height(proposed) - height(weights), generator), proposed, weights
        )
        total = precision + proposed / variance
        own = precision * misses / total + generator.standard_normal(shape) / np.sqrt(total)

        by_group = self.likelihood(*self._split(self.shared, own)).by_group
        expected_gain = precision * (own - self.own) * (misses - (own + self.own) / 2)
        moved = accepts(by_group - self.heights.by_group - expected_gain, generator)
        for kept, found in (
            (self.own, own),
            (weights, proposed),
            (self.heights.by_group, by_group),
        ):
            np.copyto(kept, found, where=moved)

    def _move_shared(self) -> float:
        """Meanwhile own effects keep their place in their conditional distributions."""
        collapsed, generator, shared = self.collapsed, self.generator, self.shared
        reach = np.minimum(self.reach * generator.lognormal(0, 0.5, (WALKERS, 1)), 1)
        moves: list[Callable[[Shared, np.ndarray], Shared]] = [
            functools.partial(collapsed.move_own_spread, guess=self.own_spread),
            functools.partial(collapsed.move_coefficients, reach=reach),
            *(functools.partial(collapsed.stretch_column, column=at) for at in self.few_levels),
        ]
        for move in moves[:: generator.choice([1, -1])]:  # either order, to stay reversible
            shared = move(shared, self.weights)
        (mean, sd), (new_mean, new_sd) = (
            collapsed.own_effects(at, self.weights) for at in (self.shared, shared)
        )
        own = new_mean + new_sd / sd * (self.own - mean)

        before, after = self._split(self.shared, self.own), self._split(shared, own)
        heights, approximate = self.likelihood(*after), collapsed.approximation.log_density
        gain = heights.total - self.heights.total - approximate(*after) + approximate(*before)
        moved = accepts(gain, generator)
        state, proposal = (*self.shared, self.own, *self.heights), (*shared, own, *heights)
        for kept, found in zip(state, proposal, strict=True):
            kept[moved] = found[moved]
        return moved.mean()

    def __call__(self, thin: int) -> Chains:
        """A longer run goes on from the last, and keeps its draws evenly from both."""
        kept, width = -(-self.draws // WALKERS_A_CHAIN), self.collapsed.width
        reused = np.arange(0, len(self.history), thin / self.thin).astype(int)
        self.history, self.thin = [self.history[step] for step in reused], thin
        while len(self.history) < kept:
            for _ in range(thin):
                self._sweep()
            coefficients, spreads = self.shared
            parts = [coefficients[:, :1], spreads, self.effects, coefficients[:, width:]]
            self.history.append(np.hstack(parts))
        # A chain is its walkers' paths end to end, so their autocorrelation counts against its ESS.
        points = np.stack(self.history, 1)
        return Chains(points.reshape(CHAINS, -1, points.shape[-1])[:, : self.draws], thin)


def _obstacle(posterior: Posterior) -> str:
    model = posterior.model
    if not isinstance(model.process, PooledProcess):
        return "it is no regression with pooled groups"
    if model.priors or len(model.free) < len(model.process.parameters):
        return "it takes no other priors, and no fixed values"
    return ""


POOLING = Sampler("pooling", _obstacle, table_by_table(_Pooling), least_thin=2, most_thin=24)
