"""Independence Metropolis-Hastings: exact MCMC whose proposals can all be scored at once."""

import numpy as np

WARM_UP = 24


def accepted_states(log_weights: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """The proposal that each chain stands on after each step, with chains along the last axis.

    `log_weights` is log target minus log proposal density. A chain starts on its first proposal.
    """
    steps = log_weights.shape[-1]
    weights = log_weights.reshape(-1, steps)
    thresholds = weights - np.log1p(-uniforms).reshape(weights.shape)
    # A proposal that would displace the best state so far displaces any, and most do.
    doubtful = thresholds < np.maximum.accumulate(weights, axis=1)
    doubtful[:, 0] = False
    where = np.flatnonzero(doubtful)

    refused = []
    current, last_refused = 0.0, -2
    previous_weights, doubts = weights.ravel()[where - 1], thresholds.ravel()[where]
    for step, previous, threshold in zip(
        where.tolist(), previous_weights.tolist(), doubts.tolist(), strict=True
    ):
        if last_refused != step - 1:
            current = previous
        if threshold < current:
            refused.append(step)
            last_refused = step

    states = np.tile(np.arange(steps), len(weights))
    states[refused] = 0
    return np.maximum.accumulate(states.reshape(log_weights.shape), axis=-1)


def run_chains(
    proposals: np.ndarray, log_weights: np.ndarray, uniforms: np.ndarray, chains: int, thin: int
) -> np.ndarray:
    """From proposals (tables, count, k) to draws (tables, chains, kept, k)."""
    tables, _, width = proposals.shape
    states = accepted_states(log_weights.reshape(tables, chains, -1), uniforms)
    starts = states.shape[-1] * np.arange(tables * chains).reshape(tables, chains, 1)
    return proposals.reshape(-1, width)[starts + states[..., WARM_UP::thin]]


def proposals_needed(chains: int, draws: int, thin: int) -> int:
    return chains * (WARM_UP + draws * thin)
