"""Independence Metropolis-Hastings: exact MCMC whose proposals can all be scored at once."""

import numpy as np

from .base import CHAINS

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
    proposals: np.ndarray, log_weights: np.ndarray, uniforms: np.ndarray, thin: int
) -> np.ndarray:
    """From proposals (tables, count, k) to draws (tables, chains, kept, k)."""
    tables, _, width = proposals.shape
    states = accepted_states(log_weights.reshape(tables, CHAINS, -1), uniforms)
    starts = states.shape[-1] * np.arange(tables * CHAINS).reshape(tables, CHAINS, 1)
    return proposals.reshape(-1, width)[starts + states[..., WARM_UP::thin]]


def run_one_table(
    proposals: np.ndarray, log_weights: np.ndarray, generator: np.random.Generator, thin: int
) -> np.ndarray:
    """The same for one table. The draws are NaN if the model rules every proposal out."""
    (kept,) = run_chains(proposals[None], log_weights, generator.random(len(proposals)), thin)
    return kept * np.nan if np.isneginf(log_weights).all() else kept


def proposals_needed(draws: int, thin: int) -> int:
    return CHAINS * (WARM_UP + draws * thin)
