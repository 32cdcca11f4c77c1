"""The optimiser's surrogate model of the objective function."""

import numpy as np
from scipy.special import erf

from hwlwr.arrays import Floats
from hwlwr.reference.bayes import Posterior, compute_posterior
from hwlwr.reference.fit import Fit, LocalModel
from hwlwr.reference.lookup import run_lookup

__all__ = ["Surrogate", "get_default_width"]

_PRIOR_PRECISION = 1 / 20**2  # of every coefficient, relative to the noise's
_SUPPORT_PER_TERM = 0.4
_WIDTHS = np.geomspace(2, 0.01, 128)


def get_default_width(trial_count: int, input_count: int) -> float:
    """Return the widest kernel at which evenly spread trials leave a local quadratic underdetermined.

    The width shrinks as trials accumulate, which sustains exploration. Leave-one-out selection performed
    worse: repeated trials favour a wide kernel, and the search stalls.
    """
    # The mean of exp(−(a − b)² / width²) over a and b in [0, 1].
    overlap = np.sqrt(np.pi) * _WIDTHS * erf(1 / _WIDTHS) + _WIDTHS**2 * np.expm1(-(_WIDTHS**-2))
    too_wide = (
        trial_count * overlap**input_count > _SUPPORT_PER_TERM * (input_count + 1) * (input_count + 2) / 2
    )
    return float(_WIDTHS[min(too_wide.sum(), len(_WIDTHS) - 1)])


class Surrogate:
    """Bayesian locally weighted regression of `values` on `points` in the unit cube."""

    def __init__(self, points: Floats, values: Floats, local_model: LocalModel, width: float) -> None:
        self.points, input_count = points, points.shape[1]
        self._value_mean, self._value_range = float(values.mean()), float(np.ptp(values)) or 1.0
        self._y = (values[:, None] - self._value_mean) / self._value_range
        self._fit = Fit(
            metric=(width**-2,) * input_count,
            ridge=(_PRIOR_PRECISION,) * input_count,
            kernel="gaussian",
            local_model=local_model,
            absolute_ridge=True,
        )

    def predict(self, queries: Floats) -> Posterior:
        """Return the posterior at `queries`, in the units of `values`."""
        lookup = run_lookup(self._fit, self.points, self._y, queries)
        nearest_distances = (queries - self.points[lookup.nearest]) ** 2 @ self._fit.metric
        posterior = compute_posterior(lookup, np.exp(-nearest_distances), _PRIOR_PRECISION)
        mean, scale, noise, freedom = (column[:, 0] for column in posterior)
        return Posterior(
            mean * self._value_range + self._value_mean,
            scale * self._value_range,
            noise * self._value_range,
            freedom,
        )
