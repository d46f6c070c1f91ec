"""Rates, error rates and areas, which need no regression."""
