"""The acquisition functions, which score candidate points for the next trial."""

from typing import Literal, get_args

import numpy as np
from scipy.special import betaln, stdtr

from hwlwr.arrays import Floats
from hwlwr.reference.bayes import Posterior

__all__ = ["METHODS", "Method", "compute_acquisition", "compute_expected_improvement"]

Method = Literal["pmax", "iemax", "optex"]
METHODS: tuple[Method, ...] = get_args(Method)


def compute_expected_improvement(posterior: Posterior, best_value: float) -> Floats:
    """Return E max(value − `best_value`, 0) under the Student's t `posterior`."""
    z, nu = (posterior.mean - best_value) / posterior.scale, posterior.freedom
    density = np.exp(-(nu + 1) / 2 * np.log1p(z * z / nu) - betaln(nu / 2, 0.5)) / np.sqrt(nu)
    return np.asarray(posterior.scale * (z * stdtr(nu, z) + (nu + z * z) / (nu - 1) * density), float)


def compute_acquisition(method: Method, posterior: Posterior, best_value: float) -> Floats:
    """Return each point's score; higher is better.

    PMAX is the mean, IEMAX the upper end of the 95% interval, OPTEX the expected improvement on `best_value`.
    """
    if method == "pmax":
        return posterior.mean
    if method == "iemax":
        _, upper_bound = posterior.interval(0.95)
        return upper_bound
    return compute_expected_improvement(posterior, best_value)
