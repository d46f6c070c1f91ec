"""The `recover` function."""

from collections.abc import Mapping, Sequence
from typing import Any

from biaslab._core.checks import open_probability, require_known
from biaslab._core.errors import InputError
from biaslab._core.types import Setting
from biaslab.estimands.fairness import RATES_AND_GAPS
from biaslab.estimands.population import values_at
from biaslab.estimands.summaries import PROB
from biaslab.inference.engine import checked_effort
from biaslab.io.files import PathLike
from biaslab.models.keywords import unambiguous
from biaslab.models.process import Process, resolve
from biaslab.simulation.stream import Extras
from biaslab.simulation.tables import require_drawable
from biaslab.studies.replicates import DRAWS, Fitter
from biaslab.studies.running import Execution, run
from biaslab.studies.scenarios import Design, Listed
from biaslab.studies.tables import Tables

from .estimators import Estimator, checked_estimators
from .fits import OwnFits
from .job import Recovery
from .known import OwnTruths, checked_truths
from .result import Study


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
    truths: OwnTruths | None = None,
    quantities: Sequence[str] | None = None,
    prob: float = PROB,
    sampler: str = "auto",
    draws: int = DRAWS,
    target_accept: float | None = None,
    out: PathLike | None = None,
    client: Any = None,
    batch_size: int | None = None,
    progress: bool = True,
    **grid: Any,
) -> Study:
    """Simulate and fit `replicates` tables for every combination of `n` and the parameters.

    Args:
        process: The process that makes the tables.
        n: A number of rows, or a list of them; by default 1,000.
        replicates: Tables for each scenario.
        seed: Drawn if not given, or taken from the study being resumed.
        scenarios: Settings to try as they are listed, as dictionaries or a frame's rows. Each is
            crossed with `n` and the grid.
        common_random_numbers: Whether a replicate has the same noise in every scenario, which
            makes the differences between scenarios more precise.
        fit: With False, biaslab fits nothing, and only the estimators are scored.
        fit_as: Another process to fit, to study a wrong model.
        priors, fixed, sampler, draws, target_accept: As in `fit`.
        estimators: Your functions by name, from a table to {quantity: (estimate, lower, upper)},
            a `Fit` or an `Audit`.
        truths: The true values of quantities of your own, by name: numbers, or functions of a
            dictionary that holds the scenario.
        quantities: Those of `truth` for biaslab's fits to estimate as well. With estimators, the
            rates and gaps.
        prob: The probability that our intervals hold.
        out: A folder that keeps each batch, so that the same call resumes or extends the study.
        client: A Dask client, or a scheduler's address.
        batch_size: Replicates fitted together. It changes no result.
        progress: Whether to show a bar in a terminal.
        **grid: A value or a list of values for any parameter or option. A parameter whose prior
            depends on others is drawn afresh for each table unless it is given, and so is one
            that is None. Options reach the fits too. `latent`, `probability` and `twins` add
            those columns to the estimators' tables, as in `simulate`.
    """
    source, how = resolve(process), Execution(out, client, batch_size, progress)
    extras = Extras(*(bool(grid.pop(name, False)) for name in Extras._fields))
    design, prob = Design.of(source, n, scenarios, grid), open_probability("prob", prob)
    estimators, truths = checked_estimators(estimators), checked_truths(truths)
    require_drawable(source.configured(design.scenarios[0]), extras)
    effort = checked_effort(draws, sampler, target_accept)
    if fit:
        fitter = Fitter.of(source, fit_as, priors, fixed, effort, design.given)
        fits = OwnFits(fitter, prob, _population(fitter, quantities, bool(estimators)))
    else:
        fits = None
        of_fits: dict[str, Any] = {
            "fit_as": fit_as,
            "priors": priors,
            "fixed": fixed,
            "quantities": quantities,
        }
        of_fits |= {"sampler": sampler != "auto", "draws": draws != DRAWS}
        _refuse_unused(of_fits | {"target_accept": target_accept}, "biaslab's own fits")
    if not estimators:
        _refuse_unused({"fit=False": not fit, **extras._asdict()}, "a study with `estimators`")
    tables = Tables(source, design.scenarios, how.seed(seed), bool(common_random_numbers), extras)
    job = Recovery(tables, fits, prob, estimators, truths)
    return Study(*run(job, replicates, how), tables, fits and fits.fitter)


def _refuse_unused(arguments: Mapping[str, Any], purpose: str) -> None:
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
