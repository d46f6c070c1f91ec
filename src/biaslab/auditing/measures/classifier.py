"""Draws of a classifier's measures, against the recorded label or the true one."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from biaslab.auditing.data.people import People
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.proportions import Proportion, joint_draws
from biaslab.auditing.regression.fitting import Draws, against_reference
from biaslab.estimands.comparisons import FPR, PRECISION, SELECTION_RATE, TPR, Estimand

CELLS = list(np.ndindex(2, 2))


class Cells(NamedTuple):
    """Draws of each group's `shares`, indexed first by the prediction and the recorded label.

    `true` is the part of each cell's verified rows that are cases, and NaN where there are none.
    """

    shares: np.ndarray
    true: np.ndarray

    @classmethod
    def drawn(
        cls, people: People, domain: Domain, generator: np.random.Generator, shape: tuple[int, int]
    ) -> "Cells":
        assert people.prediction
        flagged, cases = people.prediction.values, people.outcome.values
        proportions = [Proportion.of(domain, flagged)]
        proportions += [Proportion.of(domain.within(flagged == p), cases) for p in (0, 1)]
        if people.verified:
            checked = (people.checked & (flagged == p) & (cases == y) for p, y in CELLS)
            proportions += [
                Proportion.of(domain.within(c), people.verified.values) for c in checked
            ]
        selected, *draws = joint_draws(proportions, generator, shape)
        predictions, recorded = np.stack([1 - selected, selected]), np.stack(draws[:2])
        shares = predictions[:, None] * np.stack([1 - recorded, recorded], 1)
        true = np.full_like(shares, np.nan)
        for cell, seen, proportion in zip(CELLS, draws[2:], proportions[3:], strict=False):
            true[cell] = np.where(proportion.size > 0, seen, np.nan)
        return cls(shares, true)

    def as_recorded(self) -> Draws:
        return measures(self.shares.sum(1), self.shares[:, 1])

    def corrected(
        self, false_positive: np.ndarray, false_negative: np.ndarray, verified: bool
    ) -> Draws:
        """With verified labels, each cell is corrected by its own verified rows.

        Where it has none, errors are taken as unrelated to the prediction.
        """
        cells, predictions = self.shares, self.shares.sum(1)
        cases = (cells[:, 1] - false_positive * predictions) / (1 - false_positive - false_negative)
        cases = cases.clip(1e-9 * predictions, (1 - 1e-9) * predictions)
        if not verified:
            return measures(predictions, cases)
        true = np.minimum(
            np.stack([cases * false_negative, cases * (1 - false_negative)], 1), cells
        )
        true = np.where(np.isnan(self.true), true, self.true * cells)
        for y, error in enumerate((false_negative, false_positive)):
            true[:, y] = np.where(error == 0, y * cells[:, y], true[:, y])
        return measures(predictions, true.sum(1))


def measures(predictions: np.ndarray, cases: np.ndarray) -> Draws:
    """From P(prediction) and P(prediction, label = 1), each indexed by the prediction."""
    others = predictions - cases
    with np.errstate(invalid="ignore"):
        return {
            SELECTION_RATE: predictions[1],
            TPR: cases[1] / cases.sum(0),
            FPR: others[1] / others.sum(0),
            PRECISION: cases[1] / predictions[1],
        }


def with_gaps(draws: Draws, proportions: Mapping[Estimand, Proportion]) -> Draws:
    """The measures and their gaps. A measure of nobody is NaN, since it would be its prior."""
    by_estimand = {}
    for measure, values in draws.items():
        by_estimand[measure] = np.where(proportions[measure].size > 0, values, np.nan)
        by_estimand[measure.gap] = against_reference(by_estimand[measure])
    return by_estimand
