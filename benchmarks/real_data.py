"""How often an audit is wrong on data that do not follow its formula."""

import itertools

import numpy as np
import pandas as pd

from tests.auditing import curves, grid
from tests.auditing.scenarios import claims

from .common import SEED

AUDITS, AS_WRITTEN, GRID_AUDITS = 400, 100, 200


def _false_findings(make, groups, count, **options):
    audits = curves.audits(make, groups, range(SEED, SEED + count), **options)
    return f"{np.mean([bool(claims(audit)) for audit in audits]):.1%}"


def false_findings():
    yield "the outcome depends on", "2 groups, as written", "2 groups", "6 groups", "20 groups"
    for name, make in (curves.MADE_UP | curves.REAL).items():
        as_written = _false_findings(make, 2, AS_WRITTEN, adjust="formula")
        yield name, as_written, *(_false_findings(make, groups, AUDITS) for groups in (2, 6, 20))


def widths():
    yield "groups", "width, over the formula's"
    for groups in (2, 6, 20):
        flexible, formula = (
            np.mean(
                [
                    group["gamma"]["upper"] - group["gamma"]["lower"]
                    for audit in curves.audits(
                        curves.linear, groups, range(SEED, SEED + 60), adjust=adjust
                    )
                    for group in list(audit.groups.values())[1:]
                ]
            )
            for adjust in ("flexible", "formula")
        )
        yield groups, f"{flexible / formula:.3f}"


def pairs():
    yield (
        "options, and then how the data break the model",
        "intervals",
        "covered",
        "least covered quantity",
    )
    by_pair = {}
    for case in grid.CASES:
        found = grid.replicated(case, 3000, range(SEED, SEED + GRID_AUDITS))
        by_quantity = found.groupby("quantity").covered.mean()
        least = f"`{by_quantity.idxmin()}`, {by_quantity.min():.1%}"
        yield case, f"{len(found):,}", f"{found.covered.mean():.1%}", least
        for pair in {*map(frozenset, itertools.combinations(case.split(), 2))} & grid.ALLOWED_PAIRS:
            by_pair.setdefault(pair, []).append(found.covered)
    shares = [pd.concat(parts).mean() for parts in by_pair.values()]
    yield f"Each of the {len(shares)} pairs", "", f"{min(shares):.1%} to {max(shares):.1%}", ""
