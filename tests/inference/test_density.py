"""The one log density, against NumPyro's own on the same model and table."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers, sample
from numpyro.contrib import funsor
from numpyro.distributions import biject_to
from numpyro.infer.util import log_density

import biaslab as bl
from biaslab._core.runtime import compiled
from biaslab.fitting.columns import observe
from biaslab.inference.density.log_density import hidden_shapes, log_posterior
from biaslab.inference.density.model import checked_model
from biaslab.inference.density.posterior import ONLY_TABLE, Posterior
from biaslab.inference.density.rows import Rows
from biaslab.models import regression_process
from biaslab.models.lookup import resolve
from biaslab.models.vectors import split
from tests import hand_written

N = 300


def constrained_vectors(n):
    shares = sample("shares", dist.Dirichlet(np.ones(3)))
    cuts = sample(
        "cuts",
        dist.TransformedDistribution(
            dist.Normal(np.zeros(2), 1).to_event(1), dist.transforms.OrderedTransform()
        ),
    )
    factor = sample("factor", dist.LKJCholesky(2, 2.0))
    with numpyro.plate("rows", n):
        sample("kind", dist.Categorical(shares))
        X = sample("X", dist.MultivariateNormal(np.zeros(2), scale_tril=factor))
        sample("Y", dist.OrderedLogistic(X[:, 0], cuts))


def weighted_and_masked(n):
    level, spread = sample("level", dist.Normal()), sample("spread", dist.LogNormal())
    numpyro.factor("penalty", -((level - spread) ** 2))
    with numpyro.plate("rows", n, dim=-2), numpyro.plate("visits", 3):
        X = sample("X", dist.Normal(level, spread))
    with numpyro.plate("people", n):
        A = sample("A", dist.Bernoulli(logits=level))
        with handlers.mask(mask=A == 1), handlers.scale(scale=0.5):
            sample("Y", dist.Poisson(jnp.exp(X[:, 0] / 4) * spread))
        numpyro.factor("tilt", 0.1 * level * A)


def moving_supports(n):
    top = sample("top", dist.Uniform(1.5, 3))
    bottom = sample("bottom", dist.Uniform(-top, 0))
    with numpyro.plate("rows", n):
        parts = [dist.Uniform(0, top), dist.Uniform(-9, 9)]
        sample(
            "X",
            dist.MixtureGeneral(
                dist.Categorical(np.array([0.7, 0.3])), parts, support=dist.constraints.real
            ),
        )
        sample("Y", dist.Uniform(bottom, top))


def positive_hidden(n):
    rate = sample("rate", dist.LogNormal())
    with numpyro.plate("rows", n):
        sample("Y", dist.Poisson(sample("frailty", dist.Gamma(3.0, rate))))


def summed_factor(n):
    level = sample("level", dist.Normal())
    with numpyro.plate("rows", n):
        X = sample("X", dist.Normal(level, 1))
    numpyro.factor("whole", -((X.mean() - level) ** 2))


PROCESSES = [
    *map(resolve, ["linear", "nonlinear", "noisy"]),
    regression_process(noise="verified"),
    hand_written.NOISY,
    hand_written.ENUMERATED,
    hand_written.HIERARCHY,
    bl.Process(
        "vectors",
        constrained_vectors,
        dict.fromkeys(["shares", "cuts", "factor"]),
        ["kind", "X", "Y"],
    ),
    bl.Process("weighted", weighted_and_masked, {"level": 0.2, "spread": 1.0}, ["X", "A", "Y"]),
    bl.Process("supports", moving_supports, {"top": 2.0, "bottom": -0.2}, ["X", "Y"]),
    bl.Process("frailty", positive_hidden, {"rate": 1.0}, ["Y"]),
    bl.Process(
        "scoped",
        handlers.scope(hand_written.noisy, "a"),
        {f"a/{k}": v for k, v in hand_written.NOISY_DEFAULTS.items()},
        ["a/A", "a/X1", "a/Y"],
    ),
    bl.Process("summed", summed_factor, {"level": 0.0}, ["X"]),
]


def numpyros(process, data):
    """From unconstrained values to the log density, with each transform's Jacobian."""
    model = handlers.condition(process.model, data)
    arguments = {"n": N, **process.options}

    def at(unconstrained):
        values, jacobians = {}, []

        def constrain(site):
            if site["type"] == "sample" and site["name"] in unconstrained:
                free, transform = unconstrained[site["name"]], biject_to(site["fn"].support)
                values[site["name"]] = transform(free)
                jacobians.append(transform.log_abs_det_jacobian(free, transform(free)).sum())
            return values.get(site["name"])

        handlers.substitute(handlers.seed(model, 0), substitute_fn=constrain)(**arguments)
        if process is hand_written.ENUMERATED:
            return funsor.log_density(funsor.enum(model, -2), (), arguments, values)[0] + sum(
                jacobians
            )
        return log_density(model, (), arguments, values)[0] + sum(jacobians)

    return jax.jit(at)


@pytest.mark.parametrize("process", PROCESSES, ids=lambda process: process.name)
def test_every_form_of_the_density_is_numpyros(process):
    _, data = observe(process, bl.simulate(process, N, seed=1))
    data = {
        name: x.astype(int if process.sites[name].discrete else float) for name, x in data.items()
    }
    model, fixed = checked_model(process, None, None)
    shapes, rng = hidden_shapes(process, N), np.random.default_rng(0)
    points, hidden = rng.normal(size=(9, model.size)), rng.normal(size=N * len(shapes))
    with jax.enable_x64(True):
        data = jax.tree.map(jnp.asarray, data)
        reference = numpyros(process, data)
        expected = np.array(
            [reference(model.split_point(point) | split(hidden, shapes)) for point in points]
        )
    assert np.isfinite(expected).any()
    assert np.isneginf(expected).any() == (process.name == "supports")

    whole = compiled(lambda point: log_posterior(model, point, hidden, fixed, data, np.ones(N)))
    np.testing.assert_allclose(list(map(whole, points)), expected, rtol=1e-9)
    assert model.factors.separable == (process.name not in ("frailty", "summed"))
    if model.factors.separable:
        posterior = Posterior(model, fixed, Rows.of(jax.device_get(data)))
        np.testing.assert_allclose(posterior.value_and_gradient(points)[0], expected, rtol=1e-9)
        single = posterior.log_density(bl.Block(model.free), posterior.tiles(), 9, single=True)
        np.testing.assert_allclose(single(ONLY_TABLE, points[None])[0], expected, rtol=1e-4)


def test_recentring_is_a_change_of_variables():
    process = hand_written.HIERARCHY
    model, fixed = checked_model(process, None, None)
    plain = Posterior(
        model, fixed, Rows.of(observe(process, bl.simulate(process, 40, seed=0)).data)
    )
    rng = np.random.default_rng(0)
    recentred, z = plain.recentred(rng.gamma(2, size=7), rng.normal(size=7)), rng.normal(size=7)

    def plain_point(z):
        mu, tau, *theta = recentred.constrain(z)
        return np.array([mu, np.log(tau), *theta])

    jacobian = [(plain_point(z + step) - plain_point(z - step)) / 2e-5 for step in 1e-5 * np.eye(7)]
    expected = plain.value_and_gradient(plain_point(z)[None])[0] + np.linalg.slogdet(jacobian)[1]
    np.testing.assert_allclose(recentred.value_and_gradient(z[None])[0], expected, atol=1e-6)
