"""Kinds of outcome. Each owns its regression, its estimands, its check and its words."""
