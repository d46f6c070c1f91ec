"""Sample-size planning: the smallest table in which an effect's interval excludes zero."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd
from scipy.special import ndtri

from biaslab._core.checks import open_probability, require_known, whole_number
from biaslab._core.errors import InputError
from biaslab._core.provenance import seed_or_new
from biaslab._core.types import Setting
from biaslab.estimands import quantities
from biaslab.estimands.fairness import SIGNED
from biaslab.estimands.summaries import PROB, estimate, plain, ridge_warning
from biaslab.inference.samplers.base import Effort
from biaslab.inference.target.prior import prior_draws
from biaslab.io.display import Tabulated, with_error
from biaslab.models.keywords import unambiguous
from biaslab.models.process import Process, resolve
from biaslab.simulation.parameters import completed

from .monte_carlo import proportion
from .recovery import performance
from .recovery.fits import OwnFits
from .recovery.influence import idle_parameters
from .recovery.job import Recovery
from .replicates import (
    DRAWS,
    MOST_FAILED_SHARE,
    MOST_REPLICATES,
    Fitter,
    Target,
    checked_size,
    failure_warning,
)
from .running import Execution, run
from .tables import Tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from biaslab.io.figures import Place

SMALLEST_N, FIRST_N = 10, 25
OFTEN_WRONG = 0.1
PILOT_REPLICATES = 100
BRACKET, PRECISION = 1.25, 1.03  # as ratios of n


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
            wrong = f" There, {self.wrong_sign:.0%} of intervals find the opposite sign."
            return (
                f"No n up to {largest:,} detects {self.detect} with power {self.target:g}: at that "
                f"size the power is {measured}." + wrong * (self.wrong_sign >= OFTEN_WRONG)
            )
        return (
            f"n = {self.n:,} (Monte Carlo error {self.n_mcse:,.0f}) detects {self.detect} "
            f"with power {measured}."
        )

    @property
    def warnings(self) -> list[str]:
        """Sentences to read before you use the plan. The list is empty if all is well."""
        failed, total = self.curve[["failed", "replicates"]].sum()
        found = failure_warning("biaslab", failed, total, f"{self.error} Each counts as a miss.")
        return found + ([ridge_warning(self.ridge)] if self.detect in self.ridge else [])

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

        return plots.power_curve(self, ax)

    def to_dict(self) -> dict[str, Any]:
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
    client: Any = None,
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
    source, seed, how = resolve(process), seed_or_new(seed), Execution(None, client, None, progress)
    fitter = Fitter.of(source, fit_as, priors, fixed, Effort(DRAWS), setting)
    target, prob = open_probability("power", power), open_probability("prob", prob)
    replicates = whole_number("replicates", replicates, 20, MOST_REPLICATES)
    max_n = checked_size(whole_number("max_n", max_n, SMALLEST_N, 10**7))
    setting, detect = source.setting(setting, drawn=source.children), str(detect).replace(" ", "")
    source, fitted = source.configured(setting), fitter.target(setting)
    idle = idle_parameters(source, setting)
    truths, again = (
        quantities.truths(source, drawn, idle) for drawn in completed(source, setting, [0, 1])
    )
    signed = [name for name, known in truths.items() if known.signed and name not in (fixed or {})]
    require_known([detect], signed, "signed quantity to detect:")
    if truths[detect].truth != again[detect].truth:  # NaN too
        raise InputError(
            f"{detect} has no one true value to detect: it is drawn for each table, or has no part "
            "in the data at this setting."
        )
    population = [] if detect in quantities.reported(fitted.model, []) else [detect]
    if population and not (detect in SIGNED and fitted.model.process.population):
        if fit_as is not None:
            raise InputError(
                f"A fit of the {fitter.fitted.name} process does not estimate {detect}."
            )
        raise InputError(f"Every term of {detect} is fixed, so there is nothing to detect.")
    _require_open_sign(detect, fitted, setting, prob)
    truth, tried = truths[detect].truth, dict[int, dict[str, Any]]()
    fits, errors, wrong_sign = OwnFits(fitter, prob, population), list[str](), dict[int, float]()
    ridges = dict[int, list[str]]()

    def power_at(n: int, count: int) -> float:
        if tried.get(n, {}).get("replicates", 0) < count:
            # The same seeds at every n make the curve smooth, since tables share their first rows.
            tables = Tables(fitter.source, [{"n": n, **setting}], seed, common_random_numbers=True)
            rows, _ = run(Recovery(tables, fits, prob), count, how)
            ridges[n] = rows.loc[rows["ridge"].eq(True), "parameter"].tolist()
            rows = rows[rows["parameter"] == detect]
            counts = ~rows["failed"] & (rows["mean"] * truth >= 0)  # the wrong sign is a miss
            share, mcse = proportion((1 - performance.covers(rows, 0.0)) * counts)
            wrong_sign[n] = float(
                ((1 - performance.covers(rows, 0.0)) * (~counts & ~rows["failed"])).mean()
            )
            failed = int(rows["failed"].sum())
            errors.extend(rows.loc[rows["failed"], "error"][:1])
            tried[n] = {
                "n": n,
                "power": share,
                "power_mcse": mcse,
                "replicates": count,
                "failed": failed,
            }
        return tried[n]["power"]

    n, pilot = None, min(PILOT_REPLICATES, replicates)
    if abs(truth) > performance.SLACK:
        power_at(first := min(FIRST_N, max_n), pilot)
        if detect in ridges[first]:  # larger tables would take minutes, and tell no more
            max_n = first
        else:
            n = _search(power_at, target, replicates, max_n)
    power_at(n or max_n, pilot)
    found = tried[n or max_n]
    curve = pd.DataFrame(tried.values()).sort_values("n")
    full = curve["n"][curve["replicates"] == replicates]
    # A short run says nothing new between full ones.
    curve = curve[curve["n"].isin(full) | ~curve["n"].between(full.min(), full.max())]
    curve = curve.reset_index(drop=True)
    n_mcse = n and _error_of_n(n, target, replicates, prob)
    measured = found["power"], found["power_mcse"]
    return Plan(
        detect,
        target,
        n,
        n_mcse,
        *measured,
        curve,
        seed,
        truth,
        wrong_sign[n or max_n],
        "".join(errors[:1]),
        ridges[max(ridges)],
    )


def _require_open_sign(detect: str, target: Target, setting: Setting, prob: float) -> None:
    model, fixed = target
    draws = prior_draws(model, fixed)[None]
    prior = estimate(quantities.draws_of([detect], model, fixed, draws, setting), prob)
    if prior["lower"] > 0 or prior["upper"] < 0:
        raise InputError(
            f"Under these priors and fixed values, the interval of {detect} excludes zero without "
            f"any data ({prior['lower']:.3g} to {prior['upper']:.3g}), so power means nothing."
        )


def _search(
    power_at: Callable[[int, int], float], target: float, replicates: int, max_n: int
) -> int | None:
    """Find the region with short runs, then bracket and bisect with full ones."""
    pilot, n = min(PILOT_REPLICATES, replicates), min(FIRST_N, max_n)
    while power_at(n, pilot) < target and n < max_n:
        n = min(2 * n, max_n)
    if power_at(n, pilot) < target - 4 * math.sqrt(target * (1 - target) / pilot):
        return None

    low, high, n = None, None, max(round(n / math.sqrt(2)), SMALLEST_N)
    while True:
        if power_at(n, replicates) >= target:
            high = n
        else:
            low = n
        if (
            low == max_n
            or high == SMALLEST_N
            or (low and high and high <= max(PRECISION * low, low + 1))
        ):
            return high
        guess = math.sqrt(low * high) if low and high else n * BRACKET if low else n / BRACKET
        n = min(max(round(guess), SMALLEST_N), max_n)


def _error_of_n(n: int, power: float, replicates: int, prob: float) -> float:
    """By the delta method, since the z-score that a table gives grows as the root of n."""
    z = ndtri(power)
    z_error = math.sqrt(power * (1 - power) / replicates * 2 * math.pi) * math.exp(z**2 / 2)
    return float(2 * n * z_error / max(z + ndtri((1 + prob) / 2), 0.5))
