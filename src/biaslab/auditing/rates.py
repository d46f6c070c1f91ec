"""Rates that need no regression: the recorded outcome's, and a classifier's, by group.

Each is a conjugate posterior under Jeffreys's prior, with draws of shape (chains, draws, groups).
"""

import numpy as np

from .data.people import People

JEFFREYS = 0.5
MEASURES = ("selection_rate", "tpr", "fpr", "precision")


def _share(
    hits: np.ndarray, total: np.ndarray, generator: np.random.Generator, shape: tuple[int, ...]
) -> np.ndarray:
    return generator.beta(hits + JEFFREYS, total - hits + JEFFREYS, (*shape, len(hits)))


def recorded_rates(
    people: People, generator: np.random.Generator, shape: tuple[int, ...]
) -> dict[str, np.ndarray]:
    rate = _share(people.count(people.outcome.values), people.count(), generator, shape)
    return {"rate": rate, "gap": rate - rate[..., :1], "ratio": rate / rate[..., :1]}


def classifier_measures(
    people: People,
    error_rates: tuple[np.ndarray, np.ndarray] | None,
    generator: np.random.Generator,
    shape: tuple[int, ...],
) -> dict[str, np.ndarray]:
    """Measures against the true label, and as `_naive` against the recorded one if they differ.

    With verified labels, each cell of group, prediction and recorded label is corrected by its
    own verified rows. Where it has none, errors are taken as unrelated to the prediction.
    """
    assert people.prediction
    predicted, recorded = people.prediction.values, people.outcome.values
    masks = [[(predicted == p) & (recorded == y) for y in (0, 1)] for p in (0, 1)]
    counts = np.array([[people.count(mask) for mask in row] for row in masks])
    cells = generator.gamma(
        counts[:, :, None, None] + JEFFREYS, size=(2, 2, *shape, counts.shape[-1])
    )
    cells /= cells.sum((0, 1))
    predictions = cells.sum(1)
    naive = _measures(predictions, cells[:, 1])
    measured = {
        "tpr": counts[:, 1].sum(0),
        "fpr": counts[:, 0].sum(0),
        "precision": counts[1].sum(0),
    }
    for name, people_measured in measured.items():
        naive[name] = np.where(people_measured > 0, naive[name], np.nan)  # or it is the prior
        naive[f"{name}_gap"] = naive[name] - naive[name][..., :1]
    if error_rates is None:
        return naive

    false_positive, false_negative = error_rates
    positives = (cells[:, 1] - false_positive * predictions) / (1 - false_positive - false_negative)
    positives = positives.clip(1e-9 * predictions, (1 - 1e-9) * predictions)
    if people.verified:
        implied = np.stack([positives * false_negative, positives * (1 - false_negative)], axis=1)
        true = np.minimum(implied, cells)
        for p, y in np.ndindex(2, 2):
            checked = masks[p][y] & people.checked
            seen = people.count(checked)
            share = _share(people.count(checked & people.verified.values), seen, generator, shape)
            true[p, y] = np.where(seen > 0, share * cells[p, y], true[p, y])
            never_wrong = (false_positive if y else false_negative) == 0
            true[p, y] = np.where(never_wrong, y * cells[p, y], true[p, y])
        positives = true.sum(1)
    return _measures(predictions, positives) | {f"{name}_naive": own for name, own in naive.items()}


def _measures(predictions: np.ndarray, positives: np.ndarray) -> dict[str, np.ndarray]:
    """From P(prediction) and P(prediction, label = 1), each indexed by the prediction."""
    negatives = predictions - positives
    found = {
        "selection_rate": predictions[1],
        "tpr": positives[1] / positives.sum(0),
        "fpr": negatives[1] / negatives.sum(0),
        "precision": positives[1] / predictions[1],
    }
    return found | {f"{name}_gap": own - own[..., :1] for name, own in found.items()}
