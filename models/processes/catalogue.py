"""The built-in processes and their default parameters. Each name is a module beside this one."""

DEFAULTS = {
    "linear": {"mu_gap": 0.5, "gamma": 0.5},
    "nonlinear": {"a_scale": 1.0, "sigma_proxy": 0.5},
    "noisy": {"mu_gap": 0.5, "gamma": 0.5, "q0": 0.1, "q1": 0.25},
    "mismeasured": {"mu_gap": 0.5, "gamma": 0.5, "shift": -0.5, "error": 0.5},
    "selected": {"mu_gap": 0.5, "gamma": 0.5, "gate": -0.5, "rho": 0.5},
    "intersectional": {"mu_gap": 0.5, "gamma": 0.5, "gamma_b": 0.3, "gamma_ab": -0.6},
}

WITH_NOISE = "+noise"  # after any name, it asks for `with_label_noise`
NOISE_DEFAULTS = {"fp0": 0.02, "fn0": 0.1, "fp1": 0.02, "fn1": 0.3}
NAMES = (*DEFAULTS, *(name + WITH_NOISE for name in DEFAULTS))

OPTION_HELP = {
    "d": "Number of features.  [default: 5]",
    "share": "Share of group 1.  [default: 0.5]",
    "share_b": "Share with B = 1, for intersectional.  [default: 0.5]",
}
