"""Measuring power by simulation, and searching for the smallest table that has enough."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd
from scipy.special import ndtri

from biaslab._core.types import Setting

from .monte_carlo import proportion
from .recovery import performance
from .recovery.fits import ModelFits
from .recovery.job import Recovery
from .running import Execution, run
from .tables import Tables

SMALLEST_N, FIRST_N = 10, 25
PILOT_REPLICATES = 100
BRACKET, PRECISION = 1.25, 1.03  # as ratios of n


class Trial(NamedTuple):
    """What the replicates at one size showed. `wrong_sign` and `ridge` are as in `Plan`."""

    n: int
    power: float
    power_mcse: float
    replicates: int
    failed: int
    wrong_sign: float
    ridge: list[str]


@dataclass
class PowerCurve:
    """The power to detect one quantity, measured at each size when it is first needed."""

    fits: ModelFits
    setting: Setting
    detect: str
    truth: float
    seed: int
    replicates: int
    execution: Execution
    trials: dict[int, Trial] = field(default_factory=dict)
    first_error: str = ""

    def search(self, target: float, max_n: int) -> tuple[int | None, Trial]:
        """The smallest size that has the target power, and the trial at that size.

        If there is no such size, the trial is at the largest size that was worth trying.
        """
        if abs(self.truth) <= performance.SLACK:
            return None, self._pilot(max_n)
        trial = self._pilot(min(FIRST_N, max_n))
        if self.detect in trial.ridge:  # larger tables would take minutes, and tell no more
            return None, trial
        while trial.power < target and trial.n < max_n:
            trial = self._pilot(min(2 * trial.n, max_n))
        if trial.power < target - 4 * math.sqrt(target * (1 - target) / trial.replicates):
            return None, trial
        n = self._bisect(target, max(round(trial.n / math.sqrt(2)), SMALLEST_N), max_n)
        return n, self._pilot(n or max_n)

    def table(self) -> pd.DataFrame:
        """The trials by size, without the pilots that lie between full trials."""
        columns = ["n", "power", "power_mcse", "replicates", "failed"]
        table = pd.DataFrame(self.trials.values())[columns].sort_values("n")
        full = table["n"][table["replicates"] == self.replicates]
        is_shown = table["n"].isin(full) | ~table["n"].between(full.min(), full.max())
        return table[is_shown].reset_index(drop=True)

    def _bisect(self, target: float, n: int, max_n: int) -> int | None:
        """From a first guess, bracket the size with full trials, and then halve the bracket."""
        too_small = enough = None
        while True:
            if self._trial(n, self.replicates).power >= target:
                enough = n
            else:
                too_small = n
            if too_small == max_n or enough == SMALLEST_N:
                return enough
            if too_small and enough:
                if enough <= max(PRECISION * too_small, too_small + 1):
                    return enough
                guess = math.sqrt(too_small * enough)
            else:
                guess = n * BRACKET if too_small else n / BRACKET
            n = min(max(round(guess), SMALLEST_N), max_n)

    def _pilot(self, n: int) -> Trial:
        return self._trial(n, min(PILOT_REPLICATES, self.replicates))

    def _trial(self, n: int, replicates: int) -> Trial:
        """A trial with at least this many replicates."""
        if n not in self.trials or self.trials[n].replicates < replicates:
            self.trials[n] = self._measure(n, replicates)
        return self.trials[n]

    def _measure(self, n: int, replicates: int) -> Trial:
        # The same seeds at every n make the curve smooth, since tables share their first rows.
        source, scenario = self.fits.fitter.source, {"n": n, **self.setting}
        tables = Tables(source, [scenario], self.seed, common_random_numbers=True)
        rows = run(Recovery(tables, self.fits, self.fits.prob), replicates, self.execution).rows
        ridge = rows.loc[rows["ridge"].eq(True), "parameter"].tolist()
        rows = rows[rows["parameter"] == self.detect]
        failed, has_true_sign = rows["failed"], rows["mean"] * self.truth >= 0
        excludes_zero = 1 - performance.covers(rows, 0.0)
        power = proportion(excludes_zero * (~failed & has_true_sign))
        wrong_sign = float((excludes_zero * (~failed & ~has_true_sign)).mean())
        self.first_error = self.first_error or "".join(rows.loc[failed, "error"][:1])
        return Trial(n, power.value, power.mcse, replicates, int(failed.sum()), wrong_sign, ridge)


def error_of_n(n: int, power: float, replicates: int, prob: float) -> float:
    """The size's Monte Carlo error, by the delta method: a z-score grows as the root of n."""
    z = ndtri(power)
    z_error = math.sqrt(power * (1 - power) / replicates * 2 * math.pi) * math.exp(z**2 / 2)
    return float(2 * n * z_error / max(z + ndtri((1 + prob) / 2), 0.5))
