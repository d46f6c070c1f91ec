"""Bias estimation on a user's own table, with label noise."""
