"""Every reported quantity against its known truth, with options together on awkward data."""

import itertools

import pytest
from scipy import stats

from tests.auditing import grid


def test_every_allowed_pair_is_in_some_case():
    pairs = {frozenset(pair) for c in grid.CASES for pair in itertools.combinations(c.split(), 2)}
    assert pairs >= grid.ALLOWED_PAIRS
    assert not pairs & grid.CONTRADICTIONS


@pytest.mark.slow
@pytest.mark.parametrize("case", grid.CASES)
def test_every_quantity_is_near_its_truth(case):
    """The limit allows for the number of quantities, and is passed by chance once in 1,000."""
    found = grid.replicated(case, 12_000, [0])
    limit = stats.norm.isf(0.001 / 2 / len(found))
    assert found[found.z.abs() > limit].to_dict("records") == []


@pytest.mark.long
@pytest.mark.parametrize("case", grid.CASES)
def test_intervals_cover_the_truth(case):
    """Each quantity alone may miss the range by three Monte Carlo errors, but not all together."""
    replicates = 100
    found = grid.replicated(case, 3000, range(replicates))
    assert 0.92 <= found.covered.mean() <= 0.98
    by_quantity = found.groupby("quantity").covered.mean()
    assert by_quantity.min() > 0.92 - 3 * (0.92 * 0.08 / replicates) ** 0.5
