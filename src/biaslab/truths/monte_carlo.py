"""Population values from one long simulated table, with their Monte Carlo errors.

A seed gives the same noise at every setting, so differences between settings are far more precise
than the values themselves. The errors come from the delete-a-group jackknife: the rows are cut into
consecutive folds, and each fold is left out in turn.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from biaslab._core.errors import InputError, fault
from biaslab._core.types import Setting
from biaslab.estimands import fairness
from biaslab.estimands.fairness import ClassifierRates, Outcomes, Quantities
from biaslab.models.process import Process
from biaslab.models.roles import required
from biaslab.simulation.stream import Question, draw_rows
from biaslab.simulation.tables import Simulation

from .classifiers import Classifier, predictions
from .people import LATENT, Grouping, People, clean_label, confusion, is_label
from .questions import ANSWER, BestScore, WithoutDirectEffect

ROWS = 1_000_000
FOLDS = 200  # enough to estimate each error to within about 5%
OTHER_PEOPLE = 0x2545F4914F6CDD1D  # mixed into the seed


class Estimate(NamedTuple):
    value: float
    mcse: float


class NoBestClassifier(InputError):
    """The model does not say how likely a label is, given the features and the group."""


class Judged(NamedTuple):
    """Some rows of predictions, with their groups and both kinds of label."""

    groups: np.ndarray
    predicted: np.ndarray
    clean: np.ndarray
    observed: np.ndarray


@dataclass(frozen=True)
class LongTable:
    """A table of `rows` rows that stands for the population. It is never held whole."""

    process: Process
    setting: Setting
    grouping: Grouping
    rows: int = ROWS
    seed: int = 0

    def rates_and_gaps(self) -> dict[str, Estimate]:
        names, outcome = self.grouping.names, required(self.process, "outcome")
        if self.process.sites[outcome].shape:
            raise InputError(f"Rates need an outcome of one column, which {outcome} is not.")
        totals = np.zeros((4, len(names) * FOLDS))
        for start, sites in self._answers(WithoutDirectEffect(self.process, self.grouping)):
            cells = self._cells(self.grouping.codes(sites), start)
            labels = (sites[outcome], sites[clean_label(self.process)], sites[ANSWER])
            totals += [np.bincount(cells, weights, totals.shape[1]) for weights in (None, *labels)]

        def values(sums: np.ndarray) -> Quantities:
            people, *labels = sums
            means = (fairness.share(total, people) for total in labels)
            return fairness.rates_and_gaps(Outcomes(*means), names)

        return _jackknife(values, totals.reshape(4, len(names), FOLDS))

    def classifier_values(self, classifier: Classifier = None) -> dict[str, Estimate]:
        """The measures of a classifier, which by default is the best possible one."""
        names, start = self.grouping.names, 0
        counts = np.zeros((2, len(names) * FOLDS, 2, 2))
        for rows in self._best() if classifier is None else self._judged(classifier):
            cells, start = self._cells(rows.groups, start), start + len(rows.groups)
            labels = (rows.clean, rows.observed)
            counts += [confusion(cells, rows.predicted, label, counts.shape[1]) for label in labels]

        def values(cells: np.ndarray) -> Quantities:
            sizes = cells[0].sum((1, 2))
            clean, observed = map(ClassifierRates.of, cells)
            return fairness.classifier_values(clean, observed, sizes / sizes.sum(0), names)

        return _jackknife(values, np.moveaxis(counts.reshape(2, len(names), FOLDS, 2, 2), 2, -1))

    @property
    def _stream(self) -> int:
        """A seed other than the user's, whose table the classifier may have been trained on."""
        return self.seed ^ OTHER_PEOPLE

    def _cells(self, groups: np.ndarray, start: int) -> np.ndarray:
        """For each row, the number of its combination of group and fold."""
        return groups * FOLDS + np.arange(start, start + len(groups)) * FOLDS // self.rows

    def _batches(self, setting: Setting) -> Iterator[range]:
        size = Simulation(self.process, self.rows, self.seed, LATENT, dict(setting)).batch_size
        return (range(start, min(start + size, self.rows)) for start in range(0, self.rows, size))

    def _answers(self, question: Question) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
        process, setting = self.process, self.process.narrowed(self.setting)
        for rows in self._batches(setting):
            sites = draw_rows(
                process, setting, self._stream, rows.start, rows.stop, LATENT, question
            )
            yield rows.start, sites

    def _best(self) -> Iterator[Judged]:
        process = self.process.with_options(self.process.narrowed(self.setting))
        names = clean_label(process), required(process, "outcome")
        if not all(process.revealed.sites[name].may_be_label for name in names):
            raise NoBestClassifier("The outcome is no 0/1 label.")
        try:
            for _, sites in self._answers(BestScore(process, self.grouping)):
                clean, observed = (sites[name] for name in names)
                if not (is_label(clean) and is_label(observed)):
                    raise InputError("The outcome is no 0/1 label.")
                if np.isnan(sites[ANSWER]).any():
                    raise InputError("A feature is computed from hidden noise, so has no density.")
                yield Judged(self.grouping.codes(sites), sites[ANSWER] > 0, clean, observed)
        except InputError as error:
            raise NoBestClassifier(str(error)) from error

    def _judged(self, classifier: Classifier) -> Iterator[Judged]:
        for batch, rows in enumerate(self._batches(self.setting)):
            people = People.drawn(self.process, self.setting, self.grouping, self._stream, rows)
            try:
                predicted = predictions(classifier, people, self.seed + batch, "The classifier")
            except InputError:
                raise
            except Exception as error:
                raise InputError(
                    f"The classifier cannot predict from the features of the {self.process.name} "
                    f"process. {fault(error)}"
                ) from error
            yield Judged(people.groups, predicted, people.clean, people.y.to_numpy())


def _jackknife(
    values: Callable[[np.ndarray], Quantities], folds: np.ndarray
) -> dict[str, Estimate]:
    """`folds` holds each fold's totals along its last axis."""
    whole = folds.sum(-1, keepdims=True)
    estimates = values(np.concatenate([whole, whole - folds], axis=-1))
    return {
        name: Estimate(float(value[0]), float(np.sqrt((FOLDS - 1) * value[1:].var())))
        for name, value in estimates.items()
    }
