"""The gradient samplers: NumPyro's No-U-Turn kernel as it comes, and preconditioned."""
