"""The quantities by which an audit describes and compares groups."""

from enum import Enum
from typing import NamedTuple


class Unit(Enum):
    SHARE = "a share of people"
    POINTS = "a difference of shares"
    RATIO = "a ratio"
    SCORE = "the regression's own scale"
    AREA = "an area under a curve, from 0 to 1"
    AMOUNT = "the units of a numeric outcome"
    DIFFERENCE = "a difference in those units"
    PERCENT = "a difference in percent"


class Estimand(NamedTuple):
    """A quantity. A `contrast` compares a group with the reference, so the reference has none."""

    name: str
    label: str
    unit: Unit
    contrast: bool = False

    @property
    def gap(self) -> "Estimand":
        return Estimand(f"{self.name}_gap", f"{self.label} gap", Unit.POINTS, contrast=True)

    @property
    def naive(self) -> "Estimand":
        """The same quantity with labels taken as recorded, to report beside the corrected one."""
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
ERROR_RATES = (FPR, TPR)
AUC = Estimand("auc", "AUC", Unit.AREA)
AUC_GAP = Estimand("auc_gap", "AUC gap", Unit.SCORE, contrast=True)

AVERAGE = Estimand("average", "average", Unit.AMOUNT)
GEOMETRIC_MEAN = Estimand("geometric_mean", "geometric mean", Unit.AMOUNT)
RAW_GAP = Estimand(GAP.name, "raw gap", Unit.DIFFERENCE, contrast=True)
GAP_PERCENT = Estimand("gap_percent", "raw gap in percent", Unit.PERCENT, contrast=True)
EXPLAINED = Estimand(FROM_COVARIATES.name, "explained gap", Unit.DIFFERENCE, contrast=True)
UNEXPLAINED = Estimand(GAMMA.name, "unexplained gap", Unit.DIFFERENCE, contrast=True)
GAMMA_PERCENT = Estimand("gamma_percent", "unexplained gap in percent", Unit.PERCENT, contrast=True)
RESIDUAL_SD = Estimand("residual_sd", "sd of what is unexplained", Unit.AMOUNT)

_CORRECTED = (
    GAMMA,
    ODDS_RATIO,
    EFFECT,
    *(m for measure in MEASURES for m in (measure, measure.gap)),
    AUC,
    AUC_GAP,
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

# For a numeric outcome, gamma is both the effect and the direct part of the gap.
SAME_AS_UNEXPLAINED = tuple(UNEXPLAINED._replace(name=other.name) for other in (EFFECT, DIRECT))
NUMERIC_ESTIMANDS = {
    estimand.name: estimand
    for estimand in (
        *(AVERAGE, GEOMETRIC_MEAN, RAW_GAP, GAP_PERCENT),
        *(EXPLAINED, UNEXPLAINED, GAMMA_PERCENT, RESIDUAL_SD),
        *SAME_AS_UNEXPLAINED,
    )
}
BY_FAMILY = {"binary": ESTIMANDS, "normal": NUMERIC_ESTIMANDS}
