"""The area under the ROC curve, for people who may each be part case and part not."""

import numpy as np

from .sampling.linearisation import by_group


class Ranking:
    """The rows in order of their score within each group. Tied scores count as half."""

    def __init__(self, group: np.ndarray, score: np.ndarray, groups: int) -> None:
        ranks = np.unique(score, return_inverse=True)[1]
        keys, self.tie = np.unique(group * len(score) + ranks, return_inverse=True)
        self.group = keys // len(score)
        self.to_ties = by_group(np.ones(len(score)), self.tie, len(keys))
        self.to_groups = by_group(np.ones(len(keys)), self.group, groups)

    def _placed(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of some people, the share of its group at each score, and the share below it."""
        at = weights @ self.to_ties
        totals = at @ self.to_groups
        shares = at / np.where(totals > 0, totals, np.inf)[..., self.group]
        earlier_groups = np.cumsum(totals > 0, axis=-1) - (totals > 0)
        return shares, shares.cumsum(-1) - shares / 2 - earlier_groups[..., self.group]

    def auc(self, cases: np.ndarray, others: np.ndarray) -> np.ndarray:
        """From weights (..., rows). It is NaN for a group that lacks cases or others."""
        (at, _), (present, below) = self._placed(cases), self._placed(others)
        has_both = (at @ self.to_groups > 0) & (present @ self.to_groups > 0)
        return np.where(has_both, ((at * below) @ self.to_groups).round(12).clip(0, 1), np.nan)

    def influence(self, weights: np.ndarray, chance: np.ndarray) -> np.ndarray:
        """Each row's on its group's area, as in DeLong's method."""
        cases, others, group = weights * chance, weights * (1 - chance), self.group[self.tie]
        area = self.auc(cases, others)[group]
        found = np.zeros(len(weights))
        for part, among, beaten in (
            (chance, cases, self._placed(others)[1]),
            (1 - chance, others, 1 - self._placed(cases)[1]),
        ):
            found += (
                part * (beaten[self.tie] - area) / np.bincount(group, among)[group].clip(1e-300)
            )
        return np.nan_to_num(found)
