"""The `truth` and `solve` functions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from biaslab._core.checks import real_number, require_known
from biaslab._core.errors import InputError
from biaslab.estimands.summaries import Record, plain
from biaslab.io.display import Tabulated
from biaslab.models.keywords import unambiguous
from biaslab.models.lookup import resolve
from biaslab.models.process import Process

from . import solving
from .classifiers import Classifier
from .monte_carlo import ROWS, Estimate, NoBestClassifier
from .request import TruthRequest

MCSE = "_mcse"


class Truths(dict[str, float], Tabulated):
    """The population values that `truth` returns, as a dictionary by name.

    If any value is simulated, each has its Monte Carlo standard error under a name such as
    `gap_mcse`.

    Attributes:
        warnings: Sentences that say which values are left out, and why.
    """

    warnings: Sequence[str] = ()
    __str__ = Tabulated.__repr__

    @classmethod
    def of(cls, estimates: Mapping[str, Estimate], with_errors: bool) -> "Truths":
        errors = {name + MCSE: estimate.mcse for name, estimate in estimates.items()}
        values = {name: estimate.value for name, estimate in estimates.items()}
        return cls(values | errors if with_errors else values)

    def summary(self) -> pd.DataFrame:
        """Arrange the values as a table.

        Returns:
            A data frame with a row for each quantity. It holds the `value` and its Monte Carlo
            standard error, `mcse`, which is 0 for a value found by quadrature.
        """
        names = pd.Index([name for name in self if not name.endswith(MCSE)], name="quantity")
        rows = [(self[name], self.get(name + MCSE, 0.0)) for name in names]
        return pd.DataFrame(rows, names, ["value", "mcse"])

    def to_dict(self) -> Record:
        """Return the values as a plain dictionary, as `biaslab truth --json` prints it."""
        return plain(self | ({"warnings": self.warnings} if self.warnings else {}))

    def compact(self) -> pd.DataFrame:
        """Return the table that is printed, with every cell as text."""
        table = self.summary().map("{:z.6f}".format, na_action="ignore").fillna("-")
        is_simulated = "gap" + MCSE in self
        return (table if is_simulated else table[["value"]]).reset_index()


@unambiguous
def truth(
    process: str | Process,
    *,
    classifier: Classifier = None,
    group: str | Sequence[str] | None = None,
    method: str = "auto",
    rows: int = ROWS,
    seed: int | None = 0,
    **setting: Any,
) -> Truths:
    """Compute the true outcome rates, gaps and classifier measures of a process's population.

    These are the known answers against which to judge an estimate from a simulated table. A gap is
    group 1 minus group 0. With more groups, `gap_2` and so on compare each with group 0.

    Args:
        process: The name of a built-in process, such as "noisy" or "selected+noise", or a `Process`
            of your own.
        classifier: The classifier to judge. It is a fitted object with `predict(X)`, or a function
            of X, and must predict 0 or 1. X holds the features, as `to_sklearn` gives them, and an
            argument called `sensitive_features` gets the groups. By default it is the best possible
            classifier of the clean label from the features and the group.
        group: The column that defines the groups, if not the process's own. With several columns,
            each combination of their levels is a group.
        method: "quadrature" integrates numerically, and "simulation" draws a long table. "auto"
            uses quadrature where the process allows it.
        rows: How many people a simulation draws. Four times as many halve the errors.
        seed: The seed of a simulation. With one seed, every setting has the same noise, so
            differences between settings are more precise than the values.
        **setting: Values for the parameters and options of the process. The rest keep their
            defaults.

    Returns:
        A dictionary of numbers, which also has a `summary()` method and `warnings`. `rate_0` and
        `rate_1` are the groups' rates of the recorded outcome, and `gap` and `ratio` compare them.
        The gap is the sum of `gap_features`, which comes through the features, `gap_direct`, which
        is the group's direct effect, and `gap_noise`, which comes from wrong labels. Names such as
        `tpr_clean_1` and `tpr_observed_1` score the classifier in group 1, against the clean and
        the recorded labels. If any value is simulated, each has its Monte Carlo standard error
        under a name such as `gap_mcse`.
    """
    request = TruthRequest.checked(resolve(process), setting, classifier, group, method, rows, seed)
    estimates, warnings = request.values_with("gap"), []
    try:
        estimates |= request.values_with("accuracy_clean")
    except NoBestClassifier as reason:
        warnings.append(f"The best classifier's measures are left out. {reason}")
    truths = Truths.of(estimates, with_errors=not request.is_exact("accuracy_clean"))
    truths.warnings = warnings
    return truths


@unambiguous
def solve(
    process: str | Process,
    parameter: str,
    *,
    classifier: Classifier = None,
    group: str | Sequence[str] | None = None,
    method: str = "auto",
    rows: int = ROWS,
    seed: int | None = 0,
    **target_and_setting: Any,
) -> float:
    """Find the value of a parameter at which a population quantity meets a target.

    For example, `solve("linear", "gamma", gap=0.1)` finds the gamma that gives a gap of 0.1.

    Args:
        process: The name of a built-in process, such as "noisy" or "selected+noise", or a `Process`
            of your own.
        parameter: The name of the parameter to solve for.
        classifier: The classifier to judge. It is a fitted object with `predict(X)`, or a function
            of X, and must predict 0 or 1. X holds the features, as `to_sklearn` gives them, and an
            argument called `sensitive_features` gets the groups. By default it is the best possible
            classifier of the clean label from the features and the group.
        group: The column that defines the groups, if not the process's own. With several columns,
            each combination of their levels is a group.
        method: "quadrature" integrates numerically, and "simulation" draws a long table. "auto"
            uses quadrature where the process allows it.
        rows: How many people a simulation draws. Four times as many halve the errors.
        seed: The seed of a simulation. With one seed, every setting has the same noise, so
            differences between settings are more precise than the values.
        **target_and_setting: One quantity of `truth` with the value that it should have, and any
            values for the other parameters and options of the process.

    Returns:
        The value of the parameter. If several meet the target, it is the one nearest zero. A value
        that was found by simulation has its Monte Carlo standard error as the attribute `mcse`.

    Raises:
        InputError: If no value meets the target. The message gives the range that can be reached.
    """
    process = resolve(process)
    require_known([parameter], process.parameters, f"parameter of the {process.name} process:")
    known = {**process.parameters, **process.options}
    given = {name: value for name, value in target_and_setting.items() if name in known}
    targets = {name: value for name, value in target_and_setting.items() if name not in known}
    site = process.configured(given).sites[parameter]
    if site.shape:
        raise InputError(f"solve finds one number, and {parameter} is a vector.")
    start = {parameter: site.typical} if process.parameters[parameter] is None else {}
    request = TruthRequest.checked(process, given | start, classifier, group, method, rows, seed)
    require_known(targets, [*known, *request.names], "parameter or quantity")
    if len(targets) != 1 or parameter in given:
        raise InputError(f"Give one target, such as gap=0.1, and no value for {parameter}.")
    ((quantity, wanted),) = targets.items()
    equation = solving.Equation(
        request, parameter, quantity, real_number(quantity, wanted, -np.inf, np.inf)
    )
    return (solving.by_quadrature if request.is_exact(quantity) else solving.by_simulation)(
        equation
    )
