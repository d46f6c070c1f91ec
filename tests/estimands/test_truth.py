from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, ndtr, ndtri

import biaslab as bl
from biaslab.estimands.fairness import RATES_AND_GAPS
from biaslab.estimands.population import COARSE, values_at
from biaslab.models.lookup import resolve

SETTINGS = [
    ("linear", {}),
    ("linear", {"mu_gap": 0, "gamma": -3, "share": 0.2}),
    ("noisy", {}),
    ("noisy", {"q0": 1, "q1": 0, "mu_gap": 0}),
    ("noisy", {"q0": 0.5, "q1": 1, "gamma": 2}),
    ("nonlinear", {}),
    ("nonlinear", {"a_scale": 0.001, "sigma_proxy": 6}),
    ("nonlinear", {"a_scale": 3, "sigma_proxy": 0.001}),
]


def per_row(name, table):
    """Each quantity as the values whose mean estimates it."""
    p, A = table.attrs["biaslab"], table.A.to_numpy()
    observed, clean = table.Y.to_numpy(), table.get("Y_clean", table.Y).to_numpy()
    if name == "nonlinear":
        a = p["a_scale"]
        score = 1.2 * table.X1 - table.X2 + 0.8 * table.X3 + 0.7 * table.proxy + 0.9 * a * A
        r1, r3 = table.X1 - 1.5 * a * A, table.X3 - a * (2 * A - 1) * np.log1p(abs(table.X1))
        best = score + 0.5 * (0.5 * r1 + 0.2 * r3) / 1.29 > 0
        direct = expit(score + 0.5 * table.U) - expit(score + 0.5 * table.U - 0.9 * a * A)
    else:
        best = table.X1 + p["gamma"] * A > 0
        direct = ndtr(table.X1 + p["gamma"] * A) - ndtr(table.X1)
    best = best.to_numpy()
    yield "gap_direct", direct.to_numpy()[A == 1]
    for kind, label in (("clean", clean), ("observed", observed)):
        yield f"accuracy_{kind}", best == label
        for a in (0, 1):
            yield f"rate{'_clean' * (kind == 'clean')}_{a}", label[a == A]
            yield f"accuracy_{kind}_{a}", (best == label)[a == A]
            yield f"tpr_{kind}_{a}", best[(a == A) & (label == 1)]
            yield f"fpr_{kind}_{a}", best[(a == A) & (label == 0)]


def largest_z(name, setting, n, truth):
    sums, lean = defaultdict(lambda: np.zeros(3)), {} if name == "nonlinear" else {"d": 1}
    for table in bl.simulate_batches(name, n, latent=True, seed=0, **setting, **lean):
        for quantity, values in per_row(name, table):
            sums[quantity] += len(values), values.sum(dtype=float), (values**2).sum(dtype=float)
    return max(
        abs(total / count - truth[quantity]) / np.sqrt((squares - total**2 / count + 1) / count**2)
        for quantity, (count, total, squares) in sums.items()
    )


@pytest.mark.parametrize("n", [300_000, pytest.param(10**7, marks=pytest.mark.long)])
@pytest.mark.parametrize(("name", "setting"), SETTINGS)
def test_truths_agree_with_simulated_rows(name, setting, n):
    assert largest_z(name, setting, n, bl.truth(name, **setting)) < 4


def test_a_wrong_q0_shows_in_accuracy_though_not_in_the_rate():
    wrong = bl.truth("noisy", q0=0.12)
    assert wrong["rate_0"] == pytest.approx(0.5)
    assert largest_z("noisy", {}, 300_000, wrong) > 4


@given(st.floats(0, 50), st.floats(-80, 50), st.floats(0, 1), st.floats(0, 1))
def test_closed_forms(mu_gap, gamma, q0, q1):
    truth = bl.truth("noisy", mu_gap=mu_gap, gamma=gamma, q0=q0, q1=q1)
    clean, features = ndtr((mu_gap + gamma) / 2**0.5), ndtr(mu_gap / 2**0.5)
    expected = {
        "rate_1": q1 + (1 - 2 * q1) * clean,
        "gap_features": features - 0.5,
        "gap_direct": clean - features,
        "gap_noise": q1 * (1 - 2 * clean),
        "accuracy_observed_0": 0.75 - q0 / 2,
    }
    assert {name: truth[name] for name in expected} == pytest.approx(expected, abs=1e-7)
    assert np.isfinite(list(truth.values())).all()


@pytest.mark.parametrize("a_scale", [0.01, 1, 5, 30, 1000, 10_000])
def test_nonlinear_quadrature_has_converged(a_scale):
    process, setting = resolve("nonlinear"), {"a_scale": a_scale, "sigma_proxy": 0.1}
    finer, coarse = values_at(process, setting, 1000), values_at(process, setting, COARSE)
    assert bl.truth(process, **setting) == pytest.approx(
        {k: v[0] for k, v in finer.items()}, abs=1e-5
    )
    assert max(abs(coarse[name] - finer[name])[0] for name in RATES_AND_GAPS) < 1e-3


def test_solve():
    assert bl.solve("linear", "gamma", gap=0.1) == pytest.approx(2**0.5 * ndtri(0.6) - 0.5)
    assert bl.solve("linear", "mu_gap", gap=0, gamma=0) == 0
    assert bl.solve("noisy", "q1", gap=0) == pytest.approx(0.5)
    peak = max(bl.truth("nonlinear", a_scale=a)["gap_direct"] for a in np.arange(0.9, 1.2, 0.01))
    a_scale = bl.solve("nonlinear", "a_scale", gap_direct=peak)
    assert bl.truth("nonlinear", a_scale=a_scale)["gap_direct"] == pytest.approx(peak)


@pytest.mark.parametrize(
    ("parameter", "arguments", "message"),
    [
        ("gamma", {"gap": 0.4}, "from -0.2500 to 0.2500"),
        ("q0", {"gap": 0.1}, "does not depend on q0"),
        ("gamma", {}, "one target"),
        ("gamma", {"gapp": 0.1}, "'gapp'"),
    ],
)
def test_solve_says_what_it_cannot_do(parameter, arguments, message):
    with pytest.raises(bl.InputError, match=message):
        bl.solve("noisy", parameter, **arguments)
