"""Draws of a classifier's measures, against the recorded label or the true one."""

from collections.abc import Mapping

import numpy as np

from biaslab.auditing.data.people import People
from biaslab.estimands.comparisons import FPR, PRECISION, SELECTION_RATE, TPR, Estimand

from .averages import Totals
from .recorded import JEFFREYS, Share
from .regression import Draws, against_reference


def cell_shares(
    people: People, generator: np.random.Generator, shape: tuple[int, ...]
) -> np.ndarray:
    """Draws of each group's shares, indexed first by the prediction and the recorded label."""
    counts = np.array([[people.count(_cell(people, p, y)) for y in (0, 1)] for p in (0, 1)])
    cells = generator.gamma(
        counts[:, :, None, None] + JEFFREYS, size=(2, 2, *shape, counts.shape[-1])
    )
    return cells / cells.sum((0, 1))


def _cell(people: People, predicted: int, recorded: int) -> np.ndarray:
    assert people.prediction
    return (people.prediction.values == predicted) & (people.outcome.values == recorded)


def as_recorded(cells: np.ndarray) -> Draws:
    return _measures(cells.sum(1), cells[:, 1])


def corrected(
    people: People,
    cells: np.ndarray,
    false_positive: np.ndarray,
    false_negative: np.ndarray,
    generator: np.random.Generator,
) -> Draws:
    """With verified labels, each cell is corrected by its own verified rows.

    Where it has none, errors are taken as unrelated to the prediction.
    """
    predictions = cells.sum(1)
    cases = (cells[:, 1] - false_positive * predictions) / (1 - false_positive - false_negative)
    cases = cases.clip(1e-9 * predictions, (1 - 1e-9) * predictions)
    if not people.verified:
        return _measures(predictions, cases)
    true = np.minimum(np.stack([cases * false_negative, cases * (1 - false_negative)], 1), cells)
    for p, y in np.ndindex(2, 2):
        checked = _cell(people, p, y) & people.checked
        share = Share(people.count(checked & people.verified.values), people.count(checked))
        seen = share.draws(generator, cells.shape[2:-1]) * cells[p, y]
        true[p, y] = np.where(share.people > 0, seen, true[p, y])
        never_wrong = (false_positive if y else false_negative) == 0
        true[p, y] = np.where(never_wrong, y * cells[p, y], true[p, y])
    return _measures(predictions, true.sum(1))


def of_totals(everyone: Totals, flagged: Totals) -> Draws:
    predictions = np.stack([everyone.people - flagged.people, flagged.people])
    cases = np.stack([everyone.cases - flagged.cases, flagged.cases])
    return _measures(predictions / everyone.people, cases / everyone.people)


def _measures(predictions: np.ndarray, cases: np.ndarray) -> Draws:
    """From P(prediction) and P(prediction, label = 1), each indexed by the prediction."""
    others = predictions - cases
    with np.errstate(invalid="ignore"):
        return {
            SELECTION_RATE: predictions[1],
            TPR: cases[1] / cases.sum(0),
            FPR: others[1] / others.sum(0),
            PRECISION: cases[1] / predictions[1],
        }


def with_gaps(measures: Draws, shares: Mapping[Estimand, Share]) -> Draws:
    """A measure of nobody would be its prior alone, so it is NaN."""
    found = {}
    for measure, draws in measures.items():
        found[measure] = np.where(shares[measure].people > 0, draws, np.nan)
        found[measure.gap] = against_reference(found[measure])
    return found
