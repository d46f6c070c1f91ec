"""Plain counts, with their rates, gaps and ratios. No prior and no seed moves any of them."""

from typing import NamedTuple

import numpy as np

from .few_clusters import critical_value

JEFFREYS = 0.5


class Interval(NamedTuple):
    """A value for each group, and its ends. They are NaN where there is nobody to measure."""

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def _first(self) -> "Interval":
        return Interval(*(np.asarray(part[0]) for part in self))

    def gaps(self, reference: "Interval | None" = None) -> "Interval":
        """Each group's less the reference's, by default the first, by Newcombe's method."""
        base, base_lower, base_upper = reference or self._first()
        gap = self.value - base
        return Interval(
            gap,
            gap - np.hypot(self.value - self.lower, base_upper - base),
            gap + np.hypot(self.upper - self.value, base - base_lower),
        )

    def ratios(self, reference: "Interval | None" = None) -> "Interval":
        """Each group's over the reference's, by the same method (Donner and Zou's MOVER)."""

        def least(
            top: np.ndarray, low: np.ndarray, bottom: np.ndarray, high: np.ndarray
        ) -> np.ndarray:
            room, both = low * (2 * top - low), top * bottom
            root = np.sqrt(np.maximum(both**2 - room * high * (2 * bottom - high), 0))
            return np.where(room > 0, room / (both + root), 0)

        (rate, lower, upper), (base, base_lower, base_upper) = self, reference or self._first()
        base = np.where(base > 0, base, np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            most = 1 / least(base, base_lower, rate, upper)
            return Interval(rate / base, least(rate, lower, base, base_upper), most)

    def as_estimates(self, prob: float, dof: np.ndarray) -> dict[str, np.ndarray]:
        sd = (self.upper - self.lower) / (2 * critical_value(1 - prob, dof))
        return {"mean": self.value, "sd": sd, "lower": self.lower, "upper": self.upper}


class Tally(NamedTuple):
    """In each group, `hits` of `people`."""

    hits: np.ndarray
    people: np.ndarray

    @property
    def rate(self) -> np.ndarray:
        return self.hits / np.where(self.people > 0, self.people, np.nan)

    def interval(self, prob: float, dof: np.ndarray | float = np.inf) -> Interval:
        """Wilson's."""
        z, rate = critical_value(1 - prob, dof), self.rate
        centre = (self.hits + z**2 / 2) / (self.people + z**2)
        reach = z * np.sqrt(self.people * rate * (1 - rate) + z**2 / 4) / (self.people + z**2)
        lower = np.where(rate == 0, 0, centre - reach)
        return Interval(rate, lower, np.where(rate == 1, 1, centre + reach))

    @property
    def posterior(self) -> tuple[np.ndarray, np.ndarray]:
        """The parameters of a beta distribution, under Jeffreys's prior."""
        return self.hits + JEFFREYS, self.people - self.hits + JEFFREYS

    def draws(self, generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return generator.beta(*self.posterior, (*shape, len(self.hits)))
