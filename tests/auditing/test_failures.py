"""Audits whose samplers do not converge."""

import html

import numpy as np
import pytest

import biaslab as bl
from biaslab.inference import engine
from tests.auditing.scenarios import claims
from tests.conftest import invoke, said

ASK = {"outcome": "Y", "group": "A", "reference": 0, "covariates": "X1", "seed": 0}


@pytest.fixture(scope="module")
def table():
    return bl.simulate("linear", 1500, gamma=1, d=1, seed=0)


def break_samplers(monkeypatch, is_broken):
    """Give their runs chains that disagree."""
    diagnosed = engine.diagnosed

    def apart(runs, sampler, posterior):
        if is_broken(sampler):
            offsets = np.arange(4)[:, None, None] - 1.5
            runs = [run._replace(draws=run.draws + offsets * run.draws.std((0, 1))) for run in runs]
        return diagnosed(runs, sampler, posterior)

    monkeypatch.setattr(engine, "diagnosed", apart)


@pytest.mark.slow
def test_every_fallback_gives_the_first_samplers_answer(table, monkeypatch):
    broken, first = [], bl.audit(table, **ASK)
    break_samplers(monkeypatch, broken.__contains__)
    expected, result = first.groups["1"]["gamma"], first
    while (fitted := result.diagnostics["naive"])["sampler"] != "hmc":
        broken.append(fitted["sampler"])
        result = bl.audit(table, **ASK)
        assert (result.converged, claims(result)) == (True, ["1"])
        assert result.diagnostics["naive"]["sampler"] not in broken
        error = sum(1 / audit.diagnostics["naive"]["ess"] for audit in (first, result)) ** 0.5
        found = result.groups["1"]["gamma"]
        assert abs(found["mean"] - expected["mean"]) < 4 * error * expected["sd"]
        assert abs(found["sd"] / expected["sd"] - 1) < 4 * error
    assert {"laplace", "mixture", "walkers"} <= {*broken}


def test_a_failed_audit_claims_nothing_in_any_view(table, monkeypatch, tmp_path):
    ask = ASK | {"sampler": "laplace"}
    sound = bl.audit(table, **ask)
    assert claims(sound) == ["1"]
    sound.save(earlier := tmp_path / "earlier.nc")
    break_samplers(monkeypatch, lambda _: True)

    failed = bl.audit(table, **ask)
    failed.save(tmp_path / "failed.nc")
    for result in (failed, bl.load(tmp_path / "failed.nc")):
        assert (result.converged, claims(result)) == (False, [])
        assert "did not converge" in result.withheld
        assert result.finding.startswith("No finding")
        assert said(result, "largest R-hat")

    table.to_csv(tmp_path / "t.csv", index=False)
    words = [f"--{name}={value}" for name, value in ask.items()]
    before, page = earlier.read_bytes(), tmp_path / "page.html"
    run = invoke("audit", tmp_path / "t.csv", *words, "-o", earlier, "--report", page)
    assert (run.exit_code, earlier.read_bytes()) == (1, before)
    assert "was left as it was" in run.stderr
    for view in (" ".join(run.stdout.split()), html.unescape(page.read_text())):
        assert failed.finding in view
        assert "more likely" not in view
    assert "more likely" in sound.finding
