"""Carrying mixtures from the prior to the posterior, by raising the likelihood's power.

The power is counted in rows: at 10, the likelihood weighs as much as ten rows would. A low power
is scored on a sample of the rows, which is several times as many as it is worth.
"""

from typing import NamedTuple

import numpy as np

from biaslab.inference.density.posterior import TILE_ROWS
from biaslab.inference.samplers import surrogate
from biaslab.inference.samplers.requests import ScoreRequest, Steps
from biaslab.inference.samplers.student import StudentMixture, capped, efficiency, normalised

KEPT = 0.35  # of the effective points, by each rise in the power
LEAST_EFFICIENCY = 0.06
ROWS_PER_POWER, GROWTH = 8, 4
MOST_ROUNDS = 120
LOST = 1e-6  # a component with less of the mass is put to use elsewhere
LOCAL_SPAN = 0.2  # of the prior's mass, either side of a first component's centre
ROUGH = surrogate.Accuracy(tolerance=0.5)


class Search(NamedTuple):
    """How many independent populations, and the points a round and components of each."""

    populations: int
    points: int
    components: int


def _spread_over(
    prior: np.ndarray, components: int, generator: np.random.Generator
) -> StudentMixture:
    """Components across the prior, each as wide as it is there, so that a spike gets its own."""
    ordered = np.sort(prior, axis=0)
    places = generator.permuted(np.tile(np.arange(components), (prior.shape[1], 1)), axis=1).T
    levels = 0.1 + 0.8 * (places + generator.random(places.shape)) / components

    def at(levels: np.ndarray) -> np.ndarray:
        return np.take_along_axis(ordered, (levels.clip(0.02, 0.98) * len(ordered)).astype(int), 0)

    widths = np.maximum(at(levels + LOCAL_SPAN) - at(levels - LOCAL_SPAN), 1e-12)
    factors = 0.7 * widths[:, None] * np.eye(prior.shape[1])
    return StudentMixture(np.full(components, 1 / components), at(levels), factors)


def _next_power(log_weights: np.ndarray, per_row: np.ndarray, power: float, most: float) -> float:
    """The highest power that leaves enough effective points, from weights at the present one."""
    possible = np.isfinite(log_weights)
    if not possible.any():
        return power
    log_weights, per_row = log_weights[possible], per_row[possible]

    def efficiency_after(rise: float) -> float:
        return efficiency(normalised(log_weights + rise * per_row))

    now = efficiency_after(0)
    wanted = max(KEPT * now, min(LEAST_EFFICIENCY, 0.8 * now))
    if efficiency_after(most - power) >= wanted:
        return most
    low, high = np.log(power / 100 or 1e-30), np.log(most - power)
    while high - low > 0.1:
        middle = (low + high) / 2
        low, high = (middle, high) if efficiency_after(np.exp(middle)) >= wanted else (low, middle)
    return min(power + float(np.exp(low)), most)


def _rows_for(power: float, n: int) -> int:
    rows = TILE_ROWS * max(round(ROWS_PER_POWER * GROWTH * power / TILE_ROWS), 1)
    return n if 1.5 * rows >= n else rows


def anneal(
    prior: np.ndarray, n: int, search: Search, single: bool, generator: np.random.Generator
) -> Steps[list[StudentMixture]]:
    """A mixture for each population, fitted to the posterior. They share only their powers."""
    mixtures = [
        _spread_over(prior, search.components, generator) for _ in range(search.populations)
    ]
    power, barren = 0.0, 0
    for _ in range(MOST_ROUNDS):
        clouds, sources = zip(
            *(mixture.draw(generator, search.points) for mixture in mixtures), strict=True
        )
        rows = _rows_for(power, n)
        components = np.concatenate(
            [population * search.components + drawn for population, drawn in enumerate(sources)]
        )
        many = rows >= surrogate.LEAST_ROWS
        clusters = StudentMixture.pooled(mixtures).clusters()[components] if many else components
        request = ScoreRequest(np.concatenate(clouds), rows, single)
        scores = yield from surrogate.score(request, clusters, ROUGH, generator)
        possible = np.isfinite(scores.log_posterior)
        if not possible.any():  # look farther afield
            if (barren := barren + 1) > 6:
                break
            mixtures = [mixture._replace(factors=3 * mixture.factors) for mixture in mixtures]
            continue

        memberships, log_proposals = zip(
            *map(StudentMixture.memberships, mixtures, clouds), strict=True
        )
        per_row = np.where(possible, scores.log_likelihood / rows, 0).reshape(len(clouds), -1)
        at_zero = (
            np.where(possible, scores.log_prior, -np.inf).reshape(len(clouds), -1) - log_proposals
        )
        most = n if rows == n else max(rows / ROWS_PER_POWER, power * 1.01)
        power = min(
            _next_power(weights + power * gains, gains, power, most)
            for weights, gains in zip(at_zero, per_row, strict=True)
        )
        for population, (cloud, members) in enumerate(zip(clouds, memberships, strict=True)):
            weights = capped(normalised(at_zero[population] + power * per_row[population]), 0.05)
            mixtures[population] = _guarded(
                mixtures[population].fitted(cloud, weights, 2, members), generator
            )
        if power == n:
            break
    return mixtures


def _guarded(mixture: StudentMixture, generator: np.random.Generator) -> StudentMixture:
    """With more points for minor components, since one of them may yet hold the best mode."""
    mixture = mixture.without(mixture.shares < LOST).grown(len(mixture.shares), generator)
    roots = np.sqrt(mixture.shares)
    return mixture._replace(shares=roots / roots.sum()).with_floor(0.2)
