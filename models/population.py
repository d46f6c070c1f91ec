"""How a process describes its population, so that its rates can be found by quadrature."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .distributions.label import Link, compounded


class Group(NamedTuple):
    """One group, through T: the best score that X and A give for the clean label.

    T is a mixture of normals along the last axis, with one row for each parameter setting. The
    clean label is 1 with probability link(T), and is recorded wrongly at the last two rates.
    `direct` is the part of T that is A's own term.
    """

    weight: Any
    mean: Any
    sd: Any
    direct: Any
    link: Link
    false_positive: Any = 0.0
    false_negative: Any = 0.0

    def misrecorded(self, false_positive: Any, false_negative: Any) -> "Group":
        """With errors at these rates, on top of those that it has."""
        before = self.false_positive, self.false_negative
        after = compounded(before, (false_positive, false_negative))
        return self._replace(false_positive=after[0], false_negative=after[1])


Population = Callable[..., Group]
_legendre_rule = functools.cache(np.polynomial.legendre.leggauss)


def legendre(low: Any, high: Any, nodes: int) -> np.ndarray:
    """Gauss-Legendre points and weights on [low, high], stacked."""
    points, weights = _legendre_rule(nodes)
    half = (high - low) / 2
    return np.stack([low + half * (points + 1), half * weights])
