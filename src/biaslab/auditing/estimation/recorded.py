"""Plain counts, with their rates, gaps and ratios. No prior and no seed moves any of them."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from biaslab.auditing.data.people import People
from biaslab.estimands.comparisons import FPR, PRECISION, RATE, SELECTION_RATE, TPR, Estimand

JEFFREYS = 0.5


class Interval(NamedTuple):
    """A value for each group, and its ends. They are NaN where there is nobody to measure."""

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def gaps(self) -> "Interval":
        """Each group's less the reference's, by Newcombe's method."""
        gap, below, above = (
            self.value - self.value[0],
            self.value - self.lower,
            self.upper - self.value,
        )
        return Interval(gap, gap - np.hypot(below, above[0]), gap + np.hypot(above, below[0]))

    def ratios(self) -> "Interval":
        """Each group's over the reference's, by the same method (Donner and Zou's MOVER)."""

        def least(
            top: np.ndarray, low: np.ndarray, bottom: np.ndarray, high: np.ndarray
        ) -> np.ndarray:
            room, both = low * (2 * top - low), top * bottom
            root = np.sqrt(np.maximum(both**2 - room * high * (2 * bottom - high), 0))
            return np.where(room > 0, room / (both + root), 0)

        (rate, lower, upper), reference = self, self.value[0] or np.nan
        with np.errstate(divide="ignore", invalid="ignore"):
            most = 1 / least(np.array(reference), lower[0], rate, upper)
            return Interval(
                rate / reference, least(rate, lower, np.array(reference), upper[0]), most
            )

    def as_estimates(self, prob: float) -> dict[str, np.ndarray]:
        sd = (self.upper - self.lower) / (2 * ndtri((1 + prob) / 2))
        return {"mean": self.value, "sd": sd, "lower": self.lower, "upper": self.upper}


class Share(NamedTuple):
    """In each group, `hits` of `people`."""

    hits: np.ndarray
    people: np.ndarray

    @property
    def rate(self) -> np.ndarray:
        return self.hits / np.where(self.people > 0, self.people, np.nan)

    def interval(self, prob: float) -> Interval:
        """Wilson's."""
        z, rate = ndtri((1 + prob) / 2), self.rate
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


def recorded_shares(people: People) -> dict[Estimand, Share]:
    sizes, cases = people.count(), people.count(people.outcome.values)
    shares = {RATE: Share(cases, sizes)}
    if people.prediction:
        flagged = people.count(people.prediction.values)
        found = people.count(people.prediction.values & people.outcome.values)
        shares[SELECTION_RATE], shares[TPR] = Share(flagged, sizes), Share(found, cases)
        shares[FPR], shares[PRECISION] = (
            Share(flagged - found, sizes - cases),
            Share(found, flagged),
        )
    return shares
