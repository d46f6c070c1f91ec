"""The built-in processes and their default parameters. Each name is a module beside this one."""

DEFAULTS = {
    "linear": {"mu_gap": 0.5, "gamma": 0.5},
    "nonlinear": {"a_scale": 1.0, "sigma_proxy": 0.5},
    "noisy": {"mu_gap": 0.5, "gamma": 0.5, "q0": 0.1, "q1": 0.25},
}

OPTION_HELP = {
    "d": "Number of features.  [default: 5]",
    "share": "Share of group 1.  [default: 0.5]",
}
