"""NumPyro's No-U-Turn kernel on the one log density, compiled once with the data as arguments."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from numpyro.infer.hmc import HMCState, hmc

from biaslab._core.runtime import compiled, padded
from biaslab._core.threads import in_threads
from biaslab._core.types import Array, Values
from biaslab.inference.density.log_density import hidden_shapes, log_posterior
from biaslab.inference.density.model import Model
from biaslab.inference.density.posterior import Posterior
from biaslab.inference.samplers.base import CHAINS, Chains

STEPS_PER_CALL = 50


class Frame(NamedTuple):
    """A chain at the position z stands on the point centre + axes @ z."""

    centre: np.ndarray
    axes: np.ndarray

    @classmethod
    def plain(cls, size: int) -> "Frame":
        return cls(np.zeros(size), np.eye(size))


class _Problem(NamedTuple):
    frame: Frame
    target_accept: float
    held: Array
    columns: Values
    weights: Array


@functools.lru_cache(maxsize=32)
def _programs(model: Model, warm_up: int) -> tuple[Callable[..., HMCState], Callable[..., Any]]:
    """A position is the parameters' z, followed by the rows' hidden variables."""

    def point(position: Array, frame: Frame) -> Array:
        return frame.centre + frame.axes @ position[: model.size]

    def set_up(
        words: jax.Array, position: Array, problem: _Problem
    ) -> tuple[HMCState, Callable[..., HMCState]]:
        def potential(position: Array) -> Array:
            data = (problem.held, problem.columns, problem.weights)
            return -log_posterior(
                model, point(position, problem.frame), position[model.size :], *data
            )

        init, transition = hmc(potential)
        key = jax.random.wrap_key_data(words)
        state = init(
            position,
            warm_up,
            target_accept_prob=problem.target_accept,
            trajectory_length=None,
            rng_key=key,
        )
        return state, transition

    def storable(
        state: HMCState, convert: Callable[[jax.Array], jax.Array] = jax.random.key_data
    ) -> HMCState:
        adaptation = state.adapt_state._replace(rng_key=convert(state.adapt_state.rng_key))
        return state._replace(rng_key=convert(state.rng_key), adapt_state=adaptation)

    def start(words: jax.Array, position: Array, problem: _Problem) -> HMCState:
        return storable(set_up(words, position, problem)[0])

    def advance(state: HMCState, problem: _Problem) -> tuple[HMCState, Values]:
        _, transition = set_up(state.rng_key, state.z, problem)  # the compiler drops the new state

        def step(state: HMCState, _: None) -> tuple[HMCState, Values]:
            state = transition(state)
            return state, {
                "point": point(state.z, problem.frame),
                "lp": -state.potential_energy,
                "energy": state.energy,
                "diverging": state.diverging,
                "acceptance_rate": state.accept_prob,
                "n_steps": state.num_steps,
                "step_size": state.adapt_state.step_size,
            }

        state, history = jax.lax.scan(
            step, storable(state, jax.random.wrap_key_data), length=STEPS_PER_CALL
        )
        return storable(state), history

    return compiled(start), compiled(advance)


def hidden_size(posterior: Posterior) -> int:
    shapes = hidden_shapes(posterior.model.process, len(posterior.rows.weights))
    return sum(map(math.prod, shapes.values()))


class NoUTurn:
    """Chains on one table, which carry on from where they stopped when more is asked.

    `propose` gives a chain's first position, and is asked again while that is impossible.
    """

    def __init__(
        self,
        posterior: Posterior,
        frame: Frame,
        propose: Callable[[int], np.ndarray],
        generator: np.random.Generator,
        warm_up: int,
        target_accept: float,
    ) -> None:
        model, rows = posterior.model, posterior.rows
        n = len(rows.weights)
        # Padding to one of four sizes an octave lets similar tables share compiled code.
        grain = 2 ** max(n.bit_length() - 3, 5) if model.factors.separable else 1
        size = -(-n // grain) * grain
        columns = {
            name: padded(column, size).astype(int if model.process.sites[name].discrete else float)
            for name, column in rows.columns.items()
        }
        weights = np.pad(rows.weights.astype(float), (0, size - n))
        self.problem = _Problem(frame, target_accept, posterior.fixed, columns, weights)
        self.posterior, self.warm_up = posterior, warm_up
        start, self.advance = _programs(model, warm_up)

        words = generator.integers(2**32, size=(CHAINS, 2), dtype=np.uint32)

        def first_state(chain: int) -> HMCState:
            for _ in range(100):
                state = start(words[chain], propose(chain), self.problem)
                if np.isfinite(state.potential_energy + state.z_grad.sum()):
                    break
            return state

        self.states = [first_state(chain) for chain in range(CHAINS)]
        self.histories: list[list[Values]] = [[] for _ in range(CHAINS)]

    def points(self, draws: int, thin: int) -> Chains:
        """Chains whose draws are points."""
        stop = self.warm_up + draws * thin

        def extend(chain: int) -> None:
            self.states[chain], history = self.advance(self.states[chain], self.problem)
            self.histories[chain].append(history)

        if not all(np.isfinite(state.potential_energy) for state in self.states):
            return Chains(np.full((CHAINS, draws, self.posterior.model.size), np.nan), thin)
        while len(self.histories[0]) * STEPS_PER_CALL < stop:
            list(in_threads(extend, range(CHAINS)))
        kept = slice(self.warm_up, stop, thin)
        stats = {
            name: np.array(
                [np.concatenate([part[name] for part in chain])[kept] for chain in self.histories]
            )
            for name in self.histories[0][0]
        }
        return Chains(stats.pop("point"), thin, stats)

    def constrained(self, chains: Chains, doubt: str = "") -> Chains:
        return chains._replace(draws=self.posterior.constrain(chains.draws), doubt=doubt)
