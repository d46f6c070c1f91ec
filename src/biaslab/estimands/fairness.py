"""Rates, gaps and a classifier's measures, for any number of groups.

The same definitions serve for quadrature, simulation and held-out tables. Arrays have the groups
along their first axis, with the reference first, and may have any further axes.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Quantities = dict[str, np.ndarray]

GAPS = ("gap", "gap_features", "gap_direct", "gap_noise")
RATES_AND_GAPS = ("rate_0", "rate_1", *GAPS)
SIGNED = (*GAPS, "gap_clean")


class Outcomes(NamedTuple):
    """Each group's mean label: as recorded, clean, and clean without the direct effect."""

    observed: np.ndarray
    clean: np.ndarray
    without_direct: np.ndarray


class ClassifierRates(NamedTuple):
    """Each rate by group. It is NaN for a group that has nobody in the denominator."""

    accuracy: np.ndarray
    selection_rate: np.ndarray
    tpr: np.ndarray
    fpr: np.ndarray
    precision: np.ndarray

    @classmethod
    def of(cls, cells: np.ndarray) -> "ClassifierRates":
        """From counts or probabilities, indexed [group, predicted, label]."""
        everyone, selected = cells.sum((1, 2)), cells[:, 1].sum(1)
        return cls(
            accuracy=share(cells[:, 0, 0] + cells[:, 1, 1], everyone),
            selection_rate=share(selected, everyone),
            tpr=share(cells[:, 1, 1], cells[:, :, 1].sum(1)),
            fpr=share(cells[:, 1, 0], cells[:, :, 0].sum(1)),
            precision=share(cells[:, 1, 1], selected),
        )


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.full(np.shape(whole), np.nan), where=whole != 0)


def by_group(name: str, values: np.ndarray, groups: Sequence[str]) -> Quantities:
    return {f"{name}_{group}": value for group, value in zip(groups, values, strict=True)}


def by_contrast(name: str, values: np.ndarray, groups: Sequence[str]) -> Quantities:
    """The second group's contrast has the bare name. With more groups, each gets a suffix too."""
    return {name: values[1]} | (by_group(name, values[1:], groups[1:]) if len(groups) > 2 else {})


def rates_and_gaps(outcomes: Outcomes, groups: Sequence[str]) -> Quantities:
    observed, clean, without_direct = outcomes
    gap, gap_clean, gap_direct = observed - observed[0], clean - clean[0], clean - without_direct
    contrasts = {
        "gap": gap,
        "ratio": share(observed, np.broadcast_to(observed[0], observed.shape)),
        "gap_features": gap_clean - gap_direct,
        "gap_direct": gap_direct,
        "gap_noise": gap - gap_clean,
        "gap_clean": gap_clean,
    }
    quantities = by_group("rate", observed, groups)
    for name, values in contrasts.items():
        quantities |= by_contrast(name, values, groups)
    return quantities | by_group("rate_clean", clean, groups)


def classifier_values(
    clean: ClassifierRates, observed: ClassifierRates, shares: np.ndarray, groups: Sequence[str]
) -> Quantities:
    """The measures that `truth` gives for a classifier, against each kind of label."""
    quantities = by_group("selection_rate", clean.selection_rate, groups)
    for kind, rates in (("clean", clean), ("observed", observed)):
        quantities[f"accuracy_{kind}"] = np.where(shares > 0, shares * rates.accuracy, 0).sum(0)
        for name in ("accuracy", "tpr", "fpr"):
            quantities |= by_group(f"{name}_{kind}", getattr(rates, name), groups)
    return dict(sorted(quantities.items()))


def of_a_classifier(name: str) -> bool:
    """Whether a name is among `classifier_values`, for any groups."""
    return re.match(r"selection_rate_|(accuracy|tpr|fpr)_(clean|observed)", name) is not None


def fairness_measures(counts: np.ndarray, groups: Sequence[str]) -> Quantities:
    """The measures that `evaluate` offers, from counts indexed [group, predicted, label]."""
    overall, each = ClassifierRates.of(counts.sum(0, keepdims=True)), ClassifierRates.of(counts)
    quantities: Quantities = {}
    for name, (everyone,), rates in zip(ClassifierRates._fields, overall, each, strict=True):
        quantities |= {name: everyone, **by_contrast(f"{name}_gap", rates - rates[0], groups)}
        quantities |= by_group(name, rates, groups)
    return quantities
