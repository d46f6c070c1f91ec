"""An audit's finding, in the sentences that the terminal and the page share."""

from . import label_errors, scores, sections
from .amounts import about_the_amount
from .claims import Headline
from .rates import about_error_rates, about_the_outcome
from .wording import Names


def finding(names: Names) -> str:
    if names.summary.withheld:
        return headline(names).text
    return " ".join(
        [
            headline(names).text,
            *label_errors.about_the_correction(names),
            *sections.sentences(names),
            *scores.sentences(names),
        ]
    )


def headline(names: Names) -> Headline:
    """The answer to the question that was asked, which is about the classifier if there is one."""
    summary = names.summary
    if summary.withheld:
        return Headline(f"No finding: {summary.withheld}.")
    if summary.is_numeric:
        return about_the_amount(names)
    return about_error_rates(names) if summary.prediction else about_the_outcome(names)
