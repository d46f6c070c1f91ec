"""Distributions that sample by structural equations and score with hidden variables summed out."""
