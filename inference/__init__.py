"""From arrays to posterior draws: samplers, stand-in likelihoods and diagnostics.

The model's own log density is the only compiled code. The samplers around it are NumPy, work on
many tables at once, and adapt freely without compiling again.
"""
