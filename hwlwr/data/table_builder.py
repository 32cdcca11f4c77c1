"""Turns parsed columns into a `Table`, with the same rules for files and arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hwlwr.arrays import Floats, Ints
from hwlwr.data.column_screening import find_bookkeeping_columns, is_constant_within_round_off
from hwlwr.data.missing_codes import MissingPolicy, detect_codes, format_code, match_codes
from hwlwr.data.names import format_names
from hwlwr.data.table import Account, Column, Table, check_limits, format_missing_counts
from hwlwr.errors import InputError

__all__ = ["create_table"]


def create_table(
    description: str,
    inputs: Sequence[Column],
    outputs: Sequence[Column],
    policy: MissingPolicy,
    *,
    screen_inputs: bool = False,
    columns_left_out: Mapping[str, str] | None = None,
    notes: Sequence[str] = (),
) -> Table:
    """The rows that have a value in every column, after detected missing-value codes are removed.

    The codes of `policy` must already be NaN. With `screen_inputs`, counters, IDs and timestamps are left
    out. A column that is constant but for round-off becomes constant. The arguments are not modified.
    """
    reasons, notes = dict(columns_left_out or {}), list(notes)
    _check_columns(description, inputs, outputs, reasons, notes)
    detected_codes = detect_codes([*inputs, *outputs], policy, description)
    notes += _describe_codes([*inputs, *outputs], detected_codes)
    inputs, outputs = _remove_codes(inputs, detected_codes), _remove_codes(outputs, detected_codes)
    if screen_inputs:
        bookkeeping = find_bookkeeping_columns(inputs, outputs)
        inputs = [column for column in inputs if column.name not in bookkeeping]
        reasons |= bookkeeping
    columns = [*inputs, *outputs]

    row_count = len(columns[0].values)
    is_complete, missing_counts = np.ones(row_count, bool), {}
    for column in columns:
        is_finite = np.isfinite(column.values)
        is_complete &= is_finite
        if not is_finite.all():
            missing_counts[column.name] = row_count - int(is_finite.sum())
    if not is_complete.any():
        raise InputError(
            f"{description}: every row has a missing value ({format_missing_counts(missing_counts)}). "
            f"Use columns with fewer missing values.{_join_sentences(notes)}"
        )

    row_indices = np.flatnonzero(is_complete)
    x, y = (
        _stack_columns(columns[: len(inputs)], row_indices),
        _stack_columns(columns[len(inputs) :], row_indices),
    )
    for column, values in zip(columns, (*x.T, *y.T), strict=True):
        if is_constant_within_round_off(values):
            values[:] = np.quantile(values, 0.5, method="nearest")
            notes.append(
                f"Treated column {column.name} as the constant {values[0]:g}: it varies only by round-off"
            )

    codes = {
        column.name: [*policy.get_codes(column.name), *detected_codes.get(column.name, ())]
        for column in columns
    }
    account = Account(
        source=description,
        inputs=tuple(column.name for column in inputs),
        outputs=tuple(column.name for column in outputs),
        rows_read=row_count,
        rows_used=len(row_indices),
        missing_cells=missing_counts,
        columns_left_out=reasons,
        notes=tuple(notes),
        missing_codes={name: column_codes for name, column_codes in codes.items() if column_codes},
        valid_values=tuple(policy.valid_values),
    )
    return Table(x, y, account.inputs, account.outputs, account, row_indices)


def _check_columns(
    description: str,
    inputs: Sequence[Column],
    outputs: Sequence[Column],
    reasons: Mapping[str, str],
    notes: Sequence[str],
) -> None:
    if not outputs:
        raise InputError(f"{description}: name at least one output column.")
    if not inputs:
        details = _join_sentences([*(f"Column {name}: {reason}" for name, reason in reasons.items()), *notes])
        raise InputError(f"{description} has no column of numbers to use as an input.{details}")
    row_count = len(outputs[0].values)
    if not row_count:
        raise InputError(f"{description} has no rows of data.")
    check_limits(description, row_count=row_count, input_count=len(inputs), output_count=len(outputs))
    names = [column.name for column in (*inputs, *outputs)]
    if duplicates := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(
            f"{description} has more than one column called {format_names(duplicates)}. Rename or remove one."
        )


def _join_sentences(sentences: Sequence[str]) -> str:
    return "".join(f" {sentence}." for sentence in sentences)


def _describe_codes(columns: Sequence[Column], codes: Mapping[str, Sequence[float]]) -> list[str]:
    counts_by_code: dict[float, dict[str, int]] = {}
    for column in columns:
        for code in codes.get(column.name, ()):
            if count := int(match_codes(column.values, [code]).sum()):
                counts_by_code.setdefault(code, {})[column.name] = count
    return [
        f"Treated {format_code(code)} as a missing-value code ({format_missing_counts(counts)}). "
        f"If it is a reading, give --valid-value {format_code(code)} (in Python, valid_values=)"
        for code, counts in counts_by_code.items()
    ]


def _remove_codes(columns: Sequence[Column], codes: Mapping[str, Sequence[float]]) -> list[Column]:
    return [
        replace(
            column, values=np.where(match_codes(column.values, codes[column.name]), np.nan, column.values)
        )
        if column.name in codes
        else column
        for column in columns
    ]


def _stack_columns(columns: Sequence[Column], row_indices: Ints) -> Floats:
    matrix = np.empty((len(row_indices), len(columns)))
    for position, column in enumerate(columns):
        matrix[:, position] = column.values[row_indices]
    return matrix
