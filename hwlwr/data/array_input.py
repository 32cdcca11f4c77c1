"""Tables in memory: arrays, lists, Series, DataFrames and Arrow tables. Plain numbers never import pandas."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hwlwr.arrays import Floats
from hwlwr.data.missing_codes import CodesByColumn, MissingPolicy, Values, match_codes
from hwlwr.data.names import (
    Names,
    casefold_name,
    find_columns,
    format_names,
    generate_names,
    list_names,
    normalise_name,
)
from hwlwr.data.table import Column, Table, check_limits
from hwlwr.data.table_builder import create_table
from hwlwr.errors import InputError

__all__ = ["check_row_order", "convert_queries", "table_from_arrays"]


def table_from_arrays(
    x: Any,
    y: Any,
    *,
    inputs: Names | None = None,
    missing: Values = (),
    valid_values: Values = (),
    missing_codes: CodesByColumn | None = None,
) -> Table:
    """Samples from the rows of `x` and `y`, paired by position, under the rules and options of `read_table`.

    Unnamed columns become x1, x2, ... and y1, y2, ... `inputs` selects columns of `x` by those names.
    """
    check_row_order(x, Y=y)
    policy, input_names = MissingPolicy(missing, valid_values, missing_codes), list_names(inputs)
    input_columns, reasons = _convert_columns(x, "X", policy, input_names)
    output_columns, _ = _convert_columns(y, "Y", policy)
    if input_columns and output_columns:
        x_count, y_count = len(input_columns[0].values), len(output_columns[0].values)
        if x_count != y_count:
            raise InputError(
                f"X has {x_count:,} rows and Y has {y_count:,}. Give each a row for every sample."
            )
    table = create_table(
        "the table in memory",
        input_columns,
        output_columns,
        policy,
        screen_inputs=not input_names,
        columns_left_out=reasons,
    )
    if not table.account.columns_left_out:
        return table
    return replace(table, account=replace(table.account, array_columns=_get_column_names(x, "X")))


def check_row_order(X: Any, **arguments: Any) -> None:
    """Refuse a pandas argument whose index has the labels of `X` in another order: rows pair by position."""
    for name, values in arguments.items():
        if (
            not (_is_pandas(X) and _is_pandas(values))
            or len(values) != len(X)
            or values.index.equals(X.index)
        ):
            continue
        labels, expected = values.index, X.index
        if labels.nlevels == expected.nlevels and labels.isin(expected).all() and expected.isin(labels).all():
            raise InputError(
                f"X and {name} have the same index labels in different orders. "
                f"Pass {name}.loc[X.index] to pair the rows by label, "
                f"or {name}.to_numpy() to pair them by position."
            )


def convert_queries(
    queries: Any,
    names: Sequence[str],
    *,
    missing_codes: CodesByColumn | None = None,
    array_columns: Sequence[str] = (),
) -> Floats:
    """A C-ordered (rows, names) array, with NaN for missing values. It may be the caller's own array.

    A DataFrame, an Arrow table, or a Series that is one row, is matched by name; anything else by position.
    A flat array is one query, or one value for each query if there is only one input. `missing_codes` and
    `array_columns` are those of the training table's `Account`; an array may have the latter's layout.
    """
    queries = _convert_arrow(queries)
    if _is_pandas(queries):
        if queries.ndim == 1:
            labels = (label for label in queries.index[:1000] if isinstance(label, str))  # not row numbers
            is_one_row = len(names) > 1 or casefold_name(names[0]) in map(casefold_name, labels)
            queries = queries.to_frame().T if is_one_row else queries.to_numpy()
        elif list(queries.columns) == list(names):
            queries = queries.to_numpy()
        if _is_pandas(queries) and _has_names(queries) and not _matches_by_position(queries, names):
            return _parse_queries(queries, [*map(normalise_name, queries.columns)], names, missing_codes)
    array = _convert_to_array(queries, "The queries")
    if array.ndim < 2:
        array = array.reshape((-1, 1) if len(names) == 1 else (1, -1))
    if array_columns and array.shape[1] == len(array_columns) and set(names) <= set(array_columns):
        array = array[:, [array_columns.index(name) for name in names]]
    if array.shape[1] != len(names):
        raise InputError(
            f"The queries have {array.shape[1]} columns, "
            f"but there are {len(names)} inputs: {format_names(names)}."
        )
    if array.dtype.kind not in "fiub":
        return _parse_queries(array, names, names, missing_codes)
    values = np.ascontiguousarray(array, float)
    is_missing = np.isinf(values)
    if missing_codes:
        for column, name in enumerate(names):
            is_missing[:, column] |= match_codes(values[:, column], missing_codes.get(name, ()))
    return np.where(is_missing, np.nan, values) if is_missing.any() else values


def _is_pandas(table: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(table, pandas.DataFrame | pandas.Series)


def _convert_arrow(table: Any) -> Any:
    """A DataFrame for a table with named columns from Arrow or Polars; anything else unchanged."""
    is_arrow = not _is_pandas(table) and hasattr(table, "to_pandas") and hasattr(table, "schema")
    return table.to_pandas() if is_arrow else table


def _has_names(frame: Any) -> bool:
    return list(frame.columns) != list(range(frame.shape[1]))


def _matches_by_position(frame: Any, names: Sequence[str]) -> bool:
    """Whether `names` were generated for a plain array, and `frame` has as many columns with other names."""
    is_generated = tuple(names) in (generate_names(len(names), "x"), generate_names(len(names), "y"))
    has_other_names = set(names).isdisjoint(map(casefold_name, frame.columns))
    return is_generated and frame.shape[1] == len(names) and has_other_names


def _convert_to_array(table: Any, description: str) -> Any:
    try:
        array = np.asarray(table)
    except ValueError:
        raise InputError(
            f"{description}: the rows differ in length. Give every row the same columns."
        ) from None
    if array.ndim > 2 or array.dtype.kind in "cV" or (array.ndim == 0 and array.dtype.kind not in "fiub"):
        raise InputError(
            f"{description} must be real numbers in rows and columns, "
            f"not a {type(table).__name__} of shape {array.shape} and type {array.dtype}."
        )
    return np.where(table.mask, np.nan, array) if hasattr(table, "filled") else array  # a masked array


def _get_column_names(table: Any, argument: str) -> tuple[str, ...]:
    """The names of a two-dimensional `table`, or x1, x2, ... for an unnamed "X"."""
    table = _convert_arrow(table)
    if _is_pandas(table) and _has_names(table):
        return tuple(map(normalise_name, table.columns))
    return generate_names(np.shape(table)[1], argument.lower())


def _convert_columns(
    table: Any, argument: str, policy: MissingPolicy, selected_names: Sequence[str] = ()
) -> tuple[list[Column], dict[str, str]]:
    """The columns of `argument` "X" or "Y", and the reasons for those left out. All of Y must be numeric."""
    table = _convert_arrow(table)
    if _is_pandas(table):
        table = table.to_frame() if table.ndim == 1 else table
    else:
        table = _convert_to_array(table, argument)
        table = table.reshape(-1, 1) if table.ndim < 2 else table
    row_count, column_count = table.shape
    names = _get_column_names(table, argument)
    all_columns = range(column_count)
    required = find_columns(selected_names, names, argument) if argument == "X" else list(all_columns)

    is_plain = not _is_pandas(table) and table.dtype.kind in "fiub"
    if is_plain and not selected_names and not any(map(policy.get_codes, names)):
        input_count, output_count = (column_count, 0) if argument == "X" else (0, column_count)
        check_limits(argument, row_count=row_count, input_count=input_count, output_count=output_count)
        return list(map(Column, names, table.astype(float, copy=False).T, strict=True)), {}

    from hwlwr.data.columns import read_columns
    from hwlwr.data.source import create_memory_source

    source = create_memory_source(argument, table, names)
    columns, reasons = read_columns(source, required, policy, candidates=() if required else all_columns)
    return list(columns.values()), reasons


def _parse_queries(
    table: Any, column_names: Sequence[str], names: Sequence[str], missing_codes: CodesByColumn | None
) -> Floats:
    from hwlwr.data.columns import find_query_columns, read_query_chunks
    from hwlwr.data.source import create_memory_source

    source = create_memory_source("The table of queries", table, column_names)
    policy = MissingPolicy(missing_codes=missing_codes)
    chunks = read_query_chunks(source, find_query_columns(source, names), names, policy)
    return np.concatenate([np.empty((0, len(names))), *chunks])
