"""Population values from one long table, with their Monte Carlo errors.

A seed gives the same noise at every setting, so differences between settings are far more precise
than the values themselves. Errors come from the jackknife, leaving out one run of rows at a time.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from biaslab._core.errors import InputError, fault
from biaslab._core.types import Setting
from biaslab.estimands import fairness
from biaslab.estimands.fairness import ClassifierRates, Outcomes, Quantities
from biaslab.models.process import Process
from biaslab.models.roles import required
from biaslab.simulation.stream import Question, draw_rows
from biaslab.simulation.tables import Simulation

from .classifiers import predictions
from .people import LATENT, Grouping, People, clean_label, confusion, is_label
from .questions import ANSWER, BestScore, WithoutDirectEffect

ROWS = 1_000_000
RUNS = 200  # so an error is itself good to 5%
OTHER_PEOPLE = 0x2545F4914F6CDD1D


class Estimate(NamedTuple):
    value: float
    mcse: float


class NoBestClassifier(InputError):
    """The model does not say how likely a label is, given the features and the group."""


class Judged(NamedTuple):
    """Rows of predictions, with what they are judged by."""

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
        totals = np.zeros((4, len(names) * RUNS))
        for start, sites in self._answers(WithoutDirectEffect(self.process, self.grouping)):
            cells = self._cells(self.grouping.codes(sites), start)
            labels = (sites[outcome], sites[clean_label(self.process)], sites[ANSWER])
            totals += [np.bincount(cells, weights, totals.shape[1]) for weights in (None, *labels)]

        def values(sums: np.ndarray) -> Quantities:
            means = (fairness.share(total, sums[0]) for total in sums[1:])
            return fairness.rates_and_gaps(Outcomes(*means), names)

        return _jackknife(values, totals.reshape(4, len(names), RUNS))

    def classifier_values(self, classifier: Any = None) -> dict[str, Estimate]:
        """By default, of the best classifier."""
        names, start = self.grouping.names, 0
        counts = np.zeros((2, len(names) * RUNS, 2, 2))
        for rows in self._best() if classifier is None else self._judged(classifier):
            cells, start = self._cells(rows.groups, start), start + len(rows.groups)
            labels = (rows.clean, rows.observed)
            counts += [confusion(cells, rows.predicted, label, counts.shape[1]) for label in labels]

        def values(cells: np.ndarray) -> Quantities:
            sizes = cells[0].sum((1, 2))
            clean, observed = map(ClassifierRates.of, cells)
            return fairness.classifier_values(clean, observed, sizes / sizes.sum(0), names)

        return _jackknife(values, np.moveaxis(counts.reshape(2, len(names), RUNS, 2, 2), 2, -1))

    @property
    def _stream(self) -> int:
        """Not the seed's own table, on whose first rows a classifier may have been trained."""
        return self.seed ^ OTHER_PEOPLE

    def _cells(self, groups: np.ndarray, start: int) -> np.ndarray:
        """A number for each combination of a group and a run."""
        return groups * RUNS + np.arange(start, start + len(groups)) * RUNS // self.rows

    def _batches(self, setting: Setting) -> Iterator[range]:
        size = Simulation(self.process, self.rows, self.seed, LATENT, dict(setting)).batch_size
        return (range(at, min(at + size, self.rows)) for at in range(0, self.rows, size))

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

    def _judged(self, classifier: Any) -> Iterator[Judged]:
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


def _jackknife(values: Callable[[np.ndarray], Quantities], runs: np.ndarray) -> dict[str, Estimate]:
    """`runs` holds each run's totals along its last axis."""
    whole = runs.sum(-1, keepdims=True)
    found = values(np.concatenate([whole, whole - runs], axis=-1))
    return {
        name: Estimate(float(value[0]), float(np.sqrt((RUNS - 1) * value[1:].var())))
        for name, value in found.items()
    }
