"""Each row's chance of being verified, by Neyman's allocation on its influence on gamma.

A chance depends only on the group, the covariates and the recorded label. An audit conditions on
those, so it needs to be told nothing about how its verified rows were chosen.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from biaslab._core.types import Values
from biaslab.auditing.data.people import People
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.sandwich import row_gradients
from biaslab.auditing.regression.fitting import columns_for, regression_for, rows_of
from biaslab.auditing.regression.noise import AS_RECORDED, Noise
from biaslab.inference.density import pointwise
from biaslab.inference.density.log_density import row_log_likelihood
from biaslab.inference.density.model import checked_model
from biaslab.inference.density.posterior import Posterior
from biaslab.inference.diagnostics.shape import prior_variance
from biaslab.inference.samplers.modes.newton import find_mode
from biaslab.models.process import Process
from biaslab.models.regression.measurement import FALSE_NEGATIVE, FALSE_POSITIVE, Rate, Verified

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


def allocate(people: People, link: str, budget: int) -> Allocation:
    measurement = Verified(slopes=bool(people.design.names.size))
    process = regression_for(people, link, Noise(measurement)).process
    has_pilot = people.count(people.checked) >= SMALLEST_PILOT
    columns = columns_for(people, AS_RECORDED)
    columns |= {"checked": people.checked, "verified": (people.verified or people.outcome).values}
    theta = _likely_parameters(people, process, measurement, columns, has_pilot)

    checked = np.ones(len(people.group), bool)
    as_other, as_case = (
        columns | {"checked": checked, "verified": truth} for truth in (~checked, checked)
    )
    generator = np.random.default_rng(0)
    (case,) = pointwise.over_rows(_chance_of_a_case, process, theta[None], as_case, generator)["p"]
    if_other = row_gradients(process, theta, as_other)
    change = row_gradients(process, theta, as_case) - if_other
    unverified = if_other + case[:, None] * change
    # Its square is the information in a row's true label.
    learnt = change * np.sqrt(case * (1 - case))[:, None]
    known = unverified.T @ unverified + np.diag(
        1 / prior_variance(*checked_model(process, None, None))
    )

    gamma = process.slices["gamma"]

    def covariance_with_gamma(chances: np.ndarray) -> np.ndarray:
        information = known + (learnt.T * (chances + people.checked)) @ learnt
        return np.linalg.inv(information)[:, gamma]

    chances = at_random = _adding_up(~people.checked * 1.0, budget)
    for _ in range(ROUNDS):
        covariance = covariance_with_gamma(chances)
        variances = covariance[gamma].diagonal()
        # Every gamma counts by the share of its variance that a row would remove.
        worth = np.sqrt((learnt @ covariance) ** 2 @ (1 / variances)) * ~people.checked
        aimed = AT_RANDOM * at_random + (1 - AT_RANDOM) * budget * worth / (worth.sum() or 1)
        chances = _adding_up(aimed, budget)
    sd, sd_at_random = (
        covariance_with_gamma(c)[gamma].diagonal() ** 0.5 for c in (chances, at_random)
    )
    return Allocation(chances, sd, sd_at_random, has_pilot)


def _likely_parameters(
    people: People,
    process: Process,
    measurement: Verified,
    columns: dict[str, np.ndarray],
    has_pilot: np.ndarray,
) -> np.ndarray:
    recorded = (people.count(people.outcome.values) + 0.5) / (people.count() + 1)
    fixed: dict[str, float | np.ndarray] = {}
    for group in np.flatnonzero(~has_pilot).tolist():
        rarer = min(recorded[group], 1 - recorded[group])
        missed, wrong = (FALSE_NEGATIVE, FALSE_POSITIVE)[:: 1 if rarer == recorded[group] else -1]
        fixed[Rate(missed, group).site] = MISSED
        fixed[Rate(wrong, group).site] = FALSE * rarer / (1 - rarer)
    if not has_pilot.any():
        fixed |= {site: process.parameters[site] for site in measurement.slope_sites}
    model, held = checked_model(process, None, fixed)
    posterior = Posterior(
        model, held, rows_of(columns, Domain(people.survey, people.group, len(people.levels)))
    )
    return model.with_fixed(posterior.constrain(find_mode(posterior).point), held)[0]


def _chance_of_a_case(process: Process, values: Values, columns: Values, key: jax.Array) -> Values:
    other, case = (
        row_log_likelihood(
            process, values, {**columns, "verified": jnp.full_like(columns["Y"], truth)}
        )
        for truth in (0, 1)
    )
    return {"p": jax.nn.sigmoid(case - other)}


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
