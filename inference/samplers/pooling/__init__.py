"""A Gibbs sampler for many groups whose effects are pooled."""
