"""Each shortcut matches the model's own density, and its run-time check can fail."""

import jax
import numpy as np
import pytest
from scipy.special import ndtr

from biaslab._core.runtime import settings
from biaslab.inference.density.model import checked_model
from biaslab.inference.density.posterior import TOLERANCE, Posterior
from biaslab.inference.density.rows import Rows, distinct_rows
from biaslab.inference.samplers import expansion
from biaslab.inference.samplers.grid.interpolation import interpolated
from biaslab.inference.samplers.modes.newton import find_mode
from biaslab.models.distributions.label import Label, Link
from biaslab.models.distributions.label_derivatives import log_prob_and_derivatives
from biaslab.models.regression.families import Binary
from biaslab.models.regression.group_effects import FreeEffects
from biaslab.models.regression.measurement import Measurement, Misrecorded
from biaslab.models.regression.model import Regression


def posterior_of(n, effects, link="probit", rates=False, rare=0):
    rng = np.random.default_rng(n)
    X, group = rng.normal(size=(n, 3)), rng.integers(effects.groups, size=n)
    if rare:
        X[:, 2] = np.arange(n) < rare
    columns = {"group": group, "X": X, "Y": rng.random(n) < ndtr(X @ [1, -0.5, 0.3] - 0.6)}
    measurement = Misrecorded() if rates else Measurement()
    fixed = {rate.site: rng.uniform(0, 0.1) for rate in measurement.rates(effects.groups)}
    process = Regression(Binary(link), effects, 3, measurement).process
    return Posterior(*checked_model(process, None, fixed), Rows.of(columns, rng.uniform(1, 2, n)))


def around(mode, count=2000):
    normal = np.random.default_rng(1).standard_normal((count, len(mode.point)))
    return mode.point + 1.1 * normal @ mode.axes.T


@pytest.mark.parametrize("link", ["probit", "logit"])
@pytest.mark.parametrize("rates", [(0.0, 0.0), (0.1, 0.0), (0.05, 0.2)])
def test_closed_form_derivatives_are_those_of_the_label(link, rates):
    scores, labels = np.tile([-9, -3, -0.7, 0.01, 1.2, 4, 9], 2), np.arange(14) < 7

    def function(scores):
        return Label(scores, *rates, link=Link(link)).log_prob(labels)

    with settings(x64=True):
        for closed_form in log_prob_and_derivatives(link, scores, labels, *rates):
            np.testing.assert_allclose(closed_form, jax.jit(function)(scores), 1e-6, 1e-10)
            function = jax.grad(lambda scores, lower=function: lower(scores).sum())


def test_derivatives_stay_finite_far_in_the_tail():
    scores = np.array([-300.0, -36, -31])
    value, first, second, _ = log_prob_and_derivatives("probit", scores, np.ones(3))
    np.testing.assert_allclose(value, -(scores**2) / 2 - np.log(-scores * 2.5066), atol=0.002)
    np.testing.assert_allclose(first, -scores, rtol=0.002)
    np.testing.assert_allclose(second, -1, atol=0.002)


@pytest.mark.parametrize(
    ("effects", "link", "rates"),
    [(FreeEffects(3), "probit", True), (FreeEffects(16), "logit", False)],
    ids=["known error rates", "many cells"],
)
def test_one_pass_gives_the_models_curvature_and_third_order(effects, link, rates):
    posterior = posterior_of(70_000, effects, link, rates)  # so that stacks are made on demand
    point = np.linspace(-0.3, 0.4, posterior.model.size)
    height, gradient, precision = posterior.glm.curvature(point)
    direction = np.cos(np.arange(len(point))) * 1e-3
    heights, gradients = posterior.value_and_gradient(point + np.outer([0, 1, -1], direction))
    assert height == pytest.approx(heights[0], abs=1e-6)
    np.testing.assert_allclose(gradient, gradients[0], atol=1e-6)
    np.testing.assert_allclose(posterior.glm.gradient(point), gradient, atol=1e-6)
    np.testing.assert_allclose(precision @ direction, (gradients[2] - gradients[1]) / 2, atol=1e-3)
    cubic = expansion.ThirdOrder.of(posterior.glm, point).at(direction[None])
    bend = (gradients[1] + gradients[2] - 2 * gradients[0]) @ direction
    assert cubic[0] == pytest.approx(bend / 6, rel=0.01)


@pytest.mark.parametrize("rare", [0, 12])
def test_the_expansion_matches_every_point_and_not_only_those_it_checked(rare):
    posterior = posterior_of(6000, FreeEffects(3), rare=rare)
    mode = find_mode(posterior)
    expanded, points = expansion.Expansion.of(posterior, mode), around(mode)
    assert (expanded.kept is not None) == bool(rare)
    exact = posterior.exact_log_density(points)
    assert np.ptp(expanded.checked(points) - exact) < 2 * TOLERANCE
    quadratic = posterior.glm.curvature(mode.point).extrapolated(points - mode.point)
    assert np.ptp(quadratic - exact) > 5 * TOLERANCE


def test_a_rough_expansion_is_refused(monkeypatch):
    monkeypatch.setattr(expansion, "BUDGET", np.inf)
    posterior = posterior_of(6000, FreeEffects(3), rare=5)
    mode = find_mode(posterior)
    assert expansion.Expansion.of(posterior, mode).checked(around(mode)) is None


def test_an_interpolant_that_fits_only_its_nodes_is_refused():
    def accepted(wiggle):
        def log_density(tables, points):  # the wiggle is 0 at every node of degree 6
            return -8 * points[..., 0] ** 2 + wiggle * np.sin(6 * np.arccos(points[..., 0]))

        return interpolated(log_density, np.array([0]), np.array([[-1.0, 1.0]]), [6])[1][0]

    assert accepted(0)
    assert not accepted(0.05)


def test_distinct_rows_are_those_of_a_sort():
    X = np.random.default_rng(0).choice([0.0, 1.0, -1.0, 0.5], (50_000, 7))
    first, place = distinct_rows([X[:, 0] > 0, X])
    assert len(first) == len(np.unique(X, axis=0))
    np.testing.assert_array_equal(X[first][place], X)
