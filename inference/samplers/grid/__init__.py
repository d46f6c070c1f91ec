"""The grid sampler, for posteriors that factor into blocks of one or two parameters."""
