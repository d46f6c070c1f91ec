"""Independent answers: the processes transcribed in NumPy, and exact posteriors by quadrature.

Nothing here imports biaslab.
"""

import functools

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, log_ndtr, ndtr


def linear(rng, n, mu_gap=0.5, gamma=0.5, d=5, slope=1.0):
    A = rng.binomial(1, 0.5, n)
    X = rng.normal(size=(n, d))
    X[:, 0] += mu_gap * A
    Y = (slope * X[:, 0] + gamma * A + rng.normal(size=n) > 0).astype(int)
    return pd.DataFrame({"A": A, **{f"X{j + 1}": X[:, j] for j in range(d)}, "Y": Y})


def noisy(rng, n, q0=0.1, q1=0.25, **clean):
    table = linear(rng, n, **clean)
    flipped = rng.random(n) < np.where(table.A == 1, q1, q0)
    return table.assign(Y=np.where(flipped, 1 - table.Y, table.Y))


def nonlinear(rng, n, a_scale=1.0, sigma_proxy=0.5, U_in_X3=0.2, X3_in_Z=0.8):
    A, U = rng.binomial(1, 0.5, n), rng.normal(size=n)
    X1 = rng.normal(1.5 * a_scale * A + 0.5 * U)
    X2 = np.sin(X1) + 0.3 * a_scale * A + rng.normal(size=n)
    X3 = np.log(abs(X1) + 1) * (2 * A - 1) * a_scale + U_in_X3 * U + rng.normal(size=n)
    proxy = 0.4 * X1 - 0.2 * X2 + 0.6 * X3 + rng.normal(0, sigma_proxy, n)
    Z = 1.2 * X1 - X2 + X3_in_Z * X3 + 0.7 * proxy + 0.9 * a_scale * A + 0.5 * U
    columns = {"A": A, "X1": X1, "X2": X2, "X3": X3, "proxy": proxy}
    return pd.DataFrame(columns).assign(Y=rng.binomial(1, expit(Z)))


def mismeasured(rng, n, shift=-0.5, error=0.5, **clean):
    table = linear(rng, n, **clean)
    return table.assign(
        X1=table.X1 + shift * table.A + error * rng.normal(size=n), X1_true=table.X1
    )


def selected(rng, n, gamma=0.5, gate=-0.5, rho=0.5, **features):
    table = linear(rng, n, **features).drop(columns="Y")
    e, v = rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], n).T
    D, clean = table.X1 + gate * table.A + v > 0, table.X1 + gamma * table.A + e > 0
    return table.assign(D=1 * D, Y=1 * (D & clean), Y_clean=1 * clean)


def intersectional(rng, n, gamma=0.5, gamma_b=0.3, gamma_ab=-0.6, share_b=0.5, **features):
    table = linear(rng, n, **features)
    table.insert(1, "B", B := rng.binomial(1, share_b, n))
    score = table.X1 + gamma * table.A + gamma_b * B + gamma_ab * table.A * B
    return table.assign(Y=1 * (score + rng.normal(size=n) > 0))


def with_noise(make):
    def table_of(rng, n, fp0=0.02, fn0=0.1, fp1=0.02, fn1=0.3, **setting):
        table = make(rng, n, **setting)
        wrong = rng.random(n) < np.array([[fp0, fn0], [fp1, fn1]])[table.A, table.Y]
        before = "Y_before_noise" if "Y_clean" in table else "Y_clean"
        return table.assign(Y=table.Y ^ wrong, **{before: table.Y})

    return table_of


TABLES = {"linear": linear, "nonlinear": nonlinear, "noisy": noisy}
# These have their hidden columns too.
LATENT_TABLES = {
    "mismeasured": mismeasured,
    "selected": selected,
    "intersectional": intersectional,
    "linear+noise": with_noise(linear),
    "selected+noise": with_noise(selected),
}


class Marginal:
    """A distribution function from masses on the midpoints of a grid's cells."""

    def __init__(self, edges, log_mass):
        mass = np.exp(log_mass - log_mass.max())
        self.edges, self.cdf = edges, np.r_[0, mass.cumsum() / mass.sum()]

    def distance(self, draws):
        """Kolmogorov's distance from the draws."""
        return stats.kstest(np.ravel(draws), lambda x: np.interp(x, self.edges, self.cdf)).statistic


def middles(edges):
    return (edges[1:] + edges[:-1]) / 2


def line(log_density, low, high):
    """A unimodal marginal, on a grid that is narrowed twice to where the mass is."""
    for _ in range(3):
        edges = np.linspace(low, high, 301)
        values = np.array([log_density(value) for value in middles(edges)])
        live = np.flatnonzero(values > values.max() - 25)
        low, high = edges[max(live[0] - 1, 0)], edges[min(live[-1] + 2, 300)]
    return Marginal(edges, values)


def nonlinear_rows(table, a, sigma):
    """Each row's log density, integrating over U by brute force."""
    A, X1, X2, X3, proxy, Y = (table[name].to_numpy(float)[:, None] for name in table.columns[:6])
    U = np.linspace(-9, 9, 61)
    Z = 1.2 * X1 - X2 + 0.8 * X3 + 0.7 * proxy + 0.9 * a * A + 0.5 * U
    squares = U**2 + (X1 - 1.5 * a * A - 0.5 * U) ** 2 + (X2 - np.sin(X1) - 0.3 * a * A) ** 2
    squares += (X3 - np.log(abs(X1) + 1) * (2 * A - 1) * a - 0.2 * U) ** 2
    logs = -squares / 2 - np.logaddexp(0, (1 - 2 * Y) * Z)
    total = np.logaddexp.reduce(logs, axis=1) + np.log(0.3) - 2 * np.log(2 * np.pi)
    return total + stats.norm.logpdf(proxy, 0.4 * X1 - 0.2 * X2 + 0.6 * X3, sigma).ravel()


def posterior(process, table, gammas=(-12, 12), q1s=(0, 1), gamma_prior=lambda g: -(g**2) / 8):
    """Each parameter's exact marginal, by default under the default priors."""
    if process == "nonlinear":
        eta = (table.proxy - 0.4 * table.X1 + 0.2 * table.X2 - 0.6 * table.X3).to_numpy(float)
        return {
            "a_scale": line(lambda a: nonlinear_rows(table, a, 1).sum() - a**2 / 8, 0, 15),
            "sigma_proxy": line(
                lambda s: -len(eta) * np.log(s) - eta @ eta / s**2 / 2 - s**2 / 8, 0, 15
            ),
        }
    (x0, s0), (x1, s1) = (
        (own.X1.to_numpy(float), 2.0 * own.Y.to_numpy() - 1)
        for own in (table[table.A == 0], table[table.A == 1])
    )
    found = {"mu_gap": line(lambda m: -((x1 - m) ** 2).sum() / 2 - m**2 / 8, 0, 40)}
    if process == "linear":
        return found | {
            "gamma": line(lambda g: log_ndtr(s1 * (x1 + g)).sum() + gamma_prior(g), -60, 60)
        }

    def flipped(z, q):
        return np.log(np.multiply.outer(q, ndtr(-z)) + np.multiply.outer(1 - q, ndtr(z))).sum(-1)

    g_edges = np.linspace(*gammas, 601)
    q_edges = q1s[0] + np.ptp(q1s) * np.sin(np.linspace(0, np.pi / 2, 251)) ** 2  # fine at 0 and 1
    joint = np.array(
        [flipped(s1 * (x1 + g), middles(q_edges)) + gamma_prior(g) for g in middles(g_edges)]
    )
    joint += np.log(np.diff(q_edges))
    return found | {
        "q0": line(lambda q: flipped(s0 * x0, q), 0, 1),
        "gamma": Marginal(g_edges, np.logaddexp.reduce(joint, axis=1)),
        "q1": Marginal(q_edges, np.logaddexp.reduce(joint, axis=0)),
    }


def worst_distance(exact, draws):
    return max(marginal.distance(draws[name]) for name, marginal in exact.items())


@functools.cache
def prior_tables(count):
    """Noisy tables of 500 rows, drawn from the priors, with their exact posteriors."""
    rng, tables = np.random.default_rng(7), []
    for _ in range(count):
        q0, q1 = rng.random(2)
        tables.append(noisy(rng, 500, q0, q1, mu_gap=abs(rng.normal(0, 2)), gamma=rng.normal(0, 2)))
    return [(table, posterior("noisy", table)) for table in tables]


def assert_exact(draws, law):
    """The limit is over five Monte Carlo errors of a distribution function at an ESS of 2,000."""
    assert stats.kstest(draws.ravel(), law.cdf).statistic < 0.06


def slope_posterior(x, y):
    """Of a normal regression through 0, with unit noise and a standard normal prior."""
    precision = 1 + x @ x
    return stats.norm(x @ y / precision, precision**-0.5)
