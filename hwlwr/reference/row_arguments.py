"""Validation of the arguments that have a value for each row: outputs, groups and sample weights."""

from typing import Any

import numpy as np

from hwlwr.arrays import Floats, Ints
from hwlwr.errors import InputError

__all__ = ["convert_groups", "convert_sample_weight"]


def _check_row_count(name: str, values: Any, row_count: int) -> None:
    if values.shape != (row_count,):
        raise InputError(
            f"{name} must have one value for each of {row_count:,} rows, not shape {values.shape}"
        )


def convert_groups(groups: Any, row_count: int) -> Ints:
    """Return an integer label for each row, equal where `groups` is equal."""
    labels = np.asarray(groups)
    _check_row_count("groups", labels, row_count)
    return np.unique(labels.astype(str) if labels.dtype == object else labels, return_inverse=True)[1]


def convert_sample_weight(sample_weight: Any, row_count: int) -> Floats:
    """Return `sample_weight` as a new array of finite, non-negative floats that are not all zero."""
    try:
        weights = np.array(np.asarray(sample_weight), float)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must be numbers: {error}") from None
    _check_row_count("sample_weight", weights, row_count)
    if (invalid := ~((weights >= 0) & (weights < np.inf))).any():
        raise InputError(f"sample_weight must be finite and not negative, not {weights[invalid][0]:g}")
    if not weights.any():
        raise InputError("sample_weight must contain at least one non-zero weight")
    return weights
