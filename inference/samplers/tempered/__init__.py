"""The tempered sampler, which finds every mode of a small posterior with no hints or gradients."""
