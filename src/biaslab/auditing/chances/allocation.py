"""Each row's chance of being verified, by Neyman's allocation on its influence on gamma.

A chance depends only on the group, the covariates and the recorded label. An audit conditions on
those, so it needs to be told nothing about how its verified rows were chosen.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from biaslab.auditing.adjustment.adjusted import Adjusted
from biaslab.auditing.data.people import People
from biaslab.auditing.design.domain import contrasts
from biaslab.auditing.regression.fitting import Method
from biaslab.auditing.regression.fractional import scores_at_mode, solved, with_prior
from biaslab.auditing.regression.noise import AS_RECORDED
from biaslab.inference import DesignMatrix
from biaslab.models.distributions.label import Link

from .imputation import imputed
from .known_rates import given_the_record
from .predictors import Predictors

# Until a group has a pilot: the share of its rarer outcome that is missed, and that is false.
MISSED, FALSE = 0.15, 0.05
SMALLEST_PILOT = 20
AT_RANDOM = 0.15  # of the budget, so that every row has some chance
ROUNDS = 5


class Allocation(NamedTuple):
    """Each row's chance, and the expected sd of each gamma with those chances or random rows."""

    chances: np.ndarray
    sd: np.ndarray
    sd_at_random: np.ndarray
    has_pilot: np.ndarray


def allocate(people: People, adjusted: Adjusted, method: Method, budget: int) -> Allocation:
    """If a row with the influence d on gamma is verified with the chance p, it adds the variance

        d^2 ((c - F)^2 + c (1 - c) / p)

    where c is its chance of being a true case, and F is the regression's prediction.
    """
    domain, X = adjusted.cells.complete, adjusted.X
    has_pilot = people.count(people.checked) >= SMALLEST_PILOT
    case = _without_a_pilot(people, adjusted, method.link)
    if has_pilot.any():
        from_pilot = imputed(people, Predictors(people, [adjusted]), AS_RECORDED, method).mean
        case = np.where(has_pilot[people.group], from_pilot, case)
    solution = solved(method.link, domain, X, case)
    to_gammas = solution.response[:, : domain.groups] @ contrasts(domain.groups)[1:].T
    pulls = DesignMatrix(domain.group, domain.groups, X).scores(to_gammas)
    squares = (pulls * domain.weights[:, None]) ** 2  # as (rows, gammas)
    doubt, is_open = solution.gain**2 * case * (1 - case), domain.among & ~people.checked
    from_the_pilot = (domain.count(people.checked) / domain.people)[people.group]

    def variances(chances: np.ndarray) -> np.ndarray:
        overall = from_the_pilot + (1 - from_the_pilot) * np.where(is_open, chances, 1)
        return (solution.residual**2 + doubt / overall) @ squares

    chances = at_random = _adding_up(is_open * 1.0, budget)
    for _ in range(ROUNDS):
        # Every gamma counts by the share of its variance that a row would remove.
        worth = np.sqrt(doubt * (squares @ (1 / variances(chances)))) * is_open
        aimed = AT_RANDOM * at_random + (1 - AT_RANDOM) * budget * worth / (worth.sum() or 1)
        chances = _adding_up(aimed, budget)
    return Allocation(chances, variances(chances) ** 0.5, variances(at_random) ** 0.5, has_pilot)


def _without_a_pilot(people: People, adjusted: Adjusted, link: str) -> np.ndarray:
    """Each row's chance of being a true case, under typical error rates."""
    domain, recorded = adjusted.cells.complete, people.outcome.values
    rate = (domain.count(recorded) + 0.5) / (domain.people + 1)
    rarer = np.minimum(rate, 1 - rate)
    of_the_rarer = np.array([FALSE * rarer / (1 - rarer), np.full(len(rate), MISSED)])
    error_rates = np.where(rate == rarer, of_the_rarer, of_the_rarer[::-1])
    design = DesignMatrix(domain.group, domain.groups, adjusted.X)
    glm = replace(with_prior(link, design, recorded, domain.weights), error_rates=error_rates)
    prior = Link(link).cdf(scores_at_mode(glm), np)
    return given_the_record(prior, recorded, *error_rates[:, people.group])


def _adding_up(sizes: np.ndarray, budget: int) -> np.ndarray:
    """Chances in proportion to the sizes, except that none can exceed 1."""
    ordered = np.sort(sizes[sizes > 0])[::-1][:budget]
    rest = sizes.sum() - ordered.cumsum() + ordered
    factors = (budget - np.arange(len(ordered))) / rest
    return np.minimum(sizes * factors[(factors * ordered <= 1 + 1e-9).argmax()], 1)


def systematic_sample(
    chances: np.ndarray, order: np.ndarray, budget: int, generator: np.random.Generator
) -> np.ndarray:
    """Exactly `budget` rows at their chances, spread evenly along an order."""
    certain = chances > 1 - 1e-6
    rest, count = order[~certain[order] & (chances[order] > 0)], budget - certain.sum()
    ends = chances[rest].cumsum()
    marks = (np.arange(count) + generator.random()) * ends[-1] / count if count else []
    return np.sort(np.concatenate([np.flatnonzero(certain), rest[np.searchsorted(ends, marks)]]))
