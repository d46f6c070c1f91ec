"""The named values of a model, and how they depend on each other."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import constraints

# "observed" is a sample site whose value the model itself gives, as `numpyro.factor` does, and
# "input" a column that the model takes as an argument and gives no distribution.
Kind = Literal["sample", "observed", "deterministic", "input"]

# Whether the support includes its end. At a "limit" it does not, but the density is finite there.
Edge = Literal["closed", "open", "limit"]
VALUED = ("sample", "input")  # the kinds whose values come from outside the model


class Site(NamedTuple):
    """One named value of a model.

    Attributes:
        shape: Its shape without the rows' axis.
        row_axis: Where the rows' axis is in its value, or None if it is the same for every row.
        term_axis: Where the rows' axis is in its log density.
        joint: A constraint on the whole vector, such as that its entries add up to 1.
    """

    kind: Kind
    shape: tuple[int, ...]
    row_axis: int | None
    discrete: bool
    low: float = -np.inf
    high: float = np.inf
    term_axis: int | None = None
    unconstrained_shape: tuple[int, ...] = ()
    joint: constraints.Constraint | None = None
    lower_edge: Edge = "closed"

    @property
    def per_row(self) -> bool:
        return self.row_axis is not None

    @property
    def binary(self) -> bool:
        return self.discrete and (self.low, self.high) == (0, 1)

    @property
    def may_be_label(self) -> bool:
        """Whether it may be a 0/1 label. A computed integer has no known range, so it may."""
        return not self.shape and (self.binary or (self.discrete and self.kind == "deterministic"))

    def shape_with(self, n: int) -> tuple[int, ...]:
        axis = self.row_axis
        return self.shape if axis is None else (*self.shape[:axis], n, *self.shape[axis:])

    @property
    def typical(self) -> float:
        """A value inside the support, where that is constant."""
        inside = min(self.low + 1, (self.low + self.high) / 2) if self.low >= 0.5 else 0.5
        inside = inside if inside < self.high else max(self.high - 1, (self.low + self.high) / 2)
        return int(np.clip(0, self.low, self.high)) if self.discrete else inside

    def placeholder(self, n: int) -> jax.Array:
        """While tracing, the value of a site that plays no part in a result."""
        return jnp.full(self.shape_with(n), self.typical, int if self.discrete else float)


@dataclass(frozen=True)
class Graph:
    """For each site, the sampled values and inputs that its density, or its value, is made from."""

    parents: Mapping[str, frozenset[str]]

    def ancestors(self, names: Iterable[str], cut: Iterable[str] = ()) -> set[str]:
        """Every site upstream of these, without looking past the sites in `cut`."""
        upstream, waiting, ends = set[str](), list(names), set(cut)
        while waiting:
            new = self.parents[waiting.pop()] - upstream
            upstream |= new
            waiting += new - ends
        return upstream

    def descendants(self, name: str) -> set[str]:
        return {other for other in self.parents if name in self.ancestors([other])}
