"""`Label.log_prob` with its first three derivatives in the score, in closed form.

Automatic differentiation gives the same at twice the cost, and overflows in the probit's tail.
"""

import math

import numpy as np
from scipy import special

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
UNDERFLOW = 1e-200


def log_prob_and_derivatives(
    link: str,
    score: np.ndarray,
    label: np.ndarray,
    false_positive: np.ndarray | float = 0.0,
    false_negative: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    sign = 2.0 * label - 1
    margin, signal = sign * score, 1 - false_positive - false_negative
    # The noise's log density at the margin, with its first derivative and its second.
    bend: np.ndarray | float
    if link == "probit":
        cdf, log_cdf = special.ndtr(margin), special.log_ndtr
        log_density, slope, bend = -0.5 * margin**2 - LOG_ROOT_TWO_PI, -margin, -1.0
    else:
        cdf, log_cdf = special.expit(margin), special.log_expit
        log_density = 2 * np.log(np.maximum(cdf, 1 - cdf)) - abs(margin)
        slope, bend = 1 - 2 * cdf, -2 * cdf * (1 - cdf)

    probability = signal * cdf + (label * false_positive + (1.0 - label) * false_negative)
    log_prob = np.log(np.maximum(probability, UNDERFLOW))
    if (far := probability < UNDERFLOW).any():
        log_prob[far] = np.log(np.broadcast_to(signal, far.shape)[far]) + log_cdf(margin[far])
    first = signal * np.exp(log_density - log_prob)
    second = first * (slope - first)
    return log_prob, sign * first, second, sign * (second * (slope - 2 * first) + first * bend)
