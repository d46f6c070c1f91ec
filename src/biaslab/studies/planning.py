"""Sample-size planning: the smallest table in which an effect's interval excludes zero."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from biaslab._core.checks import open_probability, require_known, whole_number
from biaslab._core.errors import InputError
from biaslab._core.provenance import seed_or_new
from biaslab._core.types import Setting
from biaslab.estimands import quantities
from biaslab.estimands.fairness import SIGNED
from biaslab.estimands.summaries import PROB, Record, estimate, plain, ridge_warning
from biaslab.inference.density.model import Target
from biaslab.inference.density.prior import prior_draws
from biaslab.inference.samplers.base import Effort
from biaslab.io.display import Tabulated, with_error
from biaslab.models.keywords import unambiguous
from biaslab.models.lookup import resolve
from biaslab.models.process import Process
from biaslab.simulation.parameters import completed

from .power import SMALLEST_N, PowerCurve, error_of_n
from .recovery import performance
from .recovery.fits import ModelFits
from .recovery.influence import idle_parameters
from .replicates import (
    DRAWS,
    MOST_FAILED_SHARE,
    MOST_REPLICATES,
    Fitter,
    checked_size,
    failure_warning,
)
from .running import Execution

if TYPE_CHECKING:
    from distributed import Client
    from matplotlib.figure import Figure

    from biaslab.io.figures import Place

OFTEN_WRONG = 0.1  # the share of intervals with the wrong sign that is worth a remark


@dataclass(repr=False, eq=False)
class Plan(Tabulated):
    """The result of `plan`: the number of rows that are needed to detect an effect.

    Printing it shows the power at each size that was tried, and the answer in words.

    Attributes:
        detect: The name of the quantity to detect.
        target: The power that was asked for.
        n: The smallest number of rows with that power, or None if no size up to `max_n` has it.
        n_mcse: The Monte Carlo standard error of `n`.
        power: The power that was measured at `n` or, if that is None, at the largest size tried.
        power_mcse: The Monte Carlo standard error of `power`.
        curve: A data frame of the power at the sizes that were tried.
        seed: The seed, with which the same call gives the same plan.
        truth: The true value of the quantity.
        wrong_sign: The share of intervals that lie wholly on the wrong side of zero.
        error: Why the first fit that failed did so. It is empty if none failed.
        ridge: The parameters that the data cannot identify together, at any size.
    """

    detect: str
    target: float
    n: int | None
    n_mcse: float | None
    power: float
    power_mcse: float
    curve: pd.DataFrame
    seed: int
    truth: float
    wrong_sign: float
    error: str = ""
    ridge: Sequence[str] = ()

    @property
    def message(self) -> str:
        """The answer in words: the size that is needed, or why there is none."""
        measured = f"{self.power:.3f} (Monte Carlo error {self.power_mcse:.3f})"
        largest = self.curve["n"].max()
        if self.n is None and self.detect in self.ridge:
            return f"No n detects {self.detect}, because the data do not identify it."
        if abs(self.truth) <= performance.SLACK:
            return (
                f"No n up to {largest:,} detects {self.detect}, as its true value is 0. At that "
                f"size the share of false alarms is {measured}."
            )
        if self.n is None:
            message = (
                f"No n up to {largest:,} detects {self.detect} with power {self.target:g}: at that "
                f"size the power is {measured}."
            )
            if self.wrong_sign >= OFTEN_WRONG:
                message += f" There, {self.wrong_sign:.0%} of intervals find the opposite sign."
            return message
        return (
            f"n = {self.n:,} (Monte Carlo error {self.n_mcse:,.0f}) detects {self.detect} "
            f"with power {measured}."
        )

    @property
    def warnings(self) -> list[str]:
        """Sentences to read before you use the plan. The list is empty if all is well."""
        failed, total = self.curve[["failed", "replicates"]].sum()
        failures = failure_warning("biaslab", failed, total, f"{self.error} Each counts as a miss.")
        return failures + ([ridge_warning(self.ridge)] if self.detect in self.ridge else [])

    @property
    def converged(self) -> bool:
        """Whether at most 1% of the fits failed."""
        return bool(
            self.curve["failed"].sum() <= MOST_FAILED_SHARE * self.curve["replicates"].sum()
        )

    def plot(self, *, ax: "Place" = None) -> "Figure":
        """Plot the power against the number of rows, with 95% Monte Carlo error bars.

        Dashed lines mark the target, and the size that reaches it.

        Args:
            ax: Matplotlib axes to draw in. By default a new figure is made.

        Returns:
            The Matplotlib figure.
        """
        from . import plots

        if self.truth:
            answer = f"n = {self.n:,}" if self.n else "out of reach"
            title, y = f"Power {self.target:g} for {self.detect}: {answer}", "power"
        else:
            title, y = f"The true {self.detect} is 0", "share of false alarms"
        return plots.power_curve(self.curve, self.target, self.n, title, y, ax)

    def to_dict(self) -> Record:
        """Return the result as a dictionary of plain values, as `biaslab plan --json` prints it."""
        extra = {"message": self.message, "warnings": self.warnings}
        return plain(vars(self) | extra | {"curve": self.curve.to_dict("records")})

    def compact(self) -> pd.DataFrame:
        """Return the table that is printed, with every cell as text."""
        power = {"power (Monte Carlo error)": with_error(self.curve, "power")}
        return self.curve[["n", "replicates"]].astype(str).assign(**power)

    @property
    def notes(self) -> list[str]:
        return [f"{self.message} Seed {self.seed}."]


@unambiguous
def plan(
    process: str | Process,
    *,
    detect: str = "gamma",
    power: float = 0.8,
    replicates: int = 1000,
    max_n: int = 100_000,
    seed: int | None = None,
    fit_as: str | Process | None = None,
    priors: Setting | None = None,
    fixed: Setting | None = None,
    prob: float = PROB,
    client: "Client | str | None" = None,
    progress: bool = True,
    **setting: Any,
) -> Plan:
    """Find how many rows are needed to detect an effect, by simulating and fitting tables.

    An effect is detected when its interval lies wholly on the correct side of zero. The search
    finds, to within 3%, the smallest table in which that happens often enough.

    Args:
        process: The process that makes the tables: a built-in name, or a `Process` of your own.
        detect: The quantity to detect. It must be able to take either sign, as "gamma", "q1-q0" and
            "gap" can.
        power: The probability of detection that you want.
        replicates: The number of tables from which the power at one size is estimated.
        max_n: The largest number of rows to consider.
        seed: The seed of all random numbers. If you give none, one is drawn and kept in the result.
        fit_as: Another process to fit to the tables, to plan for an analysis with a wrong model.
        priors: Priors for the fits, as in `fit`. They do not change the tables.
        fixed: Parameters that the fits hold at known values. They do not change the tables.
        prob: The probability that each interval holds.
        client: A Dask client, or the address of a Dask scheduler, on which to run the fits.
        progress: Whether to show a progress bar in a terminal.
        **setting: The true values of the parameters, and the options of the process. The rest keep
            their defaults.

    Returns:
        A `Plan`. Its `n` is the answer, and its `message` gives that in words.
    """
    source, seed = resolve(process), seed_or_new(seed)
    fitter = Fitter.of(source, fit_as, priors, fixed, Effort(DRAWS), setting)
    target, prob = open_probability("power", power), open_probability("prob", prob)
    replicates = whole_number("replicates", replicates, 20, MOST_REPLICATES)
    max_n = checked_size(whole_number("max_n", max_n, SMALLEST_N, 10**7))
    setting, detect = source.setting(setting, drawn=source.children), str(detect).replace(" ", "")
    fitted = fitter.target(setting)
    truth = _true_value(detect, source.configured(setting), setting, fitter.fixed)
    population = [] if detect in quantities.reported(fitted.model, []) else [detect]
    if population and not (detect in SIGNED and fitted.model.process.population):
        if fit_as is not None:
            raise InputError(
                f"A fit of the {fitter.fitted.name} process does not estimate {detect}."
            )
        raise InputError(f"Every term of {detect} is fixed, so there is nothing to detect.")
    _require_open_sign(detect, fitted, setting, prob)

    execution = Execution(client=client, progress=progress)
    fits = ModelFits(fitter, prob, population)
    curve = PowerCurve(fits, setting, detect, truth, seed, replicates, execution)
    n, trial = curve.search(target, max_n)
    return Plan(
        detect=detect,
        target=target,
        n=n,
        n_mcse=n and error_of_n(n, target, replicates, prob),
        power=trial.power,
        power_mcse=trial.power_mcse,
        curve=curve.table(),
        seed=seed,
        truth=truth,
        wrong_sign=trial.wrong_sign,
        error=curve.first_error,
        ridge=curve.trials[max(curve.trials)].ridge,
    )


def _true_value(detect: str, process: Process, setting: Setting, fixed: Setting) -> float:
    """The value to detect, which must be the same in every table."""
    idle = idle_parameters(process, setting)
    truths, in_another_table = (
        quantities.truths(process, drawn, idle) for drawn in completed(process, setting, [0, 1])
    )
    signed = [name for name, known in truths.items() if known.signed and name not in fixed]
    require_known([detect], signed, "signed quantity to detect:")
    if truths[detect].truth != in_another_table[detect].truth:  # as it is for NaN, too
        raise InputError(
            f"{detect} has no one true value to detect: it is drawn for each table, or has no part "
            "in the data at this setting."
        )
    return truths[detect].truth


def _require_open_sign(detect: str, target: Target, setting: Setting, prob: float) -> None:
    model, fixed = target
    draws = prior_draws(model, fixed)[None]
    prior = estimate(quantities.draws_of([detect], model, fixed, draws, setting), prob)
    if prior["lower"] > 0 or prior["upper"] < 0:
        raise InputError(
            f"Under these priors and fixed values, the interval of {detect} excludes zero without "
            f"any data ({prior['lower']:.3g} to {prior['upper']:.3g}), so power means nothing."
        )
