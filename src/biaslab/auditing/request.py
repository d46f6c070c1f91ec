"""What an audit is asked, in parts that each check themselves.

`audit` documents the arguments. The command makes its options from these fields, before it has
imported anything heavy.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from biaslab._core.checks import open_probability, require_known
from biaslab._core.errors import InputError

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

Level: TypeAlias = str | float | bool  # a value that a column holds
Levels: TypeAlias = Level | Sequence[Level]
Texts: TypeAlias = str | Sequence[str]
ErrorRate: TypeAlias = "float | str | Distribution"  # a known rate, or a prior for it
ErrorRates: TypeAlias = "ErrorRate | Mapping[Level, ErrorRate]"  # for all groups, or by group

COLUMN, COLUMNS, LEVELS, RATES = "COL", "COL[,COL]", "LEVEL[,LEVEL]", "[GROUP=]RATE"
DIRECTIONS = ("positive", "negative")
LIMIT = 0.05


def _option(text: str, form: str | Sequence[str] = COLUMN, default: Any = None, **more: Any) -> Any:
    """`form` is a placeholder or the choices, and `more` is for Click."""
    return field(default=default, metadata={"help": text, "form": form, **more})


class Part:
    def __post_init__(self) -> None:
        for option in fields(self):  # type: ignore[arg-type]
            form, value = option.metadata.get("form", ""), getattr(self, option.name)
            if not isinstance(form, str) and (value, option.default) != (None, None):
                require_known([value], form, option.name)
        self.check()

    def check(self) -> None:
        """Refuse options of this part that contradict each other."""

    def refuse(self, options: Iterable[str], message: str) -> None:
        for option in options:
            if getattr(self, option) is not None:
                raise InputError(message.format(option))

    def require_text(self, *options: str, example: str = "a column's name") -> None:
        several = [name for name in options if not isinstance(getattr(self, name), str)]
        self.refuse(several, f"Give {{}} as one string, such as {example}.")


@dataclass(frozen=True)
class Outcome(Part):
    outcome: str = _option("Or a condition: 'score >= 5'.", required=True)
    positive: Levels | None = _option("Needed unless the outcome is 0/1.", LEVELS)
    negative: Levels | None = _option("Needed if several levels are left.", LEVELS)
    trials: str | None = _option("The outcome counts successes out of these.")
    family: str = _option(
        "normal is for a number, such as 'np.log(wage)'.", ("binary", "normal"), "binary"
    )
    link: str = _option("[default: probit]", ("probit", "logit"), "probit")
    limit: float | None = _option(
        f"The numeric gap that would matter.  [default: {LIMIT}]", "SHARE", type=float
    )
    favourable: str | None = _option(
        "The decision that a person would want, for the four-fifths table.", DIRECTIONS
    )

    @property
    def is_label(self) -> bool:
        return self.family == "binary"

    @property
    def only_for_labels(self) -> str:
        family = f"family={self.family!r}"
        return f"{{}} is for a yes-or-no outcome, so it cannot be combined with {family}."

    def check(self) -> None:
        if self.trials:
            message = "With trials, the outcome counts successes, so leave out {}."
            self.refuse(("positive", "negative"), message)
        if self.is_label:
            self.refuse(["limit"], "{} is for a numeric outcome, so it needs family='normal'.")
        else:
            self.refuse(("positive", "negative", "trials", "favourable"), self.only_for_labels)
            self.refuse(["link"] * (self.link != "probit"), self.only_for_labels)
        if isinstance(limit := self.limit, int | float) and limit >= 1:
            raise InputError(f"Give limit as a share, such as {limit / 100:g} for {limit:g}%.")
        if limit is not None:
            open_probability("limit", limit)


@dataclass(frozen=True)
class Grouping(Part):
    group: Texts = _option("Or a condition: 'age <= 25'.", COLUMNS, required=True)
    reference: Levels | None = _option("By default the largest known group.", "LEVEL")
    pool: bool = _option("Let small groups borrow strength from each other.", default=False)
    by: str | None = _option("Also give the gap within each of its levels.")

    def check(self) -> None:
        self.require_text("by")


@dataclass(frozen=True)
class Controlling(Part):
    covariates: str | None = _option("What to control for: 'age + C(region)'.", "FORMULA")
    adjust: str = _option(
        "flexible adds curves and products to the formula.  [default: flexible]",
        ("flexible", "formula"),
        "flexible",
    )
    compare: Texts | None = _option(
        "Other covariates to show beside; repeatable.", "FORMULA", multiple=True
    )

    def check(self) -> None:
        further = "Further sets of covariates to show beside them go in compare"
        self.require_text("covariates", example=f"'age + sex'. {further}")


@dataclass(frozen=True)
class Reading(Part):
    where: str | None = _option(
        "Chooses rows; if repeated, all must hold.", "CONDITION", multiple=True
    )
    counts: str | None = _option("How many people each row stands for.")
    missing: Texts | None = _option(
        "Replaces ?, NA, null and the like; q=9 adds a code for one column. Repeatable.",
        "[COL=]TOKEN,...",
        multiple=True,
    )
    sheet: str | None = _option("The sheet of a workbook.", "TEXT")

    def check(self) -> None:
        self.require_text("where", example="'age > 25'")


@dataclass(frozen=True)
class DesignColumns(Part):
    weights: str | None = _option("Survey weights.")
    strata: str | None = _option("A survey's strata.")
    clusters: str | None = _option("What rows share: a person, judge or household.")

    @property
    def given(self) -> list[str]:
        return list(filter(None, vars(self).values()))

    def check(self) -> None:
        self.require_text(*vars(self))


@dataclass(frozen=True)
class Classifier(Part):
    prediction: str | None = _option("A classifier's predictions, or a condition.")
    prediction_positive: Levels | None = _option("Its positive levels.", LEVELS)
    prediction_negative: Levels | None = _option("Its negative levels.", LEVELS)
    score: str | None = _option("A classifier's continuous score.")

    def check(self) -> None:
        self.require_text("score")
        if not self.prediction:
            message = "{} needs the column that it is about (prediction)."
            self.refuse(("prediction_positive", "prediction_negative"), message)


@dataclass(frozen=True)
class Correction(Part):
    verified: str | None = _option("True labels, for some rows.")
    verified_positive: Levels | None = _option("If coded unlike the outcome.", LEVELS)
    verified_by: Texts | None = _option("What decided which rows were verified.", COLUMNS)
    constant_rates: bool = _option("Error rates are the same throughout a group.", default=False)
    false_positive: "ErrorRates | None" = _option("A number or prior; repeatable.", RATES)
    false_negative: "ErrorRates | None" = _option("A number or prior; repeatable.", RATES)
    noise: str | None = _option(
        "Estimate error rates from the labels alone.", ("symmetric", "separate")
    )

    def check(self) -> None:
        if not self.verified:
            message = "{} needs the column that it is about (verified)."
            self.refuse(("verified_positive", "verified_by"), message)
        if self.noise:
            self.refuse(
                ["verified", *["false_positive", "false_negative"] * (self.noise == "symmetric")],
                f"noise={self.noise} estimates error rates from the recorded labels alone, so "
                "leave out either it or {}.",
            )


@dataclass(frozen=True)
class Computation(Part):
    """Other commands have these options too, so the command line declares them."""

    prob: float
    seed: int
    sampler: str = "auto"
    draws: int = 1000

    def check(self) -> None:
        open_probability("prob", self.prob)


class Request(NamedTuple):
    outcome: Outcome
    grouping: Grouping
    controlling: Controlling
    reading: Reading
    design: DesignColumns
    classifier: Classifier
    correction: Correction
    computation: Computation

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Request":
        """Pick the parts out of a call's arguments, and refuse any that contradict each other."""
        request = cls._make(
            part(
                **{
                    each.name: arguments[each.name]
                    for each in fields(part)
                    if each.name in arguments
                }
            )
            for part in PARTS
        )
        outcome, correction = request.outcome, request.correction
        if not outcome.is_label:
            request.classifier.refuse(("prediction", "score"), outcome.only_for_labels)
            corrections = ("verified", "false_positive", "false_negative", "noise")
            correction.refuse(corrections, outcome.only_for_labels)
        if outcome.trials:
            message = "With trials, a row is that many people of mixed outcomes, so leave out {}."
            request.reading.refuse(["counts"], message)
            correction.refuse(["verified"], message)
        return request


PARTS = tuple(Request.__annotations__.values())
OPTIONS = {option.name: option for part in PARTS for option in fields(part)}
