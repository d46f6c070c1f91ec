"""The samplers, one algorithm to a file or folder."""
