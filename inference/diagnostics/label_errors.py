"""Tests of a binary outcome against one-sided label errors in each group.

Each is a score test for a small rate of false positives, or of false negatives, with the
directions that the model's own parameters could absorb projected out (Neyman's C-alpha).
"""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import expit, logit, ndtr

SAME_DIRECTION = 0.98


def tests(
    outcome: np.ndarray, chance: np.ndarray, slopes: np.ndarray, groups: Mapping[str, np.ndarray]
) -> Iterator[tuple[float, str]]:
    """P-values, with what each says. The rows of `slopes` span how the parameters move `chance`."""
    chance = chance.clip(1e-9, 1 - 1e-9)
    spread = np.sqrt(chance * (1 - chance))
    lengths = np.linalg.norm(slopes / spread, axis=1, keepdims=True)
    directions, strengths, _ = np.linalg.svd(
        (slopes / spread / (lengths + 1e-300)).T, full_matrices=False
    )
    absorbed = directions[:, strengths > 1e-4]
    for name, members in groups.items():
        tested = list[np.ndarray]()
        for shift in (-chance, 1 - chance):
            whole = members * shift / spread
            rest = whole - absorbed @ (absorbed.T @ whole)
            length = np.linalg.norm(rest)
            if length > 1e-3 * np.linalg.norm(whole) and all(
                abs(other @ rest) < SAME_DIRECTION * length for other in tested
            ):
                tested.append(rest / length)
                p_value = _two_sided(tested[-1] / spread, outcome, chance)
                yield p_value, f"{name} labels look wrong in one direction more than the other"


def _two_sided(weights: np.ndarray, outcome: np.ndarray, chance: np.ndarray) -> float:
    """For a weighted sum of independent labels, by the saddlepoint, since rare ones skew it."""
    total, odds = weights @ outcome, logit(chance)
    z = total - weights @ chance  # its variance is 1
    if abs(z) < 1.5:
        return float(2 * ndtr(-abs(z)))
    low, high = sorted([0.0, 50 * np.sign(z)])
    for _ in range(30):
        tilt = (low + high) / 2
        tilted = expit(odds + tilt * weights)
        low, high = (tilt, high) if weights @ tilted < total else (low, tilt)
    cumulant = (np.logaddexp(0, odds + tilt * weights) - np.logaddexp(0, odds)).sum()
    root = np.sqrt(2 * max(tilt * total - cumulant, 1e-12))
    score = abs(tilt) * np.sqrt(weights**2 @ (tilted * (1 - tilted)))
    approximate = ndtr(-root - np.log(max(score / root, 1e-300)) / root)
    chernoff = np.exp(-(root**2) / 2)  # a true bound, for where a few rows make up the sum
    return float(min(2 * min(approximate, chernoff), 1))
