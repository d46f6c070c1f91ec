"""The peers' models, written by hand to be as fast as we know how to make them.

Hidden variables are integrated out, normal terms reduced to sufficient statistics, rows that
inform nothing dropped, and q kept below 1/2 so that no chain is lost in the mirror mode.
"""

import numpy as np
import pandas as pd

from biaslab.models.regression.group_effects import SPREAD_RATE, SPREAD_SHAPE, TAIL_FREEDOM

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(6)


def statistics(process, table):
    """The arrays that `log_likelihood` needs."""
    A, x, sign = (
        table["A"].to_numpy(float),
        table["X1"].to_numpy(float),
        2.0 * table["Y"].to_numpy() - 1,
    )
    one = A == 1
    if process != "nonlinear":
        data = {"x1": x[one], "sign1": sign[one], "sums": np.array([one.sum(), x[one].sum()])}
        if process == "noisy":
            from scipy.special import ndtr

            data["p0"] = ndtr(sign[~one] * x[~one])
        return data
    x2, x3, proxy = (table[name].to_numpy(float) for name in ("X2", "X3", "proxy"))
    bend = (2 * A - 1) * np.log1p(abs(x))
    # Each standardised residual is value - a_scale * slope.
    value = np.r_[x / 1.25**0.5, x2 - np.sin(x), (x3 - 0.08 * x) / 1.032**0.5]
    slope = np.r_[1.5 * A / 1.25**0.5, 0.3 * A, (bend - 0.12 * A) / 1.032**0.5]
    squares = ((proxy - 0.4 * x + 0.2 * x2 - 0.6 * x3) ** 2).sum()
    return {
        "base": sign * (1.2 * x - x2 + 0.8 * x3 + 0.7 * proxy + (0.25 * x + 0.1 * x3) / 1.29),
        "gain": sign * (0.9 * A - (0.375 * A + 0.1 * bend) / 1.29),
        "sums": np.array([slope @ slope, value @ slope, len(A), squares]),
    }


def log_likelihood(process, p, data, xp, erfc):
    """For PyTensor or JAX, as `xp`."""
    sums = data["sums"]
    if process == "nonlinear":
        a, sigma = p["a_scale"], p["sigma_proxy"]
        odds = xp.exp(-(data["base"] + a * data["gain"]))
        shifts, weights = np.exp(0.5 / 1.29**0.5 * NODES), WEIGHTS / WEIGHTS.sum()
        label = sum(w / (1 + shift * odds) for w, shift in zip(weights, shifts, strict=True))
        normal = a * sums[1] - a**2 * sums[0] / 2 - sums[2] * xp.log(sigma) - sums[3] / sigma**2 / 2
        return normal + xp.log(label).sum()
    total = p["mu_gap"] * sums[1] - p["mu_gap"] ** 2 * sums[0] / 2
    p1 = 0.5 * erfc(-data["sign1"] * (data["x1"] + p["gamma"]) / 2**0.5)
    if process == "linear":
        return total + xp.log(p1).sum()
    for q, clean in ((p["q0"], data["p0"]), (p["q1"], p1)):
        total += xp.log(q + (1 - 2 * q) * clean).sum()
    return total


PRIORS = {
    "mu_gap": ("HalfNormal", 2.0),
    "gamma": ("Normal", 0.0, 2.0),
    "q0": ("Uniform", 0.0, 0.5),
    "q1": ("Uniform", 0.0, 0.5),
    "a_scale": ("HalfNormal", 2.0),
    "sigma_proxy": ("HalfNormal", 2.0),
}


def nutpie_model(process, names, data):
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    with pm.Model() as model:
        shared = {name: pm.Data(name, values) for name, values in data.items()}
        p = {name: getattr(pm, PRIORS[name][0])(name, *PRIORS[name][1:]) for name in names}
        pm.Potential("rows", log_likelihood(process, p, shared, pt, pt.erfc))
    return nutpie.compile_pymc_model(model)


def nutpie_probit(design, outcome, weights):
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    signed = np.asfortranarray(design * (2.0 * outcome - 1)[:, None] / -(2**0.5))
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 2, shape=design.shape[1])
        pm.Potential("rows", (weights * pt.log(pt.erfc(pt.dot(signed, beta)))).sum())
    return nutpie.compile_pymc_model(model)


def nutpie_pooled(effects, cases, people, centred):
    """The pooled model on each group's counts. The columns' effects may be `centred`."""
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    shared = len(effects.spread_of) - effects.groups
    with pm.Model() as model:
        spread = pm.Gamma("spread", SPREAD_SHAPE, SPREAD_RATE, shape=len(set(effects.spread_of)))
        scales = spread[effects.spread_of[:shared]]
        raw = pm.StudentT("raw", nu=TAIL_FREEDOM, sigma=scales if centred else 1, shape=shared)
        own = pm.StudentT("own", nu=TAIL_FREEDOM, sigma=1, shape=effects.groups) * spread[-1]
        of_columns = raw if centred else raw * scales
        pm.Deterministic("effect", pt.concatenate([of_columns, own]))
        level = pm.Normal("intercept", 0, 3) + effects.incidence[:, :shared] @ of_columns + own
        tails = pt.log(pt.erfc(pt.stack([-level, level]) / 2**0.5) + 1e-300)
        pm.Potential("counts", (np.stack([cases, people - cases]) * tails).sum())
    return nutpie.compile_pymc_model(model)


def nutpie_draws(compiled, names, seed, **options):
    import nutpie

    options = {"chains": 4, "draws": 1000, "save_warmup": False} | options
    trace = nutpie.sample(compiled, seed=seed + 1, progress_bar=False, **options)
    return {name: trace.posterior[name].to_numpy() for name in names}


def numpyro_model(process, names):
    import jax
    import numpyro

    def model(data):
        laws = {name: getattr(numpyro.distributions, PRIORS[name][0]) for name in names}
        p = {name: numpyro.sample(name, law(*PRIORS[name][1:])) for name, law in laws.items()}
        numpyro.factor("rows", log_likelihood(process, p, data, jax.numpy, jax.lax.erfc))

    return model


def numpyro_sampler(process, names):
    """Stock NUTS under one jit, with its four chains spread over the cores."""
    from concurrent.futures import ThreadPoolExecutor

    import jax
    from numpyro.infer import MCMC, NUTS

    @jax.jit
    def chain(seed, data):
        kernel = NUTS(numpyro_model(process, names))
        mcmc = MCMC(kernel, num_warmup=500, num_samples=1000, progress_bar=False)
        mcmc.run(jax.random.key(seed), data)
        return mcmc.get_samples()

    def sample(seed, data):
        with ThreadPoolExecutor() as pool:
            runs = list(pool.map(lambda at: jax.device_get(chain(4 * seed + at, data)), range(4)))
        return {name: np.array([run[name] for run in runs]) for name in names}

    return sample


def numpy_table(process, n, seed, d=5, **p):
    """The same DataFrame as `simulate` builds, in single precision and without spare copies."""
    generator, f = np.random.default_rng(seed), np.float32
    A = generator.random(n, f) < 0.5
    a = A.astype(f)
    X = generator.standard_normal((4 if process == "nonlinear" else d, n), f)
    if process == "nonlinear":
        U, scale = generator.standard_normal(n, f), p["a_scale"]
        X[0] += 1.5 * scale * a + 0.5 * U
        X[1] += np.sin(X[0]) + 0.3 * scale * a
        X[2] += np.log1p(abs(X[0])) * (2 * a - 1) * scale + 0.2 * U
        X[3] = 0.4 * X[0] - 0.2 * X[1] + 0.6 * X[2] + p["sigma_proxy"] * X[3]
        Z = 1.2 * X[0] - X[1] + 0.8 * X[2] + 0.7 * X[3] + 0.9 * scale * a + 0.5 * U
        Y, names = generator.random(n, f) * (1 + np.exp(-Z)) < 1, ["X1", "X2", "X3", "proxy"]
    else:
        X[0] += p["mu_gap"] * a
        Y = X[0] + p["gamma"] * a + generator.standard_normal(n, f) > 0
        names = [f"X{index + 1}" for index in range(d)]
    if process == "noisy":
        Y ^= generator.random(n, f) < p["q0"] + (p["q1"] - p["q0"]) * a
    columns = {"A": A.astype(np.int32), **dict(zip(names, X, strict=True)), "Y": Y.astype(np.int32)}
    return pd.DataFrame(columns, copy=False)


def ppi_gamma(X, true, recorded, verified):
    """PPI++'s logistic coefficient of the second column, with its 95% interval."""
    from ppi_py import ppi_logistic_ci

    labelled = (X[verified], true[verified], recorded[verified])
    lower, upper = ppi_logistic_ci(*labelled, X[~verified], recorded[~verified], 0.05, coord=1)
    return (lower[1] + upper[1]) / 2, lower[1], upper[1]


def aipw_gamma(X, true, recorded, verified, seed):
    """The same coefficient by augmented inverse-probability weighting, in five folds."""
    from scipy.special import expit
    from sklearn.linear_model import LogisticRegression

    features = np.column_stack([X[:, 1:], 3 * recorded, 3 * recorded * X[:, 1]])
    fold, chance = np.random.default_rng(seed).integers(5, size=len(X)), np.zeros(len(X))
    for held_out in range(5):
        training = verified & (fold != held_out)
        model = LogisticRegression().fit(features[training], true[training])
        chance[fold == held_out] = model.predict_proba(features[fold == held_out])[:, 1]
    outcome = chance + np.where(verified, true - chance, 0) / verified.mean()
    beta = np.zeros(X.shape[1])
    for _ in range(30):
        fitted = expit(X @ beta)
        bread = np.linalg.inv((X.T * fitted * (1 - fitted)) @ X)
        beta += bread @ X.T @ (outcome - fitted)
    reach = 1.96 * np.linalg.norm((X @ bread[1]) * (outcome - fitted))
    return beta[1], beta[1] - reach, beta[1] + reach
