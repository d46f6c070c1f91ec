import numpy as np
import pytest
import xarray
from numpyro.distributions import Beta, Normal, Poisson, TruncatedNormal
from pyarrow import parquet
from scipy.special import log_ndtr

import biaslab as bl
from tests import oracle
from tests.conftest import PROCESSES, STORED, compilations, said, sized
from tests.hand_written import NOISY


@pytest.fixture(scope="module")
def table():
    return bl.simulate("noisy", 600, seed=0)


@pytest.fixture(scope="module")
def fit(table):
    return bl.fit("noisy", table, seed=0)


def test_a_fit_carries_its_diagnostics_and_provenance(fit):
    summary = fit.summary()
    assert list(summary) == ["mean", "sd", "lower", "upper", "ess", "r_hat", "contraction"]
    assert {draws.shape for draws in fit.draws.values()} == {(4, 1000)}
    assert summary.loc["q0", "contraction"] == pytest.approx(
        1 - 12 * fit.draws["q0"].var(), abs=0.005
    )
    assert summary.loc["q0", "upper"] == pytest.approx(np.quantile(fit.draws["q0"], 0.975))
    assert (fit.warnings, fit.converged, fit.seed) == ([], True, 0)
    assert fit.versions["biaslab"] == bl.__version__


def test_a_drawn_seed_repeats_the_fit(table):
    first = bl.fit("noisy", table)
    assert (bl.fit("noisy", table, seed=first.seed).draws["q1"] == first.draws["q1"]).all()


def test_population_posterior(fit):
    clean = np.exp(log_ndtr((fit.draws["mu_gap"] + fit.draws["gamma"]) / 2**0.5))
    np.testing.assert_allclose(
        fit.population_draws["gap_noise"], fit.draws["q1"] * (1 - 2 * clean), atol=1e-6
    )
    means = fit.population()["mean"]
    assert means["gap"] == pytest.approx(means[["gap_features", "gap_direct", "gap_noise"]].sum())


def test_fixing_q_at_zero_gives_the_linear_posterior(table):
    fit = bl.fit("noisy", table, fixed={"q0": 0, "q1": 0}, seed=0)
    assert list(fit.draws) == ["mu_gap", "gamma"]
    assert oracle.worst_distance(oracle.posterior("linear", table), fit.draws) < 0.06


@pytest.mark.smoke
@pytest.mark.parametrize("name", PROCESSES)
def test_new_data_compile_nothing(name):
    repr(bl.fit(name, bl.simulate(name, 1000, seed=0)))
    with compilations() as seen:
        for n in (300, 1030, 5000):
            repr(bl.fit(name, bl.simulate(name, n, seed=n), seed=n))
    assert not seen


def test_editing_the_table_later_changes_nothing():
    table = bl.simulate("linear", seed=0).astype(float)
    fit = bl.fit("linear", table, seed=0)
    table.loc[:, "X1"] = 99.0
    assert fit.warnings == []


def test_warnings():
    assert said(
        bl.fit("noisy", bl.simulate("noisy", 500, mu_gap=0, gamma=5, seed=1), seed=0), "two modes"
    )
    assert said(
        bl.fit("noisy", bl.simulate("noisy", 500, q1=0.5, seed=2), seed=0),
        "gamma is not identified",
    )
    table = bl.simulate("noisy", seed=0)
    assert said(bl.fit("noisy", table[table.A == 0], seed=0), "cannot inform mu_gap, gamma, q1")
    assert said(bl.fit("noisy", table[table.A == 1], seed=0), "cannot inform q0")


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.assign(X1=1.3 * t.X1),
        lambda t: t.assign(X1=t.X1 + 0.3),
        lambda t: t.assign(Y=(t.X1 + t.X2 > 0).astype(int)),
        lambda t: oracle.noisy(np.random.default_rng(0), 1000),
    ],
)
def test_tables_unlike_the_process_are_sent_to_audit(change):
    assert said(bl.fit("linear", change(bl.simulate("linear", seed=0)), seed=0), "`audit`")


@sized("tables", 200, 1000)
@pytest.mark.parametrize(
    ("name", "n"), [("linear", 30), ("nonlinear", 300), ("noisy", 2000), (NOISY, 200)]
)
def test_the_predictive_check_raises_one_false_alarm_in_a_hundred(name, n, tables):
    fits = (
        bl.fit(name, bl.simulate(name, n, seed=seed), seed=0, draws=100) for seed in range(tables)
    )
    alarms = sum(bool(said(fit, "does not look like")) for fit in fits)
    print(f"{alarms} false alarms in {tables}")
    assert abs(alarms - 0.01 * tables) < 3 * (0.01 * 0.99 * tables) ** 0.5


@sized("most", 40, 300)
@pytest.mark.parametrize("process", ["noisy", NOISY], ids=["built in", "by hand"])
def test_one_sided_noise_is_noticed(process, most):
    tables, alarms = most if process == "noisy" else 40, 0
    for seed in range(tables):
        rng = np.random.default_rng(seed)
        table = oracle.linear(rng, 2000)
        table["Y"] *= (table.A == 0) | (rng.random(2000) > 0.3)
        alarms += bool(said(bl.fit(process, table, draws=100, seed=seed), "does not look like"))
    print(f"{alarms} alarms in {tables}")
    assert alarms >= 0.6 * tables


@pytest.mark.smoke
def test_saving_and_loading(table, tmp_path):
    priors = {"q0": Beta(1, 9), "mu_gap": TruncatedNormal(1.0, 2.0, low=0.0)}
    fit = bl.fit("noisy", table, priors=priors, fixed={"q1": 0.9}, seed=2**62)
    fit.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    assert fit.warnings
    assert loaded.to_dict() == fit.to_dict()
    first, second = (own.to_arviz(log_prior=True).log_prior for own in (fit, loaded))
    np.testing.assert_allclose(
        first["mu_gap"] + first["q0"], second["mu_gap"] + second["q0"], atol=1e-5
    )


@pytest.mark.smoke
def test_format_1_still_opens():
    fit = bl.load(STORED / "fit-1.nc")
    assert (fit.process, fit.n, fit.fixed, fit.priors) == (
        "noisy",
        50,
        {"q1": 0.25},
        {"q0": "Beta(1, 9)"},
    )
    assert list(fit.summary().index) == ["mu_gap", "gamma", "q0"]
    assert fit.to_arviz(log_likelihood=True).log_likelihood["Y"].shape == (4, 100, 50)


@pytest.mark.smoke
def test_format_2_still_opens():
    fit = bl.load(STORED / "fit-2.nc")
    assert (fit.process, fit.options, fit.derived) == ("stored", {"sd": 2.0}, ["a/double"])
    np.testing.assert_allclose(fit.draws["a/double"], 2 * fit.draws["a/level"])
    assert list(fit.summary().index) == ["a/level", "a/double"]
    assert fit.to_arviz().sample_stats["energy"].shape == (4, 100)


def test_other_files_are_refused(tmp_path):
    (tmp_path / "junk.nc").write_text("junk")
    newer = {"biaslab_format": 99, "biaslab_fit": "{}"}
    xarray.Dataset(attrs=newer).to_netcdf(tmp_path / "new.nc", engine="h5netcdf")
    for name, message in (
        ("junk", "not a fit"),
        ("new", "newer biaslab"),
        ("none", "no such file"),
    ):
        with pytest.raises(bl.InputError, match=message):
            bl.load(tmp_path / f"{name}.nc")


def test_a_large_file_is_read_without_its_unused_columns(tmp_path, monkeypatch):
    bl.simulate_to_file("noisy", tmp_path / "t.parquet", 300_000, d=17, latent=True, seed=0)
    asked, read = [], parquet.ParquetFile.read
    monkeypatch.setattr(
        parquet.ParquetFile, "read", lambda f, names: asked.extend(names) or read(f, names)
    )
    summary = bl.fit("noisy", tmp_path / "t.parquet", seed=0).summary()
    assert asked == ["A", "X1", "Y"]
    assert (abs(summary["mean"] - [0.5, 0.5, 0.1, 0.25]) < 4 * summary["sd"]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="X1"), "no column 'X1'"),
        (lambda t: t.head(0), "empty"),
        (lambda t: t.assign(X1=t.X1.mask(t.index == 4)), "'X1', row 5.*(NaN|nan)"),
        (lambda t: t.assign(X1=t.X1.mask(t.index == 4, np.inf)), "'X1', row 5.*inf"),
        (lambda t: t.assign(X1=1e30), "'X1'.*1e\\+30"),
        (lambda t: t.assign(A=2), "'A'.* 2.*0 or 1"),
        (lambda t: t.assign(Y=0.5), "'Y'.*0.5.*0 or 1"),
        (lambda t: t.assign(Y="yes"), "'Y'.*'yes'"),
        (lambda t: t.to_numpy(), "ndarray"),
    ],
)
def test_bad_tables(table, change, message):
    with pytest.raises(bl.InputError, match=message):
        bl.fit("noisy", change(table))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"gama": "Normal(0, 1)"}}, "'gama'"),
        ({"priors": {"q0": Normal(0, 1)}}, "outside the range of q0"),
        ({"priors": {"gamma": "Normal(0, -1)"}}, "Normal\\(0, -1\\)"),
        ({"priors": {"gamma": "Uniform(2, 1)"}}, "Uniform\\(2, 1\\)"),
        ({"priors": {"gamma": "__import__('os').getcwd()"}}, "Beta\\(1, 9\\)"),
        ({"priors": {"gamma": "Normal(0, exit())"}}, "not a plain number"),
        ({"priors": {"mu_gap": Poisson(1)}}, "continuous"),
        ({"priors": {"gamma": 3}}, "is 3"),
        ({"fixed": {"q0": 2}}, "q0.*2"),
        ({"fixed": {"q0": 0}, "priors": {"q0": "Beta(1, 1)"}}, "both fixed"),
        ({"fixed": {"mu_gap": 0, "gamma": 0, "q0": 0, "q1": 0}}, "nothing to fit"),
        ({"sampler": "gibbs"}, "'gibbs'"),
    ],
)
def test_bad_options(table, options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.fit("noisy", table, **options)
