"""All that is known of a row, as predictors of a value that only some rows have.

Every column that the user named is here, so the choice of rows to verify may depend on any of them.
A column's size is its coefficient's prior standard deviation, in log odds.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from biaslab._core.resources import require_memory
from biaslab.auditing.adjustment.adjusted import Adjusted, Cells
from biaslab.auditing.adjustment.coding import FARTHEST, coded
from biaslab.auditing.data.factors import Variable
from biaslab.auditing.data.people import People
from biaslab.auditing.data.selection import MOST_CELLS
from biaslab.auditing.regression.fractional import scores_at_mode, with_prior
from biaslab.inference import DesignMatrix, distinct_rows, in_row_chunks

KNOT = 0.7  # standard deviations from the mean, at which a quantity's effect may bend
MOST_PRODUCTS, MOST_BENDING = 60, 8


class Prior(NamedTuple):
    """Standard deviations of a column's effect, its bends, and how it varies between people."""

    effect: float
    bend: float = 0.0
    by_record: float = 0.0
    by_group: float = 0.0
    by_both: float = 0.0


RISK = Prior(effect=1.0, by_record=0.4, by_group=0.3)
COVARIATE = Prior(effect=0.7, bend=0.5, by_record=0.5, by_group=0.3, by_both=0.3)
NAMED = Prior(effect=2.0, bend=0.8, by_record=0.8, by_group=0.5, by_both=0.7)
NAMED_LEVELS = Prior(effect=1.5, by_record=0.8, by_group=0.6, by_both=1.2)
CLUSTER_SD = 0.4

# The sd of a term for each combination of these. Errors may fall on one group in one place, which
# is just what an audit is to find.
CELL_TERMS = {
    ("record",): 2.0,
    ("group",): 0.8,
    ("group", "record"): 1.0,
    ("prediction",): 1.5,
    ("prediction", "record"): 0.6,
    ("prediction", "group"): 0.5,
    ("prediction", "group", "record"): 0.3,
    ("section",): 0.4,
    ("section", "record"): 0.4,
    ("section", "group"): 0.5,
    ("section", "prediction"): 0.3,
    ("section", "group", "record"): 0.4,
    ("complete", "record"): 0.3,
    ("complete", "group", "record"): 0.3,
}


class Predictors:
    """Cells of rows, whose levels have a joint prior, and `blocks` of columns with their priors."""

    def __init__(self, people: People, adjusted: Sequence[Adjusted]) -> None:
        self.people, known = people, people.known
        self.factors = {"group": people.group, "record": people.outcome.values}
        if people.prediction:
            self.factors["prediction"] = np.where(known.prediction, people.prediction.values, 2)
        if people.by:
            self.factors["section"] = people.by.section
        if people.raw_covariates:
            self.factors["complete"] = known.complete
        self.first, self.cell = distinct_rows(list(self.factors.values()))

        self.blocks = _of_the_covariates(people, adjusted)
        named = dict(people.selection.named)
        if people.score:
            named[people.score.title] = np.where(known.score, people.score.values, np.nan)
        if people.survey.is_weighted:
            self.blocks.append((coded(np.log(people.survey.weight)), NAMED._replace(by_both=0)))
        for values in named.values():
            is_levels = isinstance(values, pd.Categorical)
            self.blocks.append((coded(values), NAMED_LEVELS if is_levels else NAMED))
            if not is_levels and np.isnan(values).any():
                self.blocks.append((1.0 * np.isnan(values)[:, None], NAMED_LEVELS))
        stratum, cluster = people.survey.stratum, people.survey.cluster
        if np.ptp(stratum):
            self.blocks.append(_shared(coded(pd.Categorical(stratum)), NAMED_LEVELS))
        self.clusters = [] if cluster is None else [coded(pd.Categorical(cluster)) * CLUSTER_SD]

    @property
    def cell_covariance(self) -> np.ndarray:
        alike = {
            name: np.equal.outer(values[self.first], values[self.first])
            for name, values in self.factors.items()
        }
        terms = (
            sd**2 * np.all([alike[name] for name in names], axis=0)
            for names, sd in CELL_TERMS.items()
            if alike.keys() >= {*names}
        )
        return sum(terms, 1e-4 * np.eye(len(self.first)))

    @property
    def given_the_record(self) -> np.ndarray:
        """The columns of a regression whose cells hold the recorded label, in single precision."""
        people, groups = self.people, len(self.people.levels)

        def lines_of(rows: slice) -> Iterator[np.ndarray]:
            record = (people.outcome.values[rows] - 0.5).astype(np.float32)
            members = np.arange(groups)[:, None] == people.group[rows]
            yield np.empty((0, len(record)))
            yield from (columns[rows].T for columns in self.clusters)
            for block, prior in self.blocks:
                columns = np.ascontiguousarray(block[rows].T, np.float32)
                terms = [(prior.effect, columns), (prior.by_record, columns * record)]
                if len(columns) <= MOST_BENDING:
                    hinges = (columns - KNOT, -columns - KNOT)
                    terms += [(prior.bend, hinge.clip(0)) for hinge in hinges]
                if len(columns) * groups <= (
                    MOST_CELLS if prior is NAMED_LEVELS else MOST_PRODUCTS
                ):
                    crossed = (columns[:, None] * members).reshape(-1, len(record))
                    terms += [(prior.by_group, crossed), (prior.by_both, crossed * record)]
                yield from (sd * term for sd, term in terms if sd)

        shape = len(people.group), sum(map(len, lines_of(slice(1))))
        what, advice = "A correction by verified labels", "Use a sample of the unverified rows."
        require_memory(5 * math.prod(shape), what, advice)
        X = np.empty(shape, np.float32)

        def fill(rows: slice) -> None:
            X[rows] = np.vstack(list(lines_of(rows)), dtype=np.float32).T

        list(in_row_chunks(fill, len(X), 2048))
        return X

    @property
    def of_the_true_label(self) -> np.ndarray:
        """The columns of a regression that has a level for each group, and not the record.

        Clusters are left out, since sampling so many coefficients would be slow.
        """
        columns = [prior.effect * block for block, prior in self.blocks]
        for names, sd in CELL_TERMS.items():
            if self.factors.keys() >= {*names} and "record" not in names and names != ("group",):
                _, term = distinct_rows([self.factors[name] for name in names])
                columns.append(sd * coded(pd.Categorical(term)))
        return np.hstack([np.empty((len(self.cell), 0)), *columns])


def _of_the_covariates(
    people: People, adjusted: Sequence[Adjusted]
) -> list[tuple[np.ndarray, Prior]]:
    """The recorded labels of all the rows show which mixture of covariates matters most."""
    by_name: dict[str, np.ndarray] = {}
    curves = []
    for each in adjusted:
        by_name |= dict(zip(each.controls.design.names.tolist(), each.X.T, strict=False))
        flexible = (
            each if each.balance else Adjusted.of(each.cells, each.controls, people.outcome.values)
        )
        if flexible.balance:
            curves += [flexible.balance.columns, flexible.balance.trend]
    if not by_name:
        return []
    complete = people.known.complete[:, None]
    X, added = (
        np.column_stack(part).clip(-FARTHEST, FARTHEST) * complete
        for part in (list(by_name.values()), curves)
    )
    cells: Cells = adjusted[0].cells
    design = DesignMatrix(people.group, cells.groups, np.hstack([X, added]))
    glm = with_prior("logit", design, people.outcome.values, cells.complete.kish_weights)
    risk = scores_at_mode(glm)[:, None]
    risk = (risk - cells.complete.means(risk)[people.group]) * complete
    raw: list[Variable] = list(people.raw_covariates.values())
    blocks = [(risk.clip(-2 * FARTHEST, 2 * FARTHEST), RISK), _shared(X, COVARIATE)]
    blocks.append(_shared(added, Prior(effect=0.5, by_record=0.3)))
    if raw:  # an incomplete row still has some of its covariates
        blocks.append(_shared(np.hstack(list(map(coded, raw))) * ~complete, Prior(1.0, 0, 0.5)))
    return blocks


def _shared(columns: np.ndarray, prior: Prior) -> tuple[np.ndarray, Prior]:
    """Many columns share the variance that two would have."""
    return columns * min((2 / max(columns.shape[1], 1)) ** 0.5, 1), prior
