"""Sampling error under a design: weights, strata and clusters."""
