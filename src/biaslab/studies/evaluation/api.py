"""The `evaluate` function."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from biaslab._core.checks import whole_number
from biaslab._core.errors import InputError
from biaslab.io.files import PathLike
from biaslab.models.keywords import unambiguous
from biaslab.models.lookup import resolve
from biaslab.models.process import Process
from biaslab.models.roles import required
from biaslab.simulation.parameters import completed, require_independent_rows
from biaslab.studies.replicates import MOST_ROWS, Scenario
from biaslab.studies.running import Execution, run
from biaslab.studies.scenarios import Design, Listed
from biaslab.studies.tables import Tables
from biaslab.truths.people import Grouping
from biaslab.truths.request import FEWEST_ROWS

from .job import EvaluationJob
from .measures import GivenMeasures, Measures
from .result import Evaluation
from .training import Classifiers, checked_classifiers

if TYPE_CHECKING:
    from distributed import Client


@unambiguous
def evaluate(
    process: str | Process,
    n: int | Sequence[int] | None = None,
    *,
    classifiers: Classifiers = "logistic",
    measures: GivenMeasures = None,
    replicates: int = 100,
    seed: int | None = None,
    scenarios: Listed = None,
    common_random_numbers: bool = False,
    group: str | Sequence[str] | None = None,
    n_test: int | None = None,
    population_rows: int = 100_000,
    out: PathLike | None = None,
    client: "Client | str | None" = None,
    batch_size: int | None = None,
    progress: bool = True,
    **grid: Any,
) -> Evaluation:
    """Train classifiers on biased tables, and compare their measured fairness with the truth.

    In each replicate, each classifier is trained on recorded labels and then judged twice. The
    measured value is what an analyst would see on a held-out table of recorded labels. The true
    value is that of the same trained classifier in the population, against the clean labels. A gap
    is group 1 minus group 0.

    Args:
        process: The process that makes the tables: a built-in name, or a `Process` of your own.
        n: The number of rows in a training table, or a list of such numbers. It is 1,000 by
            default.
        classifiers: A dictionary, by name, of scikit-learn estimators, fairlearn mitigators or
            functions. A function of X is a fixed rule. A function of X and y trains a rule and
            returns it. Any of them gets the groups if it has an argument `sensitive_features`. You
            can instead give one or more of the names "logistic", "tree", "forest", "boosting",
            "demographic_parity", "equal_opportunity" and "equalized_odds".
        measures: What to measure. The default is the accuracy, and the gaps in the selection,
            true-positive and false-positive rates. A list replaces those, and may hold names, such
            as "tpr_1" or "precision_gap", and functions. A dictionary of functions adds to them. A
            function takes `y_true`, `y_pred` and, if it needs the groups, `sensitive_features`.
        replicates: The number of training tables in each scenario.
        seed: The seed of all random numbers. If you give none, a resumed study keeps its own, and a
            new study draws one and records it.
        scenarios: Settings to try just as they are listed, as dictionaries or as the rows of a data
            frame. Each is combined with every value of `n` and of `grid`.
        common_random_numbers: Whether a replicate has the same noise in every scenario, which makes
            the differences between scenarios more precise.
        group: The column that defines the groups, if not the process's own. With several columns,
            each combination of their levels is a group.
        n_test: The number of rows in a held-out table. It is `n` by default.
        population_rows: How many new people are simulated to find each replicate's true values.
        out: A folder in which each batch of replicates is stored as it finishes. The same call then
            resumes a study that was interrupted, and a call with more `replicates` extends it.
        client: A Dask client, or the address of a Dask scheduler, on which to run the batches.
        batch_size: How many replicates are run together. It changes the speed, and not the results.
        progress: Whether to show a progress bar in a terminal.
        **grid: A value, or a list of values, for any parameter or option of the process. Each
            combination with `n` is a scenario.

    Returns:
        An `Evaluation`. Its `summary()` sets the measured values beside the true ones.
    """
    source, execution = resolve(process), Execution(out, client, batch_size, progress)
    design = Design.of(source, n, scenarios, grid)
    grouping = _grouping(source, design.scenarios, group)
    job = EvaluationJob(
        Tables(source, design.scenarios, execution.seed(seed), bool(common_random_numbers)),
        checked_classifiers(classifiers),
        Measures.checked(measures, grouping),
        grouping,
        None if n_test is None else whole_number("n_test", n_test, 1, MOST_ROWS),
        whole_number("population_rows", population_rows, FEWEST_ROWS, MOST_ROWS),
    )
    return Evaluation(*run(job, replicates, execution), job.tables)


def _grouping(
    source: Process, scenarios: Sequence[Scenario], group: str | Sequence[str] | None
) -> Grouping:
    """The groups that all the scenarios share. It also checks that each can be evaluated."""
    groupings = set()
    for scenario in scenarios:
        process = source.configured(scenario)
        require_independent_rows(process)
        if not process.sites[outcome := required(process, "outcome")].may_be_label:
            raise InputError(f"A classifier needs a 0/1 outcome, which {outcome} is not.")
        (setting,) = completed(process, scenario, [0])
        groupings.add(Grouping.of(process, setting, group))
    if len(groupings) > 1:
        raise InputError("The scenarios have different groups, so evaluate them one by one.")
    return groupings.pop()
