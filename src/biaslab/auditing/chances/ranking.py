"""The area under the ROC curve, for people who may each be part case and part not."""

from typing import NamedTuple

import numpy as np

from biaslab.auditing.design.linearisation import by_group


class _Placement(NamedTuple):
    """The share of a group's weight that lies on each score, and below it with ties as half."""

    on: np.ndarray
    below: np.ndarray


class Ranking:
    """The rows in order of their score within each group. Tied scores count as half."""

    def __init__(self, group: np.ndarray, score: np.ndarray, groups: int) -> None:
        _, ranks = np.unique(score, return_inverse=True)
        keys, self.tie = np.unique(group * len(score) + ranks, return_inverse=True)
        self.group = keys // len(score)
        self.to_ties = by_group(np.ones(len(score)), self.tie, len(keys))
        self.to_groups = by_group(np.ones(len(keys)), self.group, groups)

    def _placed(self, weights: np.ndarray) -> _Placement:
        by_tie = weights @ self.to_ties
        totals = by_tie @ self.to_groups
        shares = by_tie / np.where(totals > 0, totals, np.inf)[..., self.group]
        earlier_groups = np.cumsum(totals > 0, axis=-1) - (totals > 0)
        return _Placement(shares, shares.cumsum(-1) - shares / 2 - earlier_groups[..., self.group])

    def auc(self, cases: np.ndarray, others: np.ndarray) -> np.ndarray:
        """From weights (..., rows). It is NaN for a group that lacks cases or others."""
        of_cases, of_others = self._placed(cases), self._placed(others)
        has_both = (of_cases.on @ self.to_groups > 0) & (of_others.on @ self.to_groups > 0)
        area = (of_cases.on * of_others.below) @ self.to_groups
        return np.where(has_both, area.round(12).clip(0, 1), np.nan)

    def _pulls(self, weights: np.ndarray, chance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How a unit of weight in each row moves its group's area, as a case and as another."""
        cases, others, group = weights * chance, weights * (1 - chance), self.group[self.tie]
        area = self.auc(cases, others)[group]

        def pull(among: np.ndarray, beaten: np.ndarray) -> np.ndarray:
            total = np.bincount(group, among)[group].clip(1e-300)
            return np.nan_to_num((beaten[self.tie] - area) / total)

        return pull(cases, self._placed(others).below), pull(others, 1 - self._placed(cases).below)

    def influence(self, weights: np.ndarray, chance: np.ndarray) -> np.ndarray:
        """Each row's influence on its group's area, as in DeLong's method."""
        as_case, as_other = self._pulls(weights, chance)
        return chance * as_case + (1 - chance) * as_other

    def derivatives(self, weights: np.ndarray, chance: np.ndarray) -> np.ndarray:
        """Of a group's area with respect to each row's chance, for each unit of its weight."""
        return np.subtract(*self._pulls(weights, chance))
