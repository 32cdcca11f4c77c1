"""The statistics of a table that set the error limiter, the change detector and the `hybrid` radius.

reports/learning.md says on which plants the constants were chosen.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwlwr.arrays import Floats
from hwlwr.reference.fit import Fit
from hwlwr.reference.lookup import predict_leave_one_out
from hwlwr.reference.weights import compute_squared_distances, create_settings

__all__ = [
    "MIN_HELD_OUT_ROWS",
    "compute_change_thresholds",
    "compute_leave_one_out_errors",
    "compute_repeat_mask",
    "compute_replace_radius",
]

MIN_HELD_OUT_ROWS = 20  # with fewer, leave-one-out errors take the place of held-out errors
_MAX_QUERIES = 500
_EXCEEDING_SHARE = 0.05  # of an unchanged plant's samples, that exceed a change threshold
_MAX_REPEATING_SHARE = 0.25  # of a table's rows, that may count as repeats
_RADIUS_FACTOR = 1.5


def _select_queries(sample_count: int) -> NDArray[np.int64]:
    return np.arange(0, sample_count, sample_count // _MAX_QUERIES + 1)


def compute_leave_one_out_errors(fit: Fit, x: Floats, y: Floats) -> Floats:
    """Return the errors at evenly spaced samples of `x` and `y`, each predicted from the others."""
    rows = _select_queries(len(x))
    errors: Floats = y[rows] - predict_leave_one_out(fit, x, y, rows).prediction
    return errors


def compute_change_thresholds(errors: Floats, scales: Floats) -> Floats:
    """Return the multiple of `scales` that 5% of the rows of `errors` exceed in at least one output."""
    return scales * float(np.quantile((abs(errors) / scales).max(axis=1), 1 - _EXCEEDING_SHARE))


def compute_repeat_mask(rows: NDArray[Any]) -> int:
    """Return a bit for each column that normally differs between consecutive `rows`.

    Columns are added, least repetitive first, while at most a quarter of the rows repeat in any of them. A
    repeat does not update the error scales, so a few columns of discrete levels could otherwise freeze them.
    """
    if len(rows) < 2:
        return 0
    is_equal = rows[1:] == rows[:-1]
    mask, repeats = 0, np.zeros(len(is_equal), bool)
    for column in np.argsort(is_equal.sum(axis=0), kind="stable").tolist():
        repeats |= is_equal[:, column]
        if repeats.mean() > _MAX_REPEATING_SHARE:
            break
        mask |= 1 << column
    return mask


def compute_replace_radius(fit: Fit, x: Floats, capacity: int) -> float:
    """Return 1.5 times the median distance between neighbours that a full memory like `x` would have."""
    distinct = np.unique(x, axis=0)
    settings, table = create_settings(fit), np.ascontiguousarray(distinct.T)
    squares = (
        compute_squared_distances(settings, table, row) for row in distinct[_select_queries(len(distinct))]
    )
    nearest = [values[values > 0].min() for values in squares if values.any()]
    if not nearest:
        return 0.0
    return float(_RADIUS_FACTOR * np.sqrt(np.median(nearest)) * (len(x) / capacity) ** (1 / x.shape[1]))
