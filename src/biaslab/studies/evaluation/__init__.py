"""Evaluating classifiers: their fairness as measured on biased labels, and as it truly is."""
