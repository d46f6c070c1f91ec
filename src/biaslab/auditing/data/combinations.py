"""Options that need each other, and those that cannot go together."""

from biaslab._core.errors import InputError
from biaslab.auditing.request import Request

CORRECTIONS = ("verified", "false_positive", "false_negative", "noise")
ABOUT_LABELS = ("positive", "negative", "trials", "favourable", "prediction", "score", *CORRECTIONS)
ABOUT_A_COLUMN = ("prediction_positive", "prediction_negative", "verified_positive", "verified_by")


def require_compatible(request: Request) -> None:
    def refuse(options: tuple[str, ...], message: str) -> None:
        for option in options:
            if getattr(request, option) is not None:
                raise InputError(message.format(option))

    if request.trials:
        message = "With trials, the outcome counts successes, so leave out {}."
        refuse(("counts", "positive", "negative", "verified"), message)
    if request.is_numeric:
        message = "{} is for a yes-or-no outcome, so it cannot be combined with family='normal'."
        refuse(ABOUT_LABELS + ("link",) * (request.link != "probit"), message)
    else:
        refuse(("limit",), "{} is for a numeric outcome, so it needs family='normal'.")
    if request.pool:
        refuse(("by", *CORRECTIONS), "pool cannot be combined with {}. Leave out one of the two.")
    if request.by:
        refuse(("verified_by",), "by cannot be combined with {}. Audit each level with where.")
    if request.score:
        message = "score cannot be combined with {}. Verified labels alone can correct an AUC."
        refuse(CORRECTIONS[1:] * (not request.verified), message)
        if request.verified and request.by:
            raise InputError("by cannot be combined with both score and verified. Leave out one.")
    for option in ABOUT_A_COLUMN:
        if not getattr(request, needed := option.partition("_")[0]):
            refuse((option,), f"{{}} needs the column that it is about ({needed}).")
    if not isinstance(request.covariates, str | None):
        raise InputError(
            "Give covariates as one string, such as 'age + sex'. Further sets of covariates to "
            "show beside them go in compare."
        )
    for option in ("where", "by", "score", "weights", "strata", "clusters"):
        if not isinstance(getattr(request, option), str | None):
            example = "'age > 25'" if option == "where" else "a column's name"
            raise InputError(f"Give {option} as one string, such as {example}.")
