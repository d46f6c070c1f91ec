"""A formula means what it seems to, or is refused with a remedy that works."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import log_ndtr

import biaslab as bl
from biaslab.auditing.data.outliers import outlier_warnings
from biaslab.io.tables.sources import open_table
from tests.auditing.tables import advised, applicants, assert_same_people, read, refusal

pytestmark = pytest.mark.smoke

TABLE = applicants().assign(pay=np.random.default_rng(1).lognormal(10, 0.3, 90).round(2))
TURN = TABLE.index % 3


def assert_means(formula, table=TABLE, **columns):
    expected = read(table.assign(**columns), covariates=" + ".join(columns))
    assert_same_people(read(table, covariates=formula), expected)


@pytest.mark.parametrize(
    ("term", "meant"),
    [
        ("age**2", TABLE.age**2),
        ("age^3", TABLE.age**3),
        ("age*age", TABLE.age**2),
        ("age:age", TABLE.age**2),
        ("log(age)**2", np.log(TABLE.age) ** 2),
        ("pay/age", TABLE.pay / TABLE.age),
        ("pay - age", TABLE.pay - TABLE.age),
    ],
)
def test_a_term_that_would_vanish_is_refused_with_its_remedy(term, meant):
    remedy = re.search(r"Write (I\(.*\)) for", refusal(TABLE, covariates=term))[1]
    assert_means(remedy, meant=meant)


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("I(age^2 + 1)", {"a": TABLE.age**2 + 1}),
        ("(age + pay)**2", {"a": TABLE.age, "b": TABLE.pay, "c": TABLE.age * TABLE.pay}),
        ("age*pay - age:pay", {"a": TABLE.age, "b": TABLE.pay}),
        ("I((age > 30) + (age > 50))", {"a": 1 * (TABLE.age > 30) + (TABLE.age > 50)}),
        ("I(age > 30 & age < 50)", {"a": TABLE.age.between(31, 49)}),
        ("I(dept == 'SALES')", {"a": TABLE.dept == "sales"}),
        ("sqrt(age) + np.log1p(pay)", {"a": TABLE.age**0.5, "b": np.log1p(TABLE.pay)}),
        ("np.where(age > 40, pay, 0)", {"a": TABLE.pay.where(TABLE.age > 40, 0)}),
        ("factor(dept)", {"a": TABLE.dept}),
        ("as.factor(dept)", {"a": TABLE.dept}),
        ("C(age // 20)", {"a": (TABLE.age // 20).astype("category")}),
        ("pd.cut(age, [0, 40, 99])", {"a": TABLE.age > 40}),
        ("C(dept, Treatment('Works'))", {"a": TABLE.dept == "legal", "b": TABLE.dept == "sales"}),
    ],
)
def test_terms_mean_what_they_seem_to(formula, columns):
    assert_means(formula, **columns)


def test_odd_names_need_no_quotes_unless_they_hold_spaces():
    names = {"years.of.service": TABLE.age, "1st": TABLE.pay, "class": TABLE.dept, "C": TURN == 0}
    table = TABLE.assign(**names, **{"Annual Pay": TABLE.pay})
    columns = {"a": np.log(TABLE.age), "b": TABLE.pay**2, "c": TABLE.dept, "d": TURN == 0}
    assert_means("log(years.of.service) + I(1st**2) + C(class) + C", table, **columns)
    for formula in ("Annual Pay", "log(Annual Pay)"):
        assert "Write `Annual Pay` in backticks" in refusal(table, covariates=formula)


@pytest.mark.parametrize(
    "formula",
    [
        "C(dept, levels=['sales', 'works'])",
        "C(dept.map({'sales': 'a', 'works': 'b'}))",
        "dept.map({'sales': 1, 'works': 2})",
        "pd.cut(age, [30, 40, 50])",
        "C(pd.cut(age, [30, 40, 50]))",
    ],
)
def test_an_unmatched_row_does_not_join_the_first_level(formula):
    assert re.search(r"row \d+", refusal(TABLE, covariates=formula))


def test_a_formula_that_handles_missing_values_keeps_their_rows():
    table = TABLE.assign(pay=TABLE.pay.mask(TURN == 0))
    assert_means("pay.isna() + pay.fillna(0)", table, a=table.pay.isna(), b=table.pay.fillna(0))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("employee_id", np.random.default_rng(0).permutation(9000)[:90]),
        ("DeptCode", 10 * TURN),
        ("zip", 90210 + TURN),
        ("county", np.array(["06001", "06013", "06095"])[TURN]),
        ("row", TABLE.index + 1),
    ],
)
def test_an_identifier_is_no_slope_unless_the_user_insists(name, values):
    table = TABLE.assign(**{name: values})
    assert f"I({name})" in refusal(table, covariates=name)
    assert_means(f"I({name})", table, a=table[name].astype(float) + 0.5)


def test_repeated_identifiers_are_warned_of_and_quantities_are_not():
    (warning,) = read(TABLE.assign(person=TABLE.index % 45), covariates="person").warnings
    assert "'person'" in warning
    for seed in range(50):
        rng = np.random.default_rng(seed)
        table = applicants(60, seed).assign(income=rng.lognormal(10.5, 0.5, 60).round())
        assert not read(table, covariates="age + income").warnings


@pytest.mark.parametrize(
    "options",
    [
        {"covariates": "I(age > age.median())"},
        {"covariates": "I(age > np.percentile(age, 30)) + I(pay > pay.quantile(0.8))"},
        {"covariates": "I(center(age)**2) + I(scale(pay) > 0.5) + I(standardize(age) > 1)"},
        {"covariates": "np.abs(age - np.mean(age)) + exp(pay / pay.std())"},
        {"covariates": "exp(age / np.std(age))"},
        {"covariates": "bs(age, df=5)"},
        {"covariates": "poly(age, 2):dept"},
        {"covariates": "cr(age, df=3)"},
        {"covariates": "age", "where": "age <= age.mean()"},
        {"covariates": "pay", "group": "age > age.median()"},
        {"covariates": "pay", "outcome": "age > age.mean()", "positive": None},
    ],
)
def test_statistics_respect_counts(options):
    table = TABLE.assign(n=(TABLE.age // 10) ** 2 * (TURN > 0))
    counted = read(table, **options, counts="n")
    repeated = read(table.loc[table.index.repeat(table.n)], **options)
    rows = np.repeat(np.arange(len(counted.counts)), counted.counts.astype(int))
    np.testing.assert_array_equal(counted.group[rows], repeated.group)
    np.testing.assert_array_equal(counted.outcome.values[rows], repeated.outcome.values)
    np.testing.assert_allclose(counted.design.X[rows], repeated.design.X, atol=1e-8)


@pytest.mark.parametrize("formula", ["age.rank()", "I(age > age.mode()[0])", "pd.qcut(pay, 3)"])
def test_other_statistics_are_refused_with_counts(formula):
    assert read(TABLE, covariates=formula).design.names.size
    assert "by rows and not by the people" in refusal(
        TABLE.assign(n=2), covariates=formula, counts="n"
    )


@pytest.mark.parametrize("value", [8888, 999, 420, -99, -9, 999999.4])
@pytest.mark.parametrize("options", [{"covariates": "age"}, {"group": "age > 40"}])
def test_a_far_out_value_is_named_with_its_row(value, options):
    table = TABLE.assign(age=TABLE.age.astype(float).mask(TABLE.index.isin([4, 30]), value))
    (warning,) = read(table, **options).warnings
    assert f"'age' runs from 20 to 65, but holds {value} (row 5), in 2 rows" in warning
    people = read(table, **options, missing=advised(warning, "missing"))
    assert (people.loss.total, people.warnings) == (2, [])


@pytest.mark.parametrize("n", [30, 1000])
def test_ordinary_columns_rarely_have_far_out_values(n):
    rng = np.random.default_rng(0)
    kinds = [stats.norm(), stats.lognorm(1), stats.t(3), stats.poisson(2), stats.randint(-3, 4)]
    frame = pd.DataFrame({f"x{at}": kinds[at % 5].rvs(n, rng) for at in range(500)})
    columns = open_table(frame, []).read(frame).values()
    assert sum(bool(list(outlier_warnings(column))) for column in columns) <= 5


@pytest.mark.parametrize(
    ("far", "slope"), [(999999.4, 0.0), (999999.4, 0.4), (3e7, -0.1), (500, 0.1)]
)
def test_the_posterior_beside_a_far_out_value_matches_quadrature(far, slope):
    """That row rules out every positive slope, which cuts the posterior off at a wall."""
    rng = np.random.default_rng(0)
    A = rng.integers(2, size=100)
    x = rng.normal(A, 1)
    Y = slope * x + rng.normal(size=100) > 0
    x[0], Y[0] = far, False
    table = pd.DataFrame({"A": A, "x": x, "Y": Y})
    ask = {"outcome": "Y", "group": "A", "reference": 0, "covariates": "x"}
    assert bl.audit(table, **ask, seed=0).converged
    result = bl.audit(table, **ask, adjust="formula", seed=0)
    assert result.converged

    z = read(table, outcome="Y", positive=None, group="A", covariates="x").design.regressors[:, 0]
    betas = np.concatenate([-np.geomspace(1.5, 1e-9, 150), np.geomspace(1e-9, 0.02, 50)])
    axis = np.linspace(-1.8, 1.8, 49)
    a, g, b = np.meshgrid(axis, axis, betas, indexing="ij", sparse=True)
    log_density = -(a**2) / 18 - (g**2 + b**2) / 8
    for member, value, sign in zip(A, z, 2 * Y - 1, strict=True):
        log_density = log_density + log_ndtr(sign * (a + g * member + b * value))
    mass = np.exp(log_density - log_density.max()) * np.gradient(betas)
    draws = {
        "gamma": result.draws["gamma"][..., 1],
        "beta": result.coefficients["x"] * (x[2] - x[1]) / (z[2] - z[1]),
    }
    ess = result.diagnostics["naive"]["ess"]
    for name, grid in (("gamma", g), ("beta", b)):
        mean = (mass * grid).sum() / mass.sum()
        sd = np.sqrt((mass * (grid - mean) ** 2).sum() / mass.sum())
        assert abs(draws[name].mean() - mean) < 4 * sd / ess**0.5
        assert abs(draws[name].std() - sd) < 4 * sd * (2 / ess) ** 0.5


def test_a_value_beyond_all_precision_is_refused_by_name():
    table = TABLE.assign(pay=TABLE.pay.mask(TABLE.index == 6, 9.97e36))
    assert "9.97e+36 in row 7" in refusal(table, covariates="pay")


@pytest.mark.parametrize("twin", [0.1 + 0.2, float(np.float32(0.3))])
def test_values_that_differ_by_rounding_are_one(twin):
    exact = TABLE.assign(x=np.array([0, 0.3, 0.3, 1])[TABLE.index % 4])
    rounded = exact.assign(x=exact.x.mask(TABLE.index % 4 == 1, twin))
    found, expected = (read(table, covariates="x").design.regressors for table in (rounded, exact))
    np.testing.assert_allclose(found, expected, atol=1e-6)
