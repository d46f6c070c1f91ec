"""Audits that take the shortcuts for many rows, columns or groups agree with the long way."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import ndtr
from threadpoolctl import threadpool_info, threadpool_limits

import biaslab as bl
from biaslab._core.blas import one_blas_thread
from biaslab.auditing.design.domain import Domain
from biaslab.auditing.regression import averages, predictions, subsampling
from biaslab.auditing.regression.fitting import Coefficients
from biaslab.inference.density.rows import Rows

from .tables import read, refusal


def table_of(n, columns, groups=2, shift=0.5):
    rng = np.random.default_rng(n)
    group = rng.integers(groups, size=n)
    X = rng.normal(size=(n, columns)) + shift * (group % 2)[:, None] / columns**0.5
    y = rng.random(n) < ndtr(X @ rng.normal(size=columns) / columns**0.5 - 0.3 * (group % 3) - 0.3)
    table = pd.DataFrame(X).add_prefix("x")
    question = {"outcome": "y", "positive": 1, "group": "g", "reference": 0}
    return table.assign(g=group, y=y.astype(int)), question | {"covariates": "+".join(table)}


def test_a_large_audit_matches_statsmodels():
    table, question = table_of(120_000, 6)
    audit = bl.audit(table, **question, adjust="formula", seed=1)
    design = sm.add_constant(table.drop(columns="y"))
    fit = sm.Probit(table["y"], design).fit(disp=0)
    ess, gamma = audit.to_dict()["diagnostics"]["naive"]["ess"], audit.draws["gamma"][..., 1]
    assert abs(gamma.mean() - fit.params["g"]) < 4 * fit.bse["g"] / ess**0.5
    assert gamma.std() == pytest.approx(fit.bse["g"], rel=4 / (2 * ess) ** 0.5)
    effect = (fit.predict(design.assign(g=1)) - fit.predict(design.assign(g=0))).mean()
    draws = audit.draws["effect"][..., 1]
    assert abs(draws.mean() - effect) < 4 * draws.std() / ess**0.5


def averager_for(n, groups, spread, gamma_range=1):
    table, question = table_of(n, 3, groups)
    people = read(table, **question)
    centre = np.r_[-0.3, np.linspace(-gamma_range, gamma_range, groups - 1), 0.8, -0.4, 0.2]
    thetas = centre + spread * np.random.default_rng(0).standard_t(8, (4, 250, len(centre)))
    thetas[..., 1:groups] += thetas[..., :1]
    coefficients = Coefficients(*np.split(thetas, [groups], -1))
    domain = Domain(people.survey, people.group, groups)
    return averages._Averager(
        "probit", coefficients, people.design.regressors, domain, subsampling.TOLERANCE
    )


def quickly(averager):
    at_mean, errors = averager._sampling_errors(None, np.random.default_rng(0))
    return averager._quickly(at_mean, errors.reported.var(0)), errors.reported.var(0)


@pytest.mark.parametrize(("groups", "spread"), [(3, 0.015), (40, 0.03)])
def test_averages_from_a_sample_match_all_the_rows_at_every_draw(groups, spread):
    averager = averager_for(20_000, groups, spread)
    (quick, variance), exact = quickly(averager), averager.on_all_rows().reported
    misses = np.sqrt(((quick.reported - exact) ** 2).mean(0))
    sds = np.sqrt(exact.var(0) + variance)
    assert (misses <= subsampling.TOLERANCE * sds).all()
    assert (misses > 1e-3 * sds).any()  # more than rounding, so a sample was used


def test_gammas_too_far_apart_to_interpolate_are_each_computed():
    assert quickly(averager_for(1000, 40, 0.02, gamma_range=40))[0] is None


def test_single_precision_that_is_off_is_refused(monkeypatch):
    averager, totals = averager_for(1000, 3, 0.02), predictions.Predictor.totals
    assert quickly(averager)[0]
    monkeypatch.setattr(
        predictions.Predictor, "totals", lambda *given, **named: 1.01 * totals(*given, **named)
    )
    assert quickly(averager)[0] is None


def test_totals_that_no_sample_gives_come_from_all_the_rows():
    rng = np.random.default_rng(0)
    rows = Rows.of({"group": np.zeros(5000, int), "x": rng.normal(size=5000)})
    thetas = np.vstack([[0.0], rng.normal(size=(400, 1))])

    def totals(rows, thetas):
        return np.sin(9 * thetas * rows.columns["x"]) @ rows.weights[:, None]

    def within(limit):
        return subsampling.totals_by_sample(
            totals, rows, thetas, lambda: np.ones(5000), lambda _: lambda e: abs(e).max() < limit
        )

    np.testing.assert_array_equal(within(1), totals(rows, thetas))
    assert abs(within(np.inf) - totals(rows, thetas)).max() > 100


@pytest.mark.slow
def test_many_columns_are_sampled_by_independent_proposals_and_match_the_gradient_sampler():
    table, question = table_of(2500, 80)
    quick = bl.audit(table, **question, seed=1)
    long = bl.audit(table, **question, sampler="hmc", draws=400, seed=2)
    ours, theirs = (audit.to_dict()["diagnostics"]["naive"] for audit in (quick, long))
    assert ours["sampler"] == "laplace"
    error = (1 / ours["ess"] + 1 / theirs["ess"]) ** 0.5
    for name, draws in quick.coefficients.items():
        assert abs(draws.mean() - long.coefficients[name].mean()) < 4 * error * draws.std()


def test_sensitivity_among_many_groups_matches_an_audit_at_those_rates():
    table, question = table_of(9000, 2, groups=30)
    grid = bl.audit(table, **question, seed=1).sensitivity().grid
    cells = grid.query(
        "error == 'false_negative' and rate_in_group == 0.2 and rate_in_reference == 0"
    )
    corrected = bl.audit(table, **question, false_negative={"*": 0.2, "0": 0.0}, seed=2)
    draws = corrected.draws["gamma"][..., 1:]
    assert len(cells) == 29
    np.testing.assert_array_less(abs(cells["gamma"] - draws.mean((0, 1))), 0.15 * draws.std((0, 1)))
    np.testing.assert_allclose(cells["sd"], draws.std((0, 1)), rtol=0.1)


def test_hundreds_of_columns_that_determine_the_group_are_refused():
    table, question = table_of(4000, 150, shift=9)
    assert "determine the group" in refusal(table, **question)


@pytest.mark.parametrize("value", [999.0, -99.0])
def test_one_far_value_in_a_long_column_is_still_seen(value):
    table, question = table_of(30_000, 2)
    assert not read(table, **question).warnings
    table.loc[12_345, "x1"] = value
    assert f"holds {value:g}" in read(table, **question).warnings[0]


def test_overlapping_audits_leave_the_blas_threads_as_they_were():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before, first, second = threads(), one_blas_thread(), one_blas_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == before
