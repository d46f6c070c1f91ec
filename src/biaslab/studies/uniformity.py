"""Whether ranks are uniform, by a simultaneous test of their ECDF (Säilynoja et al., 2022)."""

import functools

import numpy as np
from scipy.special import bdtr, bdtrc

RANKS = 100  # so 99 draws, which at an ESS of 400 or more are as good as independent
SHARES = np.arange(1, RANKS) / RANKS
NULL_SAMPLES = 20_000


def cumulative(ranks: np.ndarray) -> np.ndarray:
    return np.bincount(ranks, minlength=RANKS).cumsum()[:-1]


def _tail(count: np.ndarray, total: int, share: np.ndarray | float) -> np.ndarray:
    return np.minimum(bdtr(count, total, share), bdtrc(count - 1, total, share))


@functools.lru_cache(maxsize=8)
def _null(total: int) -> np.ndarray:
    """The test statistic's sorted null distribution. The statistic is the smallest tail chance."""
    counts = np.random.default_rng(0).multinomial(total, np.full(RANKS, 1 / RANKS), NULL_SAMPLES)
    smallest = np.ones(NULL_SAMPLES)
    for column, share in zip(counts.cumsum(1).T, SHARES, strict=False):
        seen = np.arange(column.min(), column.max() + 1)  # far fewer than the samples
        smallest = np.minimum(smallest, _tail(seen, total, share)[column - seen[0]])
    return np.sort(smallest)


def _p_value(tail: np.ndarray, total: int) -> np.ndarray:
    simulated = (1 + _null(total).searchsorted(tail, "right")) / (1 + NULL_SAMPLES)
    # The union bound over both tails of every point is sharper where the simulation runs out.
    return np.minimum(simulated, 2 * len(SHARES) * tail)


def uniformity_p_value(ranks: np.ndarray) -> float:
    return float(_p_value(_tail(cumulative(ranks), len(ranks), SHARES).min(), len(ranks)))


def band(total: int, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest cumulative counts whose p-value is at least `level`."""
    ends, reach = [], 3 + 4 * total**0.5
    for share in SHARES:
        counts = np.arange(
            max(int(total * share - reach), 0), min(int(total * share + reach), total) + 1
        )
        ends.append(counts[_p_value(_tail(counts, total, share), total) >= level][[0, -1]])
    lowest, highest = np.transpose(ends)
    return lowest, highest
