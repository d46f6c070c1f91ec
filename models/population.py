"""How a process describes its population, so that its rates can be found by quadrature."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from biaslab._core.types import Array

from .distributions.label import Link, compounded

Number: TypeAlias = Array | float  # one value, or an array with a row for each setting


class Group(NamedTuple):
    """One group of people, described by T, the best score for the clean label given X and A.

    T is a mixture of normals with this `weight`, `mean` and `sd`. The components lie along the last
    axis, and each setting of the parameters has a row. The clean label is 1 with probability
    link(T), and is recorded wrongly at the last two rates. `direct` is the part of T that is A's
    own term.
    """

    weight: Number
    mean: np.ndarray
    sd: Number
    direct: Number
    link: Link
    false_positive: Number = 0.0
    false_negative: Number = 0.0

    def misrecorded(self, false_positive: Number, false_negative: Number) -> "Group":
        """With errors at these rates, on top of those that it has."""
        before = self.false_positive, self.false_negative
        false_positive, false_negative = compounded(before, (false_positive, false_negative))
        return self._replace(false_positive=false_positive, false_negative=false_negative)


Population = Callable[..., Group]
_legendre_rule = functools.cache(np.polynomial.legendre.leggauss)


def legendre(low: Number, high: Number, nodes: int) -> np.ndarray:
    """Gauss-Legendre points and weights on [low, high], stacked."""
    points, weights = _legendre_rule(nodes)
    half = (high - low) / 2
    return np.stack([low + half * (points + 1), half * weights])
