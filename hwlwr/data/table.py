"""A table of finite samples, the account of how it was read, and the limits on its size."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hwlwr.arrays import Floats, Ints
from hwlwr.errors import InputError

__all__ = [
    "MAX_INPUTS",
    "MAX_OUTPUTS",
    "MAX_ROWS",
    "Account",
    "Column",
    "LabelledTable",
    "Table",
    "check_limits",
    "format_missing_counts",
]

MAX_INPUTS = 64
MAX_OUTPUTS = 32
MAX_ROWS = 10_000_000


@dataclass(frozen=True, eq=False)
class Column:
    """A parsed column, with NaN for each missing value."""

    name: str
    values: Floats
    is_index: bool = False  # whether the file marks it as a pandas index


@dataclass(frozen=True)
class Account:
    """What was read and what was left out. `lines()` gives it as text, and `dataclasses.asdict` as JSON."""

    source: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    rows_read: int
    rows_used: int
    missing_cells: Mapping[str, int] = field(default_factory=dict)  # counts, by used column
    columns_left_out: Mapping[str, str] = field(default_factory=dict)  # reasons, by name
    notes: tuple[str, ...] = ()
    # Declared and detected codes, by used column. The readers take this as `missing_codes`.
    missing_codes: Mapping[str, Sequence[float | str]] = field(default_factory=dict)
    valid_values: tuple[float, ...] = ()
    array_columns: tuple[str, ...] = ()  # every column of an in-memory X, if some are not inputs

    def lines(self) -> list[str]:
        """The whole account. It contains the user's column names, so print it without markup."""
        return [
            f"Read {self.rows_read:,} rows from {self.source}",
            f"Inputs ({len(self.inputs)}): {', '.join(self.inputs)}",
            f"Outputs ({len(self.outputs)}): {', '.join(self.outputs)}",
            *self.describe_omissions(),
        ]

    def describe_omissions(self) -> list[str]:
        """The lines about what was left out or changed."""
        lines = [f"Left out column {name}: {reason}" for name, reason in self.columns_left_out.items()]
        if dropped_count := self.rows_read - self.rows_used:
            rows = "1 row" if dropped_count == 1 else f"{dropped_count:,} rows"
            counts = format_missing_counts(self.missing_cells)
            lines.append(f"Left out {rows} with missing values ({counts}); {self.rows_used:,} remain")
        return [*lines, *self.notes]


@dataclass(frozen=True, eq=False)
class Table:
    """Finite samples in the source's order: `x` is (rows, inputs) and `y` is (rows, outputs)."""

    x: Floats
    y: Floats
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    account: Account
    row_indices: Ints  # the 0-based position of each row among the data rows of the source
    groups: Ints | None = None  # equal for rows with the same cell in the group column
    get_row_number: Callable[[int], int] = int  # from such a position to the number that the user sees

    def describe_row(self, index: int) -> str:
        """Where the user finds row `index` of `x` and `y`: "row 57" counts a file from 1, an array from 0."""
        return f"row {self.get_row_number(int(self.row_indices[index]))}"


@dataclass(frozen=True, eq=False)
class LabelledTable:
    """Finite samples with one text label each."""

    x: Floats
    labels: NDArray[np.str_]
    inputs: tuple[str, ...]
    account: Account


def check_limits(
    description: str, *, row_count: int = 0, input_count: int = 0, output_count: int = 0
) -> None:
    """Raise `InputError` if a count exceeds its limit. `description` names the table in the message."""
    for count, limit, noun, advice in (
        (input_count, MAX_INPUTS, "inputs", "Name the inputs that matter."),
        (output_count, MAX_OUTPUTS, "outputs", "Share them among several designs."),
        (row_count, MAX_ROWS, "rows", "Take a random sample of them."),
    ):
        if count > limit:
            raise InputError(f"{description} has {count:,} {noun}, and the limit is {limit:,}. {advice}")


def format_missing_counts(counts: Mapping[str, int]) -> str:
    """Text such as "8 in b, 1 in y", with the largest count first."""
    return ", ".join(f"{counts[name]:,} in {name}" for name in sorted(counts, key=lambda name: -counts[name]))
