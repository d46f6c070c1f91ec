"""The script that a NumPyro user would write to fit the noisy process: the start-up peer."""

import sys

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.infer import MCMC, NUTS


def model(A, x, Y):
    mu_gap = numpyro.sample("mu_gap", dist.HalfNormal(2))
    gamma = numpyro.sample("gamma", dist.Normal(0, 2))
    q0, q1 = (numpyro.sample(name, dist.Uniform(0, 1)) for name in ("q0", "q1"))
    q = jnp.where(A == 1, q1, q0)
    numpyro.sample("x", dist.Normal(mu_gap * A), obs=x)
    clean = jax.scipy.special.ndtr(x + gamma * A)
    numpyro.sample("Y", dist.Bernoulli(q + (1 - 2 * q) * clean), obs=Y)


if __name__ == "__main__":
    numpyro.set_host_device_count(4)  # parallel chains, which compile once
    table = pd.read_csv(sys.argv[1])
    mcmc = MCMC(NUTS(model), num_warmup=500, num_samples=1000, num_chains=4, progress_bar=False)
    mcmc.run(jax.random.key(0), *(table[name].to_numpy() for name in ("A", "X1", "Y")))
    mcmc.print_summary()
