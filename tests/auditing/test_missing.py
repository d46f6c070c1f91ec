"""Each figure uses every row that has its own columns."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import biaslab as bl
from tests.auditing.scenarios import claims
from tests.conftest import said, sized

ASK = {"outcome": "Y", "group": "A", "reference": 0, "seed": 0, "draws": 250}


def people(seed=0, n=4000):
    rng = np.random.default_rng(seed)
    A = rng.integers(2, size=n)
    x, z = rng.normal(0.5 * A, 1, (2, n))
    amount = 0.6 * x + 0.5 * z - 0.4 + rng.normal(size=n)
    table = pd.DataFrame({"A": A, "x": x, "z": z, "amount": amount, "Y": 1.0 * (amount > 0)})
    return table.assign(s=amount + rng.normal(size=n), luck=rng.random(n))


def test_a_covariates_gaps_move_no_raw_figure():
    table = people()
    ask = ASK | {"covariates": "x", "prediction": "s > 0", "score": "s"}
    whole = bl.audit(table, **ask)
    holed = bl.audit(table.assign(x=table.x.mask((table.s > 0) & (table.luck < 0.4))), **ask)
    for name in ("rate", "gap", "selection_rate", "fpr", "tpr_gap", "precision", "auc", "observed"):
        assert holed.groups["1"][name] == whole.groups["1"][name]
    assert holed.impact.equals(whole.impact)
    assert holed.thresholds.equals(whole.thresholds)
    assert holed.n < whole.n
    assert said(holed, "still count in raw figures")
    assert list(holed.compact())[1:3] == ["people", "with covariates"]


def test_a_tools_impact_counts_those_whose_outcome_is_unknown():
    table = people().eval("advanced = luck < 0.6 - 0.3 * A")
    table["Y"] = table.Y.where(table.advanced | (table.index % 20 == 0))
    audit = bl.audit(table, **ASK, prediction="advanced", favourable="positive")
    rates = table.groupby("A").advanced.mean()
    assert audit.impact.ratio[1] == pytest.approx(rates[1] / rates[0])
    assert audit.groups["1"]["selection_rate"]["mean"] == pytest.approx(rates[1])
    assert audit.groups["1"]["fpr"]["mean"] == pytest.approx(
        table.query("A == 1 and Y == 0").advanced.mean()
    )


def test_a_missing_score_or_level_costs_only_its_own_figures():
    table = people().assign(s=lambda t: t.s.mask(t.luck < 0.3), z=lambda t: t.z.mask(t.luck > 0.9))
    audit, own = bl.audit(table, **ASK, score="s", by="z > 0"), table.query("A == 1")
    group, scored = audit.groups["1"], own.dropna(subset="s")
    assert (audit.n, group["rate"]["mean"]) == (len(table), pytest.approx(own.Y.mean()))
    assert group["auc"]["mean"] == pytest.approx(roc_auc_score(scored.Y, scored.s))
    assert audit.to_dict()["by"]["False"]["1"]["n"] == (own.z <= 0).sum()
    assert len(said(audit, "left out only of the figures that need it")) == 2


MISSING = {
    "by group and outcome": lambda t: 0.05 + 0.15 * t.A * t.Y,
    "by another covariate": lambda t: 0.05 + 0.5 * t.A * (t.z > 0.5),
}


@sized("count", 30, 300)
@pytest.mark.parametrize("options", [{}, {"outcome": "amount", "family": "normal"}])
@pytest.mark.parametrize("chance", MISSING.values(), ids=list(MISSING))
def test_covariates_that_are_missing_unevenly_invent_no_gap(chance, options, count):
    tables = [
        people(seed).assign(x=lambda t: t.x.mask(t.luck < chance(t))) for seed in range(count)
    ]

    def false_findings(**more):
        ask = ASK | {"covariates": "x + z"} | options | more
        return sum(bool(claims(bl.audit(table, **ask))) for table in tables)

    most = stats.binom.ppf(0.999, count, 0.05)
    assert false_findings() <= most
    if chance is MISSING["by group and outcome"]:
        assert false_findings(adjust="formula") > most


def test_no_sizeable_group_is_passed_over_for_lack_of_a_covariate():
    def with_a_third_group(size):
        table = people()
        table.loc[: size - 1, ["A", "z"]] = 2, np.nan
        return bl.audit(table, **ASK, covariates="x + z")

    with pytest.raises(bl.InputError, match=r"None of the 500 people in the group '2'.*'z'"):
        with_a_third_group(500)
    assert "2 5 (all)" in " ".join(with_a_third_group(5).warnings)


def test_a_group_without_predictions_is_not_said_to_have_no_positive_one():
    table = people().assign(flag=lambda t: (1.0 * (t.s > 0)).mask(t.A == 1))
    warnings = " ".join(bl.audit(table, **ASK, prediction="flag").warnings)
    assert "Nobody in '1' has a prediction" in warnings
    assert "No prediction is positive" not in warnings
