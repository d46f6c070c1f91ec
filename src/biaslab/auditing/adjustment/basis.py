"""A rich basis of functions of the covariates: a curve in each, and the products of pairs."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from biaslab.auditing.data.factors import Variable, Variables

PEOPLE_PER_COLUMN = 25  # so that on linear data the basis widens an interval by about 2%
FEWEST_COLUMNS, MOST_COLUMNS = 6, 360
MOST_PIECES, MOST_PIECES_IN_A_PRODUCT = 20, 9
FEWEST_AT_A_LEVEL = 20  # people, for the level to enter products
SAMPLE = 8192  # rows, from which the knots are placed
TAIL = 0.002  # the share of people beyond each end knot, so that no outlier gets a column


class Curve(NamedTuple):
    """Ramps between neighbouring knots, whose sums are the piecewise-linear functions."""

    values: np.ndarray
    knots: np.ndarray

    @property
    def width(self) -> int:
        return len(self.knots) - 1

    def at(self, rows: slice) -> np.ndarray:
        """As (columns, rows), from -0.5 to 0.5."""
        places = ((self.values[rows] - self.knots[0]) / np.ptp(self.knots)).astype(np.float32)
        knots = ((self.knots - self.knots[0]) / np.ptp(self.knots))[:, None]
        ramps = places - ((knots[1:] + knots[:-1]) / 2).astype(np.float32)
        ramps /= np.diff(knots, axis=0).clip(1e-30).astype(np.float32)
        return ramps.clip(-0.5, 0.5, out=ramps)


class Indicators(NamedTuple):
    codes: np.ndarray
    levels: np.ndarray

    @property
    def width(self) -> int:
        return len(self.levels)

    def at(self, rows: slice) -> np.ndarray:
        return (self.codes[rows] == self.levels[:, None]).astype(np.float32)


class Basis(NamedTuple):
    """By variable: its curve, and the coarser `factors` that it brings to the `products`."""

    curves: dict[str, Curve]
    factors: dict[str, Curve | Indicators]
    products: list[tuple[str, str]]

    @property
    def width(self) -> int:
        of_products = (self.factors[a].width * self.factors[b].width for a, b in self.products)
        return sum(curve.width for curve in self.curves.values()) + sum(of_products)

    def fill(self, columns: np.ndarray, rows: slice) -> None:
        """Write these rows into an array of (columns, rows)."""
        start = 0
        for curve in self.curves.values():
            columns[start : (start := start + curve.width)] = curve.at(rows)
        factors = {name: self.factors[name].at(rows) for name in {*itertools.chain(*self.products)}}
        for first, second in self.products:
            for column in factors[first]:
                place = slice(start, start := start + len(factors[second]))
                np.multiply(column, factors[second], out=columns[place])


def basis_for(variables: Variables, weights: np.ndarray, people: float) -> Basis:
    """The richest basis that so many people can bear. Earlier variables are served first."""
    budget = int(np.clip(people // PEOPLE_PER_COLUMN, FEWEST_COLUMNS, MOST_COLUMNS))
    rows = sample_of(weights)
    shares = weights[rows] / weights[rows].sum()
    quantities = {
        name: Quantiles.of(values, rows, shares)
        for name, values in variables.items()
        if not isinstance(values, pd.Categorical)
    }
    room = budget if len(variables) == 1 else budget // 2
    pieces = int(np.clip(room // max(len(quantities), 1), 3, min(people**0.3 + 2, MOST_PIECES)))
    served = list(quantities)[: room // pieces]
    curves = {name: quantities[name].curve(pieces) for name in served}
    curves = {name: curve for name, curve in curves.items() if curve.width > 1}
    levels = {
        name: _common_levels(values, weights * people / weights.sum())
        for name, values in variables.items()
        if isinstance(values, pd.Categorical)
    }
    # Pairs come in the order of their later member, so the first variables are crossed in full.
    names = list(variables)[:MOST_COLUMNS]
    pairs = [(first, second) for at, second in enumerate(names) for first in names[:at]]
    left = budget - Basis(curves, {}, []).width
    finest = int((left / max(math.comb(len(quantities), 2), 1)) ** 0.5)
    for coarse in range(max(min(pieces, finest, MOST_PIECES_IN_A_PRODUCT), 1), 0, -1):
        factors = {name: each.curve(coarse) for name, each in quantities.items()} | levels
        widths = [factors[first].width * factors[second].width for first, second in pairs]
        if sum(widths) <= left:
            break
    products = []
    for pair, width in zip(pairs, widths, strict=True):
        if 0 < width <= left:
            products.append(pair)
            left -= width
    return Basis(curves, factors, products)


def sample_of(weights: np.ndarray) -> np.ndarray:
    """Some of the rows that have weight. A stride could fall in step with a sorted table."""
    rows = np.flatnonzero(weights)
    return rows if len(rows) <= SAMPLE else np.random.default_rng(0).choice(rows, SAMPLE)


class Quantiles(NamedTuple):
    """A quantity's `distinct` values in a sample, and the share of the people at each."""

    values: np.ndarray
    distinct: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, rows: np.ndarray, shares: np.ndarray) -> "Quantiles":
        distinct, place = np.unique(values[rows], return_inverse=True)
        return cls(values, distinct, np.bincount(place, shares))

    def at(self, places: np.ndarray, most_share: float = 1.0) -> np.ndarray:
        ranks = np.minimum(self.shares, most_share).cumsum()
        return self.distinct[np.searchsorted(ranks, places * ranks[-1])]

    def curve(self, pieces: int) -> Curve:
        """Knots lie closer in the tails, where a bend is sharpest in terms of rank."""
        if len(self.distinct) <= pieces + 1:
            return Curve(self.values, self.distinct)
        even = np.linspace(0, 1, pieces + 1)
        places = ((even + np.sin(even * np.pi / 2) ** 2) / 2).clip(TAIL, 1 - TAIL)
        # A heap, such as of zeros, takes one knot and not most of them, and may have a step.
        is_heap = (self.shares[:-1] > 2 / pieces) & (pieces > 2)
        knots = np.union1d(self.at(places, self._typical_share(pieces)), self.distinct[1:][is_heap])
        return Curve(self.values, knots if len(knots) > 1 else self.distinct[[0, -1]])

    def _typical_share(self, pieces: int) -> float:
        return (1 - self.shares.max()) / pieces


def _common_levels(values: Variable, people: np.ndarray) -> Indicators:
    """All but the commonest, which the other columns already stand for."""
    assert isinstance(values, pd.Categorical)
    sizes = np.bincount(values.codes[values.codes >= 0], people[values.codes >= 0])
    common = np.flatnonzero(sizes >= FEWEST_AT_A_LEVEL)
    return Indicators(values.codes, common[common != sizes.argmax()])
