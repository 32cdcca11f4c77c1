"""A separate table on which a build's error is measured."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hwlwr.data.array_input import check_row_order, convert_queries
from hwlwr.data.names import find_columns
from hwlwr.data.table import Table
from hwlwr.design.samples import Samples
from hwlwr.errors import InputError
from hwlwr.reference.duplicates import find_repeated_rows
from hwlwr.training.training_rows import SplitSummary, subsample_evenly

__all__ = ["convert_test_table", "describe_test_split", "select_test_rows", "warn_shared_rows"]

_MAX_ROWS = 10_000


def convert_test_table(test: Any, table: Table) -> Table:
    """Return the complete rows of the pair `test`, (X, Y), with the columns and missing values of `table`."""
    if not isinstance(test, tuple | list) or len(test) != 2:
        raise InputError(f"test must be a pair (X, Y), not a {type(test).__name__}")
    X, Y = test
    check_row_order(X, Y=Y)
    codes = table.account.missing_codes
    x = convert_queries(X, table.inputs, missing_codes=codes, array_columns=table.account.array_columns)
    y = convert_queries(Y, table.outputs, missing_codes=codes)
    if len(x) != len(y):
        raise InputError(f"the test X has {len(x):,} rows and the test Y has {len(y):,}")
    complete = ~np.isnan(np.hstack([x, y])).any(axis=1)
    if not complete.any():
        raise InputError("the test table has no row without a missing value")
    account = replace(table.account, rows_read=len(x), rows_used=int(complete.sum()))
    return Table(x[complete], y[complete], table.inputs, table.outputs, account, np.flatnonzero(complete))


def select_test_rows(test: Table, table: Table) -> Samples:
    """Return the rows of `test`, evenly subsampled if there are many, with the columns of `table`."""
    rows = subsample_evenly(len(test.x), _MAX_ROWS)
    inputs = find_columns(list(table.inputs), test.inputs, "The test table")
    outputs = find_columns(list(table.outputs), test.outputs, "The test table")
    return Samples(test.x[np.ix_(rows, inputs)], test.y[np.ix_(rows, outputs)])


def describe_test_split(test: Table, test_rows: Samples) -> SplitSummary:
    counts = f"{len(test_rows.x):,} of its {test.account.rows_read:,} rows"
    return SplitSummary("test", f"The error is measured on the test table, on {counts}.")


def warn_shared_rows(test_rows: Samples, training: Samples) -> Iterator[str]:
    """Yield a warning if more than 5% of the test rows repeat training rows, which understates the error."""
    originals = find_repeated_rows(np.vstack([training.x, test_rows.x]), np.vstack([training.y, test_rows.y]))
    count = np.count_nonzero(originals[len(training.x) :] < len(training.x))
    if count > 0.05 * len(test_rows.x):
        yield (
            f"Check the test table: {count:,} of {len(test_rows.x):,} rows are also training rows, "
            "so the reported error is too low."
        )
