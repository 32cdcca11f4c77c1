"""Bayesian locally weighted regression, after Moore and Schneider (1995)."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from hwlwr.arrays import Floats
from hwlwr.reference.intervals import get_upper_probability
from hwlwr.reference.lookup import LookupResult

__all__ = ["NOISE_RATE", "NOISE_SHAPE", "Posterior", "compute_posterior"]

# The Gamma prior on the noise's precision, for outputs of about unit size.
NOISE_SHAPE, NOISE_RATE = 0.8, 0.001


class Posterior(NamedTuple):
    """Student's t for the function's value at each query."""

    mean: Floats
    scale: Floats
    noise: Floats  # the scale of one sample about the function
    freedom: Floats

    def interval(self, level: float = 0.95, *, of_sample: bool = False) -> tuple[Floats, Floats]:
        """Return bounds on the function's value, or with `of_sample` on a new measurement of it."""
        scale = np.hypot(self.scale, self.noise) if of_sample else self.scale
        half_width = stdtrit(self.freedom, get_upper_probability(level)) * scale
        return self.mean - half_width, self.mean + half_width


def compute_posterior(
    result: LookupResult, top_weight: Floats | float = 1.0, constant_ridge: float = 0.0
) -> Posterior:
    """Return the conjugate posterior behind a lookup, whose ridge is the prior on its slopes.

    `top_weight` is each query's largest w², by which relative weights become counts of samples.
    `constant_ridge` adds a zero-mean prior on the value itself, as a rank-one update.
    """
    weight_scale = np.asarray(top_weight, float)[..., None]
    evidence = weight_scale / result.leverage[:, None]
    precision = evidence + constant_ridge
    mean = result.prediction * (evidence / precision)
    residual = weight_scale * result.residual + constant_ridge * mean * result.prediction
    freedom = np.broadcast_to(2 * NOISE_SHAPE + weight_scale * result.support[:, None], mean.shape)
    noise = np.sqrt((2 * NOISE_RATE + residual) / freedom)
    return Posterior(mean, noise / np.sqrt(precision), noise, freedom)
