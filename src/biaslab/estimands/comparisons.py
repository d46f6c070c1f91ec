"""The quantities by which an audit describes and compares groups."""

from enum import Enum
from typing import NamedTuple


class Unit(Enum):
    SHARE = "a share of people"
    POINTS = "a difference of shares"
    RATIO = "a ratio"
    SCORE = "the regression's own scale"


class Estimand(NamedTuple):
    """A `contrast` compares a group with the reference, which therefore has none."""

    name: str
    label: str
    unit: Unit
    contrast: bool = False

    @property
    def gap(self) -> "Estimand":
        return Estimand(f"{self.name}_gap", f"{self.label} gap", Unit.POINTS, contrast=True)

    @property
    def naive(self) -> "Estimand":
        """The same with labels taken as recorded, beside a correction."""
        return self._replace(name=f"{self.name}_naive", label=f"{self.label}, as recorded")


RATE = Estimand("rate", "recorded rate", Unit.SHARE)
GAP = Estimand("gap", "recorded gap", Unit.POINTS, contrast=True)
RATIO = Estimand("ratio", "ratio of recorded rates", Unit.RATIO, contrast=True)
GAMMA = Estimand("gamma", "gamma", Unit.SCORE, contrast=True)
SCEPTICAL_GAMMA = Estimand("gamma_sceptical", "gamma, sceptical prior", Unit.SCORE, contrast=True)
ODDS_RATIO = Estimand("odds_ratio", "odds ratio", Unit.RATIO, contrast=True)
EFFECT = Estimand("effect", "adjusted gap", Unit.POINTS, contrast=True)
FROM_COVARIATES = Estimand("gap_features", "gap from covariates", Unit.POINTS, contrast=True)
DIRECT = Estimand("gap_direct", "direct gap", Unit.POINTS, contrast=True)
FROM_ERRORS = Estimand("gap_noise", "gap from label errors", Unit.POINTS, contrast=True)
TRUE_RATE = Estimand("true_rate", "true rate", Unit.SHARE)
FALSELY_RECORDED = Estimand("false_positive", "non-cases recorded as cases", Unit.SHARE)
UNRECORDED = Estimand("false_negative", "cases that go unrecorded", Unit.SHARE)

SELECTION_RATE = Estimand("selection_rate", "selection rate", Unit.SHARE)
TPR = Estimand("tpr", "true-positive rate", Unit.SHARE)
FPR = Estimand("fpr", "false-positive rate", Unit.SHARE)
PRECISION = Estimand("precision", "precision", Unit.SHARE)
MEASURES = (SELECTION_RATE, TPR, FPR, PRECISION)

_CORRECTED = (
    GAMMA,
    ODDS_RATIO,
    EFFECT,
    *(m for measure in MEASURES for m in (measure, measure.gap)),
)
ESTIMANDS = {
    estimand.name: estimand
    for estimand in (
        *(RATE, GAP, RATIO, FROM_COVARIATES, DIRECT, FROM_ERRORS),
        *(TRUE_RATE, FALSELY_RECORDED, UNRECORDED),
        *(form for estimand in _CORRECTED for form in (estimand, estimand.naive)),
        SCEPTICAL_GAMMA,
    )
}
