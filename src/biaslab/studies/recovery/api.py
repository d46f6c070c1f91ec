"""The `recover` function."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from biaslab._core.checks import open_probability, require_known
from biaslab._core.errors import InputError
from biaslab._core.types import Setting
from biaslab.estimands.fairness import RATES_AND_GAPS
from biaslab.estimands.population import values_at
from biaslab.estimands.summaries import PROB
from biaslab.inference.engine import checked_effort
from biaslab.io.files import PathLike
from biaslab.models.keywords import unambiguous
from biaslab.models.lookup import resolve
from biaslab.models.process import Process
from biaslab.simulation.stream import Extras
from biaslab.simulation.tables import require_drawable
from biaslab.studies.replicates import DRAWS, Fitter
from biaslab.studies.running import Execution, run
from biaslab.studies.scenarios import Design, Listed
from biaslab.studies.tables import Tables

from .estimators import Estimator, checked_estimators
from .fits import ModelFits
from .job import Recovery
from .known import UserTruths, checked_truths
from .result import Study

if TYPE_CHECKING:
    from distributed import Client


@unambiguous
def recover(
    process: str | Process,
    n: int | Sequence[int] | None = None,
    *,
    replicates: int = 200,
    seed: int | None = None,
    scenarios: Listed = None,
    common_random_numbers: bool = False,
    fit: bool = True,
    fit_as: str | Process | None = None,
    priors: Setting | None = None,
    fixed: Setting | None = None,
    estimators: Mapping[str, Estimator] | None = None,
    truths: UserTruths | None = None,
    quantities: Sequence[str] | None = None,
    prob: float = PROB,
    sampler: str = "auto",
    draws: int = DRAWS,
    target_accept: float | None = None,
    out: PathLike | None = None,
    client: "Client | str | None" = None,
    batch_size: int | None = None,
    progress: bool = True,
    **grid: Any,
) -> Study:
    """Run a simulation study of how well estimates recover the true values.

    Each combination of `n` and the values in `grid` is a scenario. For each scenario, many tables
    are simulated and fitted, and the estimates are compared with the truth. Estimators of your own
    can be scored on the same tables.

    Args:
        process: The process that makes the tables: a built-in name, or a `Process` of your own.
        n: The number of rows in a table, or a list of such numbers. It is 1,000 by default.
        replicates: The number of tables in each scenario.
        seed: The seed of all random numbers. If you give none, a resumed study keeps its own, and a
            new study draws one and records it.
        scenarios: Settings to try just as they are listed, as dictionaries or as the rows of a data
            frame. Each is combined with every value of `n` and of `grid`.
        common_random_numbers: Whether a replicate has the same noise in every scenario, which makes
            the differences between scenarios more precise.
        fit: Whether biaslab fits each table. If not, only your `estimators` are scored.
        fit_as: Another process to fit to the tables, to study the effect of a wrong model.
        priors: Priors for the fits, as in `fit`. They do not change the tables.
        fixed: Parameters that the fits hold at known values. They do not change the tables.
        estimators: Your own estimators, by name. Each is a function that takes a table and returns
            a `Fit`, an `Audit`, or a dictionary such as `{"gap": (estimate, lower, upper)}`. If it
            raises an exception, that replicate counts as failed.
        truths: The true values of quantities that you have named yourself, by name. Each is a
            number, a function that takes the scenario as a dictionary, or None for a quantity that
            is not to be scored.
        quantities: Quantities of `truth` for biaslab's fits to estimate besides the parameters.
            With `estimators`, the default is the rates and gaps.
        prob: The probability that the intervals of biaslab's fits hold.
        sampler: The sampler of each fit, as in `fit`.
        draws: The draws that each fit keeps in each of its four chains.
        target_accept: The acceptance rate that "hmc" and "nuts" aim at, as in `fit`.
        out: A folder in which each batch of replicates is stored as it finishes. The same call then
            resumes a study that was interrupted, and a call with more `replicates` extends it.
        client: A Dask client, or the address of a Dask scheduler, on which to run the batches.
        batch_size: How many replicates are run together. It changes the speed, and not the results.
        progress: Whether to show a progress bar in a terminal.
        **grid: A value, or a list of values, for any parameter or option of the process. A
            parameter is drawn from its prior for each table if you give None, or if you leave it
            out and its prior depends on other parameters. Options also reach the fits. `latent`,
            `probability` and `twins` add those columns to your estimators' tables, as in
            `simulate`.

    Returns:
        A `Study`. Its `summary()` gives the bias, error and coverage of each estimate.
    """
    source, execution = resolve(process), Execution(out, client, batch_size, progress)
    extras = Extras(*(bool(grid.pop(name, False)) for name in Extras._fields))
    design, prob = Design.of(source, n, scenarios, grid), open_probability("prob", prob)
    estimators, truths = checked_estimators(estimators), checked_truths(truths)
    require_drawable(source.configured(design.scenarios[0]), extras)
    effort = checked_effort(draws, sampler, target_accept)
    if fit:
        fitter = Fitter.of(source, fit_as, priors, fixed, effort, design.given)
        fits = ModelFits(fitter, prob, _population(fitter, quantities, bool(estimators)))
    else:
        fits = None
        for_fits = {
            "fit_as": fit_as,
            "priors": priors,
            "fixed": fixed,
            "quantities": quantities,
            "sampler": sampler != "auto",
            "draws": draws != DRAWS,
            "target_accept": target_accept,
        }
        _refuse_unused(for_fits, "biaslab's own fits")
    if not estimators:
        _refuse_unused({"fit=False": not fit, **extras._asdict()}, "a study with `estimators`")
    tables = Tables(
        source, design.scenarios, execution.seed(seed), bool(common_random_numbers), extras
    )
    job = Recovery(tables, fits, prob, estimators, truths)
    return Study(*run(job, replicates, execution), tables, fits and fits.fitter)


def _refuse_unused(arguments: Mapping[str, object], purpose: str) -> None:
    for name in filter(arguments.get, arguments):
        raise InputError(f"`{name}` is for {purpose}, so it would do nothing here.")


def _population(fitter: Fitter, names: Sequence[str] | None, estimators: bool) -> list[str]:
    fitted = fitter.fitted
    if names is None:
        names = (
            RATES_AND_GAPS if estimators and fitter.source.population and fitted.population else ()
        )
    names = list(dict.fromkeys([names] if isinstance(names, str) else names))
    if names and not fitted.population:
        raise InputError(
            f"Fits of the {fitted.name} process give no posterior for {names[0]}, as it has no "
            "quadrature. Leave `quantities` out: what your estimators report is scored anyway."
        )
    if names:
        require_known(names, values_at(fitted, fitted.setting({})), "quantity")
    return names
