"""What the sections share: the settings, and ways to time."""

import statistics
import time

# Away from the defaults. No constant in the library is tuned to these.
SEED = 31417
SETTINGS = {
    "linear": {"mu_gap": 0.7, "gamma": -0.4},
    "nonlinear": {"a_scale": 0.8, "sigma_proxy": 0.7},
    "noisy": {"mu_gap": 0.7, "gamma": -0.4, "q0": 0.08, "q1": 0.18},
}


def timed(function, repeats=1, warm_up=False):
    """The median seconds of function(repeat), and its last result."""
    if warm_up:
        function(repeats)
    seconds = []
    for repeat in range(repeats):
        start = time.perf_counter()
        result = function(repeat)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def smallest_ess(draws):
    """ArviZ's bulk ESS, for every sampler alike, from arrays (chains, draws, ...)."""
    import numpy as np
    from arviz_stats.base import array_stats

    return min(
        float(np.min(array_stats.ess(np.asarray(own), chain_axis=0, draw_axis=1, method="bulk")))
        for own in draws.values()
        if np.size(own)
    )


def ess_rate(function, repeats=1, warm_up=True):
    """Effective draws a second, and seconds, of a function that returns draws by name."""
    seconds, draws = timed(function, repeats, warm_up)
    return smallest_ess(draws) / seconds, seconds


def figure(value):
    """Three significant digits."""
    return f"{float(f'{value:.3g}'):,.10g}"


def ratio(value):
    return f"{figure(value)}x"
