"""Finds columns that are not data: row counters, IDs, timestamps, and constants with round-off error."""

import math
import re
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from hwlwr.arrays import Bools, Floats
from hwlwr.data.table import Column

__all__ = ["find_bookkeeping_columns", "is_constant_within_round_off", "is_predictable"]

# Names are matched as lowercase words separated by single spaces.
_PANDAS_INDEX_NAME = re.compile(r"unnamed 0( \d)?|level 0")
_ID_NAME = re.compile(r"(.+ )?(id|uid)|id .+|index|idx|serial( no| number)?")
_COUNTER_NAME = re.compile(
    r"|((row|line|record|rec|sample|seq|sequence|obs|observation|run|trial|scan|frame|entry|case|point|test)"
    r" ?)?(no|nr|num|number|idx|index|counter)?"
)
_TIMESTAMP_NAME = re.compile(r"(.+ )?(time ?stamp|date ?time|date|datum|unix ?time|unix|utc)( .+)?")
# Ts is also a temperature and an epoch a training step, so these two names are no proof of a timestamp.
_ELAPSED_TIME_NAME = re.compile(
    r"(elapsed|time|zeit|uptime|millis|micros|ticks?|seconds?|(.+ )?epoch)( .+)?|t [mun]?s|ts"
)
_GENERATED_NAME = re.compile(r"x? ?\d+|[intk]")

_MIN_ROWS_FOR_TEST = 20
_TEST_ROW_COUNT = 600
_NEIGHBOUR_COUNT = 3


class _Suspicion(IntEnum):
    """How much evidence keeps a column, from the most to the least suspect."""

    ID = 0  # none
    TIMESTAMP = 1  # none
    TIME_OR_INDEX = 2  # it halves the error of the other inputs, or predicts as well as one that tracks it
    UNNAMED_SEQUENCE = 3  # it reduces their error, or predicts as well as one that tracks it
    NAMED_SEQUENCE = 4  # it reduces their error, or predicts as well by itself


def find_bookkeeping_columns(inputs: Sequence[Column], outputs: Sequence[Column]) -> dict[str, str]:
    """The `inputs` that only identify or order the rows, with the reason for each, by name.

    The last varying input is never returned, and nor is a swept input on which an output depends.
    """
    remaining = [column for column in inputs if _has_variation(column.values)]
    suspects = [(*result, column) for column in remaining if (result := _classify_column(column, outputs))]
    reasons = {}
    for suspicion, reason, column in sorted(suspects, key=lambda suspect: suspect[0]):
        others = [other for other in remaining if other is not column]
        if others and (
            suspicion <= _Suspicion.TIMESTAMP or not _is_needed(column, others, outputs, suspicion)
        ):
            reasons[column.name] = f"{reason}. To use it, name it in --inputs (in Python, inputs=)"
            remaining = others
    return reasons


def is_predictable(mask: Bools, columns: Sequence[Column]) -> bool:
    """Whether the values of `columns` separate the rows where `mask` is true from the other rows."""
    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.permutation(np.flatnonzero(m))[: _TEST_ROW_COUNT // 2] for m in (mask, ~mask)])
    matrix = _standardise_rows([mask[rows], *(column.values[rows] for column in columns)])
    if matrix is None or not columns or not np.ptp(matrix[:, 0]):
        return False
    return bool(_estimate_error(matrix[:, 1:], matrix[:, :1])[0] < 0.65)


def is_constant_within_round_off(values: Floats) -> bool:
    """Whether finite `values` differ, but only by floating-point round-off, as `np.diff(t)` does."""
    low, high = float(values.min()), float(values.max())
    span, magnitude = high - low, max(-low, high)
    if not 0 < span < math.inf:
        return False
    if span <= 4 * math.ulp(magnitude):
        return True
    if span >= 2**-10 or (span > 1e-3 * magnitude and span > 1e-12):
        return False
    # Cancellation leaves a span of a few units in the last place of the operands: a small multiple of a
    # power of two. Printing with 15 digits loses that form, but still leaves few distinct values.
    mantissa, _ = math.frexp(span)
    return (8 * mantissa).is_integer() or (
        span <= 1e-9 * magnitude and len(np.unique(values)) <= min(64, len(values) // 4)
    )


def _has_variation(values: Floats) -> bool:
    finite = values[np.isfinite(values)]
    return len(finite) > 0 and bool(finite.min() < finite.max()) and not is_constant_within_round_off(finite)


def _is_sorted(values: Floats) -> bool:
    return bool(max(np.mean(values[1:] >= values[:-1]), np.mean(values[1:] <= values[:-1])) >= 0.99)


def _split_words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _classify_column(column: Column, outputs: Sequence[Column]) -> tuple[_Suspicion, str] | None:
    name, values = _split_words(column.name), column.values[np.isfinite(column.values)]
    if column.is_index or _PANDAS_INDEX_NAME.fullmatch(name):
        return _Suspicion.ID, "a pandas index"
    if len(values) < 3:
        return None
    with np.errstate(over="ignore"):
        steps = np.diff(values)
    is_integer = bool((values == np.round(values)).all())
    # A few steps may go back: a counter wraps, and concatenated logs restart.
    is_increasing = bool(np.mean(steps > 0) >= 0.95)
    is_counter = is_integer and bool(np.mean(steps == 1) >= 0.5) and is_increasing

    if _TIMESTAMP_NAME.fullmatch(name) and (is_increasing or values.min() > 1e4):
        return _Suspicion.TIMESTAMP, "a timestamp"
    # The index of a table that is sorted by an output predicts that output, so its error is no evidence.
    is_sweep_name = name == "point" or (name == "index" and not any(_is_sorted(y.values) for y in outputs))
    if is_counter and is_sweep_name:
        return _Suspicion.TIME_OR_INDEX, "a row counter"
    is_id_name, is_counter_name = _ID_NAME.fullmatch(name), _COUNTER_NAME.fullmatch(name)
    if is_integer and values.min() >= 0 and (is_id_name or is_counter_name):
        distinct = np.unique(values)
        # Id is also a current, and an index may be a measurement, so the values must look like keys.
        is_dense = distinct[-1] - distinct[0] < 2 * len(distinct)
        is_key = len(distinct) == len(values) and (is_dense or is_increasing or len(values) >= 20)
        if is_counter or (is_key and (is_id_name or is_dense)):
            return _Suspicion.ID, "a row counter" if is_counter else "an ID"
    if len(values) < _MIN_ROWS_FOR_TEST:
        return None

    is_unix_time = any(
        values.min() / unit > 1e9 and values.max() / unit < 2.2e9 for unit in (1, 1e3, 1e6, 1e9)
    )
    is_ordered = _is_sorted(values)
    if _ELAPSED_TIME_NAME.fullmatch(name):
        if is_unix_time:
            return _Suspicion.TIMESTAMP, "a timestamp"
        is_clock = is_ordered and len(np.unique(values)) > len(values) // 2
        return (_Suspicion.TIME_OR_INDEX, "a timestamp") if is_clock else None
    is_unnamed = _GENERATED_NAME.fullmatch(name) is not None
    suspicion = _Suspicion.UNNAMED_SEQUENCE if is_unnamed else _Suspicion.NAMED_SEQUENCE
    if is_unix_time and is_ordered:
        return suspicion, "a timestamp"
    if is_counter and (is_unnamed or values[0] in (0, 1)):
        return suspicion, "a row counter"
    return None


def _is_needed(
    column: Column, others: Sequence[Column], outputs: Sequence[Column], suspicion: _Suspicion
) -> bool:
    """Whether some output is predicted better with `column`, by the margin that `suspicion` demands."""
    row_count = len(column.values)
    rows = np.random.default_rng(0).choice(row_count, min(row_count, 8 * _TEST_ROW_COUNT), replace=False)
    matrix = _standardise_rows([each.values[rows] for each in (column, *others, *outputs)])
    if matrix is None:
        return True
    suspect, other_inputs, y = np.split(matrix, [1, 1 + len(others)], axis=1)
    error_without = _estimate_error(other_inputs, y)
    error_with = _estimate_error(np.hstack([suspect, other_inputs]), y)
    max_ratio = 0.5 if suspicion is _Suspicion.TIME_OR_INDEX else 0.9
    is_tracked = np.abs(np.mean(suspect * other_inputs, axis=0)).max() > 0.9  # the correlation coefficient
    if is_tracked or suspicion is _Suspicion.NAMED_SEQUENCE:
        error_alone = _estimate_error(suspect, y)
        if (error_alone < np.minimum(1.5 * error_without + 1e-6, 0.5)).any():
            return True
    return bool((error_with + 1e-9 < max_ratio * error_without).any())


def _standardise_rows(columns: Sequence[Floats | Bools]) -> Floats | None:
    """The first complete rows of `columns` with zero mean and unit variance, or None if there are too few."""
    matrix: Floats = np.column_stack(columns).astype(float)
    matrix = matrix[np.isfinite(matrix).all(axis=1)][:_TEST_ROW_COUNT]
    if len(matrix) < _MIN_ROWS_FOR_TEST:
        return None
    # One mistyped value would otherwise dominate every error.
    matrix = np.clip(matrix, *np.quantile(matrix, [0.01, 0.99], axis=0, method="nearest"))
    matrix /= np.maximum(np.abs(matrix).max(axis=0), np.finfo(float).tiny)  # squares must not overflow
    matrix -= matrix.mean(axis=0)
    matrix /= np.maximum(matrix.std(axis=0), np.finfo(float).eps)
    return matrix


def _estimate_error(x: Floats, y: Floats) -> Floats:
    """The leave-one-out RMS error of each output, for a plane plus nearest neighbours on its residuals."""
    residuals = y - x @ np.linalg.lstsq(x, y)[0]
    norms = (x**2).sum(axis=1)
    distances = norms[:, None] + norms - 2 * x @ x.T
    np.fill_diagonal(distances, np.inf)
    neighbours = np.argpartition(distances, _NEIGHBOUR_COUNT, axis=1)[:, :_NEIGHBOUR_COUNT]
    errors: Floats = np.sqrt(np.mean((residuals - residuals[neighbours].mean(axis=1)) ** 2, axis=0))
    return errors
