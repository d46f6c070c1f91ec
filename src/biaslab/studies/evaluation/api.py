"""The `evaluate` function."""

from collections.abc import Sequence
from typing import Any

from biaslab._core.checks import whole_number
from biaslab._core.errors import InputError
from biaslab.io.files import PathLike
from biaslab.models.keywords import unambiguous
from biaslab.models.process import Process, resolve
from biaslab.models.roles import required
from biaslab.simulation.parameters import completed, require_independent_rows
from biaslab.studies.replicates import MOST_ROWS, Scenario
from biaslab.studies.running import Execution, run
from biaslab.studies.scenarios import Design, Listed
from biaslab.studies.tables import Tables
from biaslab.truths.people import Grouping
from biaslab.truths.request import FEWEST_ROWS

from .job import Evaluating
from .measures import Given, Measures
from .result import Evaluation
from .training import Classifiers, checked_classifiers


@unambiguous
def evaluate(
    process: str | Process,
    n: int | Sequence[int] | None = None,
    *,
    classifiers: Classifiers = "logistic",
    measures: Given = None,
    replicates: int = 100,
    seed: int | None = None,
    scenarios: Listed = None,
    common_random_numbers: bool = False,
    group: str | Sequence[str] | None = None,
    n_test: int | None = None,
    population_rows: int = 100_000,
    out: PathLike | None = None,
    client: Any = None,
    batch_size: int | None = None,
    progress: bool = True,
    **grid: Any,
) -> Evaluation:
    """Train classifiers on biased tables, and compare their measured fairness with the truth.

    `measured` is what an analyst sees on a held-out table of recorded labels. `true` is the same
    trained classifier's value in the population, against the clean label. Gaps are group 1 minus
    group 0. The arguments that are not listed here are as in `recover`.

    Args:
        n: The rows of each training table, or a list of such numbers; by default 1,000.
        classifiers: By name, scikit-learn estimators, fairlearn mitigators or functions. A
            function of X is a fixed rule, and a function of X and y trains and returns one. Each
            gets `sensitive_features` if it asks for them. A list of names, such as ["logistic",
            "equalized_odds"], takes biaslab's own choices.
        measures: Your functions by name, of y_true, y_pred and perhaps `sensitive_features`, to
            add to the usual measures. Or a list of the names of biaslab's, such as "tpr_1".
        group: Another column to compare by, or several, whose combinations are then the groups.
        n_test: The rows of each held-out table; by default n.
        population_rows: How many fresh people give each replicate's true values.
    """
    source, how = resolve(process), Execution(out, client, batch_size, progress)
    design = Design.of(source, n, scenarios, grid)
    grouping = _grouping(source, design.scenarios, group)
    job = Evaluating(
        Tables(source, design.scenarios, how.seed(seed), bool(common_random_numbers)),
        checked_classifiers(classifiers),
        Measures.checked(measures, grouping),
        grouping,
        None if n_test is None else whole_number("n_test", n_test, 1, MOST_ROWS),
        whole_number("population_rows", population_rows, FEWEST_ROWS, MOST_ROWS),
    )
    return Evaluation(*run(job, replicates, how), job.tables)


def _grouping(
    source: Process, scenarios: Sequence[Scenario], group: str | Sequence[str] | None
) -> Grouping:
    """Asking also checks that every scenario can be evaluated."""
    found = set()
    for scenario in scenarios:
        process = source.configured(scenario)
        require_independent_rows(process)
        if not process.sites[outcome := required(process, "outcome")].may_be_label:
            raise InputError(f"A classifier needs a 0/1 outcome, which {outcome} is not.")
        (setting,) = completed(process, scenario, [0])
        found.add(Grouping.of(process, setting, group))
    if len(found) > 1:
        raise InputError("The scenarios have different groups, so evaluate them one by one.")
    return found.pop()
