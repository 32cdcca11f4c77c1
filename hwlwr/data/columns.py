"""Reads the numeric columns of a source, and names any cell or row that is not data."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from hwlwr.arrays import Floats
from hwlwr.data.cell_parser import ColumnParser, InvalidCell, convert_to_text
from hwlwr.data.header_detection import SAMPLE_ROW_COUNT
from hwlwr.data.missing_codes import MissingPolicy
from hwlwr.data.names import find_columns, format_names, suggest_setting_column
from hwlwr.data.number_formats import is_number
from hwlwr.data.source import Source
from hwlwr.data.table import Column, check_limits
from hwlwr.errors import InputError

__all__ = ["find_query_columns", "read_columns", "read_query_chunks"]

_SUBTOTAL = r"sub[- ]?totals?|zwischensumme|小计|小計"
_TOTAL = r"(?:.+ )?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|合计|合計"
_STATISTIC = (
    r"min(?:imum)?|max(?:imum)?|median|count|range|var(?:iance)?|sd|st(?:andar)?d?[. ]*(?:dev\w*\.?)?"
)
_MAX_FOOTER_ROWS = 5


def read_columns(
    source: Source,
    required: Sequence[int],
    policy: MissingPolicy,
    *,
    candidates: Collection[int] = (),
) -> tuple[dict[int, Column], dict[str, str]]:
    """Read the `required` columns, and those `candidates` that have a name and no fewer numbers than texts.

    Returns the columns by position, and the reason for leaving out each other column, by name. Raises
    `InputError` for an invalid cell in a returned column, a summary row, or a table over a limit.
    """
    optional = [column for column in candidates if source.names[column]]
    input_count = len(optional) if source.is_numeric else 0
    check_limits(source.description, row_count=source.count_rows(), input_count=input_count)
    parsers = {column: _create_parser(source, column, policy) for column in (*required, *optional)}
    parts: dict[int, list[Floats]] = {column: [] for column in parsers}
    unused = [column for column in range(len(source.names)) if column not in required]
    summary_labels: list[pd.Series[str]] = []
    row_count = 0
    for chunk in source.chunks:
        for column, parser in parsers.items():
            values = parser.parse(chunk[column])
            # Broadcasting keeps a column of text from using memory.
            parts[column].append(values if parser.number_count else np.broadcast_to(np.nan, len(values)))
            if column in required:
                _check_cells(source, column, parser)
        if not row_count and 0 not in parsers:
            _reject_settings_rows(source, chunk, policy)
        row_count += len(chunk)
        input_count = sum(parsers[column].is_numeric for column in optional)
        check_limits(source.description, row_count=row_count, input_count=input_count)
        summary_labels += _find_summary_labels(chunk[unused], policy.valid_labels)
    if not row_count:
        raise InputError(f"{source.description} has no rows of data.")
    _reject_summary_rows(source, summary_labels, row_count)

    reasons = {}
    for column in unused:
        name = source.get_name(column)
        if column not in parsers:
            reasons[name] = "not asked for" if source.names[column] else "it has no name"
        elif parsers[column].is_numeric:
            _check_cells(source, column, parsers[column])
        else:
            cell = parsers.pop(column).invalid_cell
            reasons[name] = f"text, such as {cell.text[:40]!r}" if cell else "no values"
    columns = {
        column: Column(
            source.get_name(column), np.concatenate(parts.pop(column)), column in source.index_columns
        )
        for column in parsers
    }
    return columns, reasons


def find_query_columns(source: Source, names: Sequence[str]) -> Sequence[int]:
    """The position of each of `names`. Without a header, the columns must be exactly these, in order."""
    if not source.has_header and not set(names) <= set(source.names):
        if len(names) == len(source.names):
            return range(len(names))
        raise InputError(
            f"{source.description} has {len(source.names)} columns and no header. Add a header, "
            f"or give just these {len(names)} columns in this order: {format_names(names, len(names))}."
        )
    return find_columns(names, source.names, source.description)


def read_query_chunks(
    source: Source, columns: Sequence[int], names: Sequence[str], policy: MissingPolicy
) -> Iterator[Floats]:
    """Matrices of `columns`, with NaN for a missing value. `names` select each column's codes in `policy`."""
    parsers = [ColumnParser(source, policy.get_codes(name)) for name in names]
    for chunk in source.chunks:
        matrix = np.empty((len(chunk), len(columns)))
        for position, (column, parser) in enumerate(zip(columns, parsers, strict=True)):
            matrix[:, position] = parser.parse(chunk[column])
            _check_cells(source, column, parser)
        yield matrix


def _create_parser(source: Source, column: int, policy: MissingPolicy) -> ColumnParser:
    return ColumnParser(source, policy.get_codes(source.get_name(column)))


def _locate_cell(source: Source, column: int, cell: InvalidCell) -> str:
    row_number = source.get_row_number(cell.row_index)
    return f"{source.description}, row {row_number}, column {source.get_name(column)!r}"


def _check_cells(source: Source, column: int, parser: ColumnParser) -> None:
    if (cell := parser.invalid_cell) is None:
        return
    if cell.is_ambiguous:
        problem = (
            f"could be {cell.text.replace(',', '.')} with decimals or {re.sub('[.,]', '', cell.text)} with a "
            "thousands separator. Give the decimal mark (--decimal , or --decimal .), or save plain numbers."
        )
    elif is_number(cell.text):
        problem = (
            "has another decimal mark than the rest. Use one throughout, or leave the column out (--inputs)."
        )
    else:
        problem = "is not a number. " + (
            suggest_setting_column(cell.text)
            or "Correct the cell, declare it a missing value (--missing), or leave the column out (--inputs)."
        )
    raise InputError(f"{_locate_cell(source, column, cell)}: {cell.text[:80]!r} {problem}")


def _reject_settings_rows(source: Source, first_chunk: pd.DataFrame, policy: MissingPolicy) -> None:
    """Text at the top of a numeric first column labels an instrument's settings, such as `Probe,10,1`."""
    parser = _create_parser(source, 0, policy)
    is_text = np.isnan(parser.parse(first_chunk[0][:SAMPLE_ROW_COUNT]))
    cell = parser.invalid_cell
    if cell and cell.row_index == 0 and cell.text[0].isalpha() and parser.is_numeric and not is_text.all():
        last_row = source.get_row_number(int(is_text.argmin()) - 1)
        raise InputError(
            f"{_locate_cell(source, 0, cell)}: {cell.text[:80]!r} is not a number, so rows "
            f"{source.get_row_number(0)} to {last_row} appear to be settings and not samples. Delete them."
        )


def _find_summary_labels(chunk: pd.DataFrame, valid_labels: Sequence[str]) -> Iterator[pd.Series[str]]:
    for _, cells in chunk.select_dtypes(["str", "object", "category"]).items():
        text = convert_to_text(cells)
        labels = text[_match_labels(text, f"{_SUBTOTAL}|{_TOTAL}|{_STATISTIC}")]
        if len(labels := labels[~labels.str.lower().isin(valid_labels)]):
            yield labels


def _match_labels(text: pd.Series[str], pattern: str) -> pd.Series[bool]:
    return text.str.lower().str.fullmatch(rf"(?:{pattern})\s*:?")


def _reject_summary_rows(source: Source, label_parts: Sequence[pd.Series[str]], row_count: int) -> None:
    """Raise for a subtotal anywhere, for sparse totals that end the table, and for a footer of statistics.

    A word such as "max" or "total" that is an ordinary category of its column passes.
    """
    if not label_parts:
        return
    labels = pd.concat(label_parts).sort_index()
    totals = labels[_match_labels(labels, _TOTAL)]
    footer_start = row_count - _MAX_FOOTER_ROWS
    is_sparse = totals.is_unique or 3 * len(totals) <= row_count
    is_block = len(labels) > 1 and labels.is_unique and labels.index[-1] - labels.index[0] < len(labels)
    for summary, is_summary in (
        (labels[_match_labels(labels, _SUBTOTAL)], True),
        (labels, is_block and labels.index[-1] >= footer_start),
        (totals, is_sparse and totals.index.max() >= (footer_start if totals.is_unique else row_count - 1)),
    ):
        if is_summary and len(summary):
            raise InputError(
                f"{source.description}, row {source.get_row_number(summary.index[0])}: "
                f"{summary.iloc[0]!r} marks a summary, not a sample. Delete each such row. If it is a "
                f"sample, give --valid-value {summary.iloc[0]!r} (in Python, valid_values=)."
            )
