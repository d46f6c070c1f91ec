"""The HTML page of an audit. The template escapes all text, and draws its plots in CSS."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2

from biaslab._core.provenance import versions

from . import findings

if TYPE_CHECKING:
    from .result import Audit

MOST_MAPS = 12
MEASURES = {
    "selection_rate": "Selected (predicted positive)",
    "tpr": "True cases found (true-positive rate)",
    "fpr": "Non-cases flagged (false-positive rate)",
    "precision": "Flags that are right (precision)",
}


class Axis(NamedTuple):
    """A plot's range, which always shows zero."""

    low: float
    high: float

    @classmethod
    def holding(cls, estimates: Iterable[Mapping[str, float]]) -> "Axis":
        ends = [0.0, *(own[end] for own in estimates for end in ("lower", "upper", "mean"))]
        margin = 0.04 * (max(ends) - min(ends)) or 0.01
        return cls(min(ends) - margin, max(ends) + margin)

    def at(self, value: float) -> str:
        return f"{100 * (value - self.low) / (self.high - self.low):.2f}%"


def _maps(audit: "Audit", level: str) -> dict[str, Any]:
    grid = audit.sensitivity().grid
    return {
        error: [row.to_dict("records") for _, row in cells.groupby("rate_in_group")][::-1]
        for error, cells in grid[grid["group"] == level].groupby("error", sort=False)
    }


def page(audit: "Audit") -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda share: f"{share:.1%}"
    environment.filters["points"] = lambda share: f"{100 * share:+.1f}".replace("-", "\u2212")
    environment.filters["count"] = "{:,}".format
    request, others = audit.request, audit.people.levels[1:]
    largest = sorted(others, key=lambda level: -audit.groups[level]["n"])[:MOST_MAPS]
    check = audit.predictive_check.rename(columns={"observed": "mean"})
    return environment.get_template("report.html").render(
        audit=audit,
        groups=audit.groups,
        others=others,
        name={level: findings.group_name(audit, level) for level in audit.people.levels},
        notes=findings.notes(audit),
        measures=MEASURES,
        maps={level: _maps(audit, level) for level in largest},
        tipping={level: findings.tipping_points(audit, level) for level in largest},
        check=check.to_dict("records"),
        axis_for=Axis.holding,
        recipe=request.as_command(audit.file_name) if audit.file_name else request.as_python(),
        versions=versions(),
    )
