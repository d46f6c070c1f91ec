import json
import shutil
import time
from operator import attrgetter

import filelock
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import ndtr

import biaslab as bl
from biaslab.inference import engine
from tests.conftest import PROCESSES, STORED, invoke, sized, spawn

SMALL = {"n": [50, 200], "gamma": [0, 0.5], "replicates": 20, "seed": 0}


def same(first, second):
    pd.testing.assert_frame_equal(first.replicates, second.replicates, rtol=1e-5, atol=1e-6)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def study():
    return bl.recover("noisy", **SMALL)


def difference_in_rates(table):
    rates = table.groupby("A").Y
    gap, error = rates.mean().diff().iloc[1], np.sqrt((rates.var() / rates.size()).sum())
    return {"gap": (gap, gap - 1.96 * error, gap + 1.96 * error)}


def test_the_summary_follows_from_the_replicates(study):
    rows = study.replicates.query("n == 200 and gamma == 0.5 and parameter == 'gamma'")
    (row,) = (
        study.summary().query("n == 200 and gamma == 0.5 and parameter == 'gamma'").itertuples()
    )
    errors, covered = (
        rows["mean"].to_numpy() - 0.5,
        ((rows.lower <= 0.5) & (rows.upper >= 0.5)).mean(),
    )
    rmse = np.sqrt(np.mean(errors**2))
    assert (row.bias, row.bias_mcse) == pytest.approx((errors.mean(), stats.sem(errors)))
    assert (row.rmse, row.rmse_mcse) == pytest.approx((rmse, stats.sem(errors**2) / 2 / rmse))
    assert row.empirical_se_mcse == pytest.approx(errors.std(ddof=1) / 38**0.5)
    assert (row.coverage, row.coverage_mcse) == pytest.approx(
        (covered, (covered * (1 - covered) / 20) ** 0.5)
    )
    assert row.excludes_zero == ((rows.lower > 0) | (rows.upper < 0)).mean()
    assert study.replicates.ess.min() >= 400


def test_boundaries_and_signs():
    quantities = ["gap", "gap_features"]
    study = bl.recover("noisy", 100, mu_gap=0, q0=0, quantities=quantities, replicates=10, seed=0)
    summary = study.summary().set_index("parameter")
    assert list(summary.index[summary.coverage.isna()]) == ["mu_gap", "q0", "gap_features"]
    assert list(summary.index[summary.excludes_zero.notna()]) == ["gamma", "q1-q0", "gap"]
    assert summary.upper_limit["q0"] > 0


def test_a_replicate_depends_on_seed_scenario_and_number_alone(study):
    same(bl.recover("noisy", **SMALL, batch_size=3), study)
    alone = bl.recover("noisy", 200, gamma=0.5, replicates=5, seed=0).replicates
    np.testing.assert_allclose(
        alone["mean"], study.replicates.query("scenario == 3 and replicate < 5")["mean"], atol=1e-6
    )
    assert study.replicates.seed.nunique() == 80


def test_a_replicate_can_be_made_again(study):
    stored = study.replicates.query("scenario == 1 and replicate == 7")
    assert study.table(1, 7).equals(bl.simulate("noisy", 50, seed=stored.seed.iloc[0]))
    np.testing.assert_allclose(study.fit(1, 7).summary()["mean"], stored["mean"].head(4), atol=1e-6)


def test_ignoring_label_noise_biases_gamma():
    summary = bl.recover("noisy", 2000, fit_as="linear", replicates=100, seed=0).summary()
    (gamma,) = summary.query("parameter == 'gamma'").itertuples()
    assert gamma.bias < -0.4
    assert gamma.coverage < 0.05


def test_users_estimators_get_the_same_summary():
    def moody(table):
        if table.Y[0]:
            raise ZeroDivisionError("no luck")
        return {"gamma": 0.25}

    estimators = {"rates": difference_in_rates, "moody": moody, "broken": lambda table: 1 / 0}
    study = bl.recover("linear", 300, estimators=estimators, replicates=200, seed=0)
    summary = study.summary().set_index(["estimator", "parameter"])
    for name in ("rates", "biaslab"):
        assert summary.truth[name, "gap"] == bl.truth("linear")["gap"]
        assert abs(summary.coverage[name, "gap"] - 0.95) < 3 * (0.95 * 0.05 / 200) ** 0.5
    assert summary.failed["moody", "gamma"] == sum(study.table(0, r).Y[0] for r in range(200))
    assert summary.bias["moody", "gamma"] == -0.25
    assert summary.failed["broken", ""] == 200
    assert "ZeroDivisionError: no luck" in study.warnings[1]


def test_failed_fits_are_counted_and_set_the_status(monkeypatch):
    sample = engine.sample

    def first_fails(*arguments):
        first, *rest = sample(*arguments)
        return [first._replace(r_hat=first.r_hat + 1), *rest]

    monkeypatch.setattr(engine, "sample", first_fails)
    result = invoke("recover", "linear", "--n", 50, "--replicates", 10, "--json")
    assert result.exit_code == 1
    assert [row["failed"] for row in json.loads(result.stdout)["rows"]] == [1, 1]
    assert "1 of 10 fits" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gama": [0, 1]}, "'gama'"),
        ({"mu_gap": [1, -1]}, "mu_gap.*-1"),
        ({"n": []}, "scenarios"),
        ({"replicates": 0}, "replicates.*0"),
        ({"fit_as": "nonlinear"}, "'proxy'"),
        ({"estimators": {"mine": lambda table: 3}}, "'mine' must return"),
        ({"estimators": {"mine": lambda table: {"gama": 3}}}, "'gama'"),
    ],
)
def test_bad_studies(options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.recover("linear", **{"replicates": 2} | options)


def test_a_folder_resumes_and_extends(study, tmp_path):
    bl.recover("noisy", **SMALL | {"replicates": 8}, out=tmp_path, batch_size=3)
    min(tmp_path.glob("replicates/*")).unlink()
    kept = {file: file.stat().st_mtime_ns for file in tmp_path.glob("replicates/*")}
    same(bl.recover("noisy", **SMALL | {"seed": None}, out=tmp_path), study)
    assert all(file.stat().st_mtime_ns == stamp for file, stamp in kept.items())
    fewer = SMALL | {"replicates": 2}
    same(bl.recover("noisy", **fewer, out=tmp_path), bl.recover("noisy", **fewer))
    same(bl.load_study(tmp_path), study)


@pytest.mark.smoke
def test_other_folders_are_refused_untouched(tmp_path):
    settings = {"n": 50, "replicates": 2, "seed": 0, "out": tmp_path / "study"}
    bl.recover("linear", **settings, estimators={"mine": difference_in_rates})
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    for change, message in [
        ({"seed": 1}, "seed = 0 instead of 1"),
        ({"gamma": 1}, "different study"),
        ({"estimators": {"mine": lambda table: {"gap": 0}}}, "different study, with estimators"),
        ({"out": tmp_path}, "not a study"),
        ({"out": tmp_path / "notes.txt"}, "is a file"),
        ({}, "Another run"),
    ]:
        with (
            filelock.FileLock(tmp_path / "study/.lock"),
            pytest.raises(bl.InputError, match=message),
        ):
            bl.recover(
                "linear", **settings | {"estimators": {"mine": difference_in_rates}} | change
            )
    assert {
        k: v for k, v in contents(tmp_path).items() if k.name != ".lock"
    }.items() <= before.items()


@pytest.mark.smoke
@pytest.mark.parametrize("kind", ["recover", "sbc"])
def test_format_1_still_opens_and_extends(kind, tmp_path):
    shutil.copytree(STORED / f"{kind}-1", tmp_path / "old")
    run, rows_of = getattr(bl, kind), attrgetter("replicates" if kind == "recover" else "ranks")
    old = bl.load_study(tmp_path / "old")
    extended = run("linear", 50, replicates=6, out=tmp_path / "old")
    assert [set(study.summary()["replicates"]) for study in (old, extended)] == [{4}, {6}]

    def replicates(study, numbers):
        rows = rows_of(study)
        return rows[rows.replicate.isin(numbers)].reset_index(drop=True)[list(rows_of(old))]

    pd.testing.assert_frame_equal(replicates(extended, range(4)), rows_of(old))
    fresh = run("linear", 50, replicates=6, seed=old.seed)
    pd.testing.assert_frame_equal(replicates(extended, [4, 5]), replicates(fresh, [4, 5]))
    assert rows_of(extended).seed.equals(rows_of(fresh).seed)


def test_plots_draw_the_summary(study):
    summary = study.summary().query("parameter == 'gamma' and gamma == 0")
    bias_panel = study.plot_performance(["gamma"]).axes[0]
    np.testing.assert_allclose(bias_panel.containers[0][0].get_ydata().astype(float), summary.bias)
    assert [axis.get_title() for axis in study.plot_estimates(["q0", "gamma"]).axes] == [
        "q0",
        "gamma",
    ]
    panels = [axis for axis in study.plot_zip("gamma").axes if axis.get_visible()]
    assert [sum(len(lines.get_segments()) for lines in axis.collections) for axis in panels] == [
        20
    ] * 4


def test_plan_matches_the_fisher_information():
    plan = bl.plan("linear", gamma=0.5, replicates=400, seed=0)
    z = stats.norm.ppf((np.arange(10_000) + 0.5) / 10_000) + 1
    information = np.mean(stats.norm.pdf(z) ** 2 / (ndtr(z) * ndtr(-z))) / 2
    assert abs(plan.n - 2.8016**2 / 0.5**2 / information) < 3 * plan.n_mcse
    assert (
        plan.power
        >= 0.8
        > plan.curve[(plan.curve.n < plan.n) & (plan.curve.replicates == 400)].power.max()
    )
    assert str(plan.n) in plan.plot().axes[0].get_title()


def test_plan_says_when_no_size_will_do():
    plan = bl.plan("noisy", detect="q1-q0", q0=0.2, q1=0.2, max_n=100, seed=0)
    assert plan.n is None
    assert "No n up to 100" in plan.message
    with pytest.raises(bl.InputError, match="'mu_gap'"):
        bl.plan("linear", detect="mu_gap")


@sized("replicates", 400, 2000)
@pytest.mark.parametrize("name", PROCESSES)
def test_intervals_cover_at_their_stated_rate(name, replicates):
    summary = bl.recover(name, 2000, replicates=replicates, seed=0).summary()
    print(summary[["parameter", "coverage"]].to_numpy().tolist())
    errors = (summary.coverage - 0.95) * (replicates / 2000) ** 0.5
    assert errors.between(-0.025, 0.02).all()  # five Monte Carlo errors below, and four above
    assert not summary.failed.any()


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_study(tmp_path):
    words = [
        "recover",
        "linear",
        "--n",
        200,
        "--replicates",
        1000,
        "--batch-size",
        10,
        "--out",
        tmp_path,
    ]
    with spawn(*words) as run:
        while run.poll() is None and len(list(tmp_path.glob("replicates/*.parquet"))) < 5:
            time.sleep(0.01)
        run.kill()
    assert 5 <= len(list(tmp_path.glob("replicates/*.parquet"))) < 100
    assert invoke(*words).exit_code == 0
    resumed = bl.load_study(tmp_path)
    same(resumed, bl.recover("linear", 200, replicates=1000, seed=resumed.seed))


@pytest.mark.parametrize(
    "arguments",
    [
        {"priors": {"gamma": "HalfNormal(1)"}},
        {"detect": "q1-q0", "fixed": {"q0": 0}, "q0": 0, "q1": 0},
        {"detect": "gap_features", "mu_gap": 0},
    ],
)
def test_power_that_needs_no_data_is_refused(arguments):
    with pytest.raises(bl.InputError, match="without any data"):
        bl.plan("noisy", **arguments)


def test_estimators_may_return_array_scalars_or_give_up():
    def sometimes(table):
        return {"gamma": np.array(0.5)} if table.A[0] else None

    study = bl.recover("linear", 50, replicates=10, estimators={"mine": sometimes}, seed=0)
    mine = study.summary().query("estimator == 'mine'").iloc[0]
    assert (mine.bias, mine.failed) == (0, sum(1 - study.table(0, r).A[0] for r in range(10)))


def test_calibration_takes_settings_that_only_the_fitted_model_has():
    assert bl.sbc(
        "linear", 50, fit_as="noisy", fixed={"q0": 0, "q1": 0}, replicates=200, seed=0
    ).passed
