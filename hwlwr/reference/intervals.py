"""Prediction intervals from the three confidence figures that a core gives with each answer."""

from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from hwlwr.arrays import Floats
from hwlwr.errors import InputError
from hwlwr.reference.dependence import Dependence
from hwlwr.reference.fit import Fit
from hwlwr.reference.lookup import estimate_lookup_work, predict_leave_one_out, run_lookup

__all__ = [
    "RESIDUAL_FLOOR",
    "calibrate_intervals",
    "compute_half_width",
    "get_normal_quantile",
    "get_upper_probability",
]

RESIDUAL_FLOOR = 1e-6  # standardised; one sample alone leaves no residual, yet is not certain
_MAX_WORK = 5 * 10**9  # multiply-adds for the lookups of one calibration
_MIN_ROWS, _MAX_ROWS = 256, 4096


def get_upper_probability(level: float) -> float:
    """Return the share of a distribution that lies below the top of its central interval."""
    if not 0 < level < 1:
        raise InputError(f"an interval's level must lie between 0 and 1, such as 0.95, not {level!r}")
    return (1 + level) / 2


def get_normal_quantile(level: float) -> float:
    """Return the z for which ±z contains `level` of a standard normal variable."""
    return NormalDist().inv_cdf(get_upper_probability(level))


def compute_half_width(
    support: ArrayLike,
    leverage: ArrayLike,
    residual: ArrayLike,
    calibration: ArrayLike,
    level: float = 0.95,
    *,
    floor: ArrayLike = 0.0,
) -> Floats:
    """Return z × √(calibration² × variance + floor²) in standardised units, as (queries, outputs).

    The variance is (residual + RESIDUAL_FLOOR) / support × (1 + leverage). `calibration` and `floor` are
    scalars or have a value for each output. An empty memory gives an infinite interval.
    """
    total, inflation = np.asarray(support, float)[..., None], 1 + np.asarray(leverage, float)[..., None]
    variance = (np.maximum(residual, 0) + RESIDUAL_FLOOR) * inflation / np.where(total > 0, total, 1)
    deviation = np.hypot(np.asarray(calibration) * np.sqrt(variance), floor)
    return np.where(total > 0, get_normal_quantile(level) * deviation, np.inf)


def calibrate_intervals(
    fit: Fit,
    x: Floats,
    y: Floats,
    level: float = 0.95,
    *,
    held_out: tuple[Floats, Floats] | None = None,
    dependence: Dependence | None = None,
    weights: Floats | None = None,
) -> Floats:
    """Return each output's factor with which intervals cover `level` of the leave-one-out errors.

    That suits a memory of typical rows. Selected rows are the hard ones to predict, and refitted outputs are
    not measurements: for such a memory pass `held_out`, inputs and outputs from outside it, to cover instead.
    """
    queries, truth = held_out or (x, y)
    if len(x) < 2 or not len(queries):
        return np.ones(y.shape[1])
    affordable = _MAX_WORK // estimate_lookup_work(fit, len(x), y.shape[1])
    count = min(len(queries), _MAX_ROWS, max(affordable, _MIN_ROWS))
    rows = np.random.default_rng(0).choice(len(queries), count, replace=False)
    if held_out:
        result = run_lookup(fit, x, y, queries[rows], weights=weights)
    else:
        result = predict_leave_one_out(fit, x, y, rows, dependence=dependence, weights=weights)
    widths = compute_half_width(result.support, result.leverage, result.residual, 1, level)
    factors = np.quantile(abs(result.prediction - truth[rows]) / widths, level, axis=0, method="higher")
    return np.where(np.ptp(y, axis=0) > 0, factors, 1.0)
