"""Regressing the outcome on the groups and the covariates, and averaging over the people."""
