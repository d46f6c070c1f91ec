"""An audit's finding, in the sentences that the terminal and the page share."""

from . import label_errors, scores, sections
from .wording import Headline, Names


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
    return names.words.headline(names)
