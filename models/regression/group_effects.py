"""How belonging to a group moves the score. Group 0 is the reference."""

import functools
from dataclasses import dataclass
from typing import TypeAlias

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Categorical, Gamma, StudentT

from biaslab._core.types import Array, Values
from biaslab.models.distributions.contrasts import Contrasts

FEW_GROUPS = 12
# Tails this heavy leave room for one group that is unlike all the rest.
TAIL_FREEDOM = 3.0
# Of the gamma prior on each spread. Its density is 0 at 0, so groups are never taken as identical.
SPREAD_SHAPE, SPREAD_RATE = 2.0, 4.0


def by_row(by_group: Array, group: Array) -> Array:
    """Each row's value. For a few groups a product is faster than a look-up."""
    if len(by_group) > FEW_GROUPS:
        return by_group[group]
    return (group[:, None] == jnp.arange(len(by_group))).astype(by_group.dtype) @ by_group


def uniform_index(name: str, count: int) -> Array:
    """A column that an audit conditions on. It has a distribution so that `sbc` can draw it."""
    return numpyro.sample(name, Categorical(np.full(count, 1 / count)).mask(False))


@dataclass(frozen=True)
class FreeEffects:
    """Each group has a gamma of its own, under a weak prior."""

    groups: int

    @property
    def defaults(self) -> Values:
        return {"gamma": np.full(self.groups - 1, 0.5)}

    def sample(self, scale: float) -> Values:
        return {"gamma": numpyro.sample("gamma", Contrasts(2 * scale, self.groups - 1))}

    def by_group(self, theta: Values) -> Array:
        return jnp.pad(theta["gamma"], (1, 0))


@dataclass(frozen=True)
class PooledEffects:
    """A group's effect is a sum of terms: one for its level in each column, and its own.

    `levels` gives each group's level in each column, such as its race, its sex and its branch.
    Every term has a spread that is learnt, so a small group borrows from those like it.
    """

    levels: tuple[tuple[int, ...], ...]

    @property
    def groups(self) -> int:
        return len(self.levels)

    @functools.cached_property
    def _indicators(self) -> list[np.ndarray]:
        by_column = list(np.array(self.levels).T) if len(self.levels[0]) > 1 else []
        return [*(codes[:, None] == np.unique(codes) for codes in by_column), np.eye(self.groups)]

    @functools.cached_property
    def incidence(self) -> np.ndarray:
        """Which effects each group has, as (groups, effects). The groups' own come last."""
        return np.hstack(self._indicators)

    @functools.cached_property
    def spread_of(self) -> np.ndarray:
        """For each effect, the index of its spread."""
        return np.concatenate([[at] * part.shape[1] for at, part in enumerate(self._indicators)])

    @property
    def defaults(self) -> Values:
        effects = np.linspace(-0.3, 0.3, len(self.spread_of))
        return {"spread": np.full(len(self._indicators), 0.3), "effect": effects}

    def sample(self, scale: float) -> Values:
        prior = Gamma(SPREAD_SHAPE, SPREAD_RATE / scale).expand([len(self._indicators)])
        spread = numpyro.sample("spread", prior.to_event(1))
        effects = StudentT(TAIL_FREEDOM, 0.0, spread[self.spread_of.astype("int32")])
        return {"spread": spread, "effect": numpyro.sample("effect", effects.to_event(1))}

    def by_group(self, theta: Values) -> Array:
        effect, groups = theta["effect"], self.groups
        places = np.nonzero(self.incidence[:, :-groups])[1].reshape(groups, -1).astype("int32")
        return sum((effect[..., column] for column in places.T), effect[..., -groups:])


Effects: TypeAlias = FreeEffects | PooledEffects
