"""From arrays to posterior draws: the log density, the samplers and their diagnostics.

The model's own log density is compiled, and so is NumPyro's NUTS around it. The other samplers are
NumPy, so they adapt freely without compiling again.
"""
