"""Whether a numeric outcome suits its regression."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import stdtr

from biaslab.auditing.adjustment.adjusted import Adjusted
from biaslab.auditing.data.people import People
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.design.few_clusters import critical_value
from biaslab.auditing.findings.cautions import about_the_model
from biaslab.auditing.findings.checking import Fit, predictive_check
from biaslab.auditing.regression.fitting import Coefficients
from biaslab.estimands.summaries import Record

FEWEST_VALUES = 10  # different ones, since the top of a short rating scale is no cap
FEWEST_IN_A_PILE, LEAST_SHARE, PILE, NEIGHBOURS = 10, 0.01, 3, 5


def check_of(
    coefficients: Coefficients, adjusted: Adjusted, people: People, prob: float
) -> list[Record]:
    """A band is taken to vary at least as much as its neighbours, since skew can hide a spread."""
    outcome, expected = people.outcome.values, coefficients.mean_scores(people.group, adjusted.X)
    residuals = outcome - expected

    def test(bands: Domain, means: np.ndarray, _: float) -> Fit:
        common = bands.sum(residuals**2).sum() / bands.total.sum() / bands.size
        variance = np.maximum(bands.covariance(bands.influence(residuals)).diagonal(), common)
        sd, dof = np.sqrt(variance.clip(1e-300)), np.minimum(bands.size, bands.clusters - 1).clip(1)
        reach = critical_value(1 - prob, dof) * sd
        return Fit(means - reach, means + reach, 2 * stdtr(dof, -abs(bands.mean(residuals)) / sd))

    return list(predictive_check(adjusted.cells.complete, people.levels, outcome, expected, test))


def cautions(people: People, adjusted: Adjusted, check: Sequence[Record]) -> Iterator[str]:
    advice = "Try transformed covariates or interactions, or leave out --adjust formula."
    if adjusted.balance:
        advice = "The gap may differ between people. For pay, try its logarithm."
    return about_the_model(people, check, advice)


def about_the_amount(people: People) -> Iterator[str]:
    amount, name = people.amount, people.outcome.column
    if amount and amount.offset and not amount.has_ratios:
        yield (
            f"{name} adds a constant before the logarithm, so a gap in percent would change with "
            "the units, and none is given. Audit the amount itself, whose gap is a share of the "
            "reference's average. Or audit who gets any, and then np.log of it among those who do."
        )
    values, place = np.unique(people.outcome.values, return_inverse=True)
    counts = np.bincount(place, people.counts)
    for end, (pile, *beside) in (
        ("highest", counts[::-1][: NEIGHBOURS + 1]),
        ("lowest", counts[: NEIGHBOURS + 1]),
    ):
        is_real = end == "lowest" and values[0] == 0  # many people truly get nothing
        least = max(FEWEST_IN_A_PILE, LEAST_SHARE * counts.sum(), PILE * max(beside))
        if len(values) >= FEWEST_VALUES and pile >= least and not is_real:
            yield (
                f"{pile / counts.sum():.1%} of the people have exactly the {end} value of {name}. "
                "If amounts were capped there, as surveys often cap incomes, the gaps leave out "
                "all that lies beyond the cap, and are likely to be too small."
            )
