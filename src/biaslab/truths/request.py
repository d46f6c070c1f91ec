"""One checked request for population values, which `truth` and `solve` share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from biaslab._core.checks import require_known, whole_number
from biaslab._core.errors import InputError
from biaslab._core.provenance import seed_or_new
from biaslab._core.types import Setting
from biaslab.estimands import fairness
from biaslab.estimands.fairness import ClassifierRates, Outcomes
from biaslab.estimands.population import values_at
from biaslab.models.process import Process
from biaslab.simulation.parameters import children_of, require_independent_rows

from .classifiers import Classifier, require_predictor
from .monte_carlo import ROWS, Estimate, LongTable
from .people import Grouping

METHODS = ("auto", "quadrature", "simulation")
FEWEST_ROWS, MOST_ROWS = 1000, 10**11


@dataclass(frozen=True)
class TruthRequest:
    """The checked arguments of `truth`.

    If it is `exact`, quadrature gives every value that does not concern a user's classifier.
    """

    process: Process
    setting: Setting
    grouping: Grouping
    exact: bool
    classifier: Classifier = None
    rows: int = ROWS
    seed: int = 0

    @classmethod
    def checked(
        cls,
        process: Process,
        given: Setting,
        classifier: Classifier = None,
        group: str | Sequence[str] | None = None,
        method: str = "auto",
        rows: int = ROWS,
        seed: int | None = 0,
    ) -> "TruthRequest":
        require_known([method], METHODS, "method")
        setting = process.setting(given, drawn=children_of(process, given))
        if unset := [name for name in process.parameters if setting[name] is None]:
            raise InputError(f"Population values need a number for {unset[0]}, not None.")
        process = process.configured(setting)
        require_independent_rows(process)
        grouping = Grouping.of(process, setting, group)
        has_quadrature = bool(process.population) and grouping.sites == (process.roles.group,)
        if method == "quadrature" and not (has_quadrature and classifier is None):
            subject = (
                "a classifier"
                if has_quadrature
                else f"the {process.name} process with these groups"
            )
            raise InputError(f"There is no quadrature for {subject}. Leave `method` out.")
        if classifier is not None:
            require_predictor(classifier, "The classifier")
        rows = whole_number("rows", rows, FEWEST_ROWS, MOST_ROWS)
        exact = has_quadrature and method != "simulation"
        return cls(process, setting, grouping, exact, classifier, rows, seed_or_new(seed))

    @property
    def rate_names(self) -> list[str]:
        ones = np.ones(len(self.grouping.names))
        return list(fairness.rates_and_gaps(Outcomes(ones, ones, ones), self.grouping.names))

    @property
    def classifier_names(self) -> list[str]:
        ones = np.ones(len(self.grouping.names))
        rates = ClassifierRates(*[ones] * len(ClassifierRates._fields))
        return list(fairness.classifier_values(rates, rates, ones, self.grouping.names))

    @property
    def names(self) -> list[str]:
        return self.rate_names + self.classifier_names

    def is_exact(self, name: str) -> bool:
        return self.exact and (self.classifier is None or name in self.rate_names)

    def values_with(self, name: str) -> dict[str, Estimate]:
        """A quantity, with the others that the same work gives.

        Those are either all the rates and gaps, or all the classifier's measures.
        """
        is_rate = name in self.rate_names
        if self.is_exact(name):
            values = values_at(self.process, self.setting)
            names = self.rate_names if is_rate else self.classifier_names
            return {name: Estimate(float(values[name][0]), 0.0) for name in names}
        table = LongTable(self.process, self.setting, self.grouping, self.rows, self.seed)
        return table.rates_and_gaps() if is_rate else table.classifier_values(self.classifier)
