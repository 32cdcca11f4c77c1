"""Tables in files. Each function imports pandas when it is called."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hwlwr.arrays import Floats, Ints
from hwlwr.data.missing_codes import CodesByColumn, MissingPolicy, Values
from hwlwr.data.names import Names, find_columns, format_names, list_names, merge_split_names
from hwlwr.data.table import Column, LabelledTable, Table, check_limits
from hwlwr.data.table_builder import create_table

if TYPE_CHECKING:
    import pandas as pd

    from hwlwr.data.source import Source

__all__ = ["read_labelled", "read_table", "stream_queries"]

type FilePath = str | PathLike[str]


def read_table(
    path: FilePath,
    outputs: Names,
    inputs: Names | None = None,
    *,
    missing: Values = (),
    decimal: str | None = None,
    valid_values: Values = (),
    missing_codes: CodesByColumn | None = None,
    group: str | int | None = None,
) -> Table:
    """Read samples. By default the inputs are the other numeric columns, except counters, IDs and timestamps.

    Names match in any case and with any padding; a column without a name has its 1-based number. Rows with a
    missing value are left out and counted. `missing` declares codes for every column, `missing_codes` are
    those of an earlier table's `Account`, and `valid_values` are never treated as codes. `decimal` is the
    decimal mark. The cells of column `group` give `Table.groups`; it is an input only if `inputs` names it.
    """
    output_names, input_names, group_names = list_names(outputs), list_names(inputs), list_names(group)
    policy = MissingPolicy(missing, valid_values, missing_codes)
    source = _open_file(path, output_names + input_names + group_names, decimal)
    if group is None:
        return _read_samples(source, output_names, input_names, policy)
    encoder = _LabelEncoder(source, str(group))
    table = _read_samples(encoder.source, output_names, input_names, policy, label_column=encoder.column)
    return replace(table, groups=encoder.get_codes()[table.row_indices])


def read_labelled(
    path: FilePath,
    label: str | int,
    inputs: Names | None = None,
    *,
    missing: Values = (),
    decimal: str | None = None,
    valid_values: Values = (),
) -> LabelledTable:
    """Like `read_table`, with one column of class labels instead of the outputs."""
    input_names, policy = list_names(inputs), MissingPolicy(missing, valid_values)
    encoder = _LabelEncoder(_open_file(path, [str(label), *input_names], decimal), str(label))
    # A class may be called None or -, so most words for a missing value do not apply.
    missing_labels = {"", "?", "nan", *map(_format_label, policy.declared_codes)}

    def create_output() -> Column:
        is_missing = np.array([text.lower() in missing_labels for text in encoder.labels])
        codes = encoder.get_codes()
        return Column(encoder.source.get_name(encoder.column), np.where(is_missing[codes], np.nan, codes))

    table = _read_samples(
        encoder.source, [], input_names, policy, label_column=encoder.column, create_output=create_output
    )
    labels = np.array(list(encoder.labels))[encoder.get_codes()[table.row_indices]]
    return LabelledTable(table.x, labels, table.inputs, table.account)


def stream_queries(
    path: FilePath,
    names: Sequence[str],
    *,
    missing: Values = (),
    decimal: str | None = None,
    valid_values: Values = (),
    missing_codes: CodesByColumn | None = None,
    report_omission: Callable[[str], object] | None = None,
) -> Iterator[Floats]:
    """The columns `names` in chunks of shape (rows, names): one row for each query, with NaN where missing.

    This call raises `InputError` for a missing column, and the iterator raises it for an invalid cell. A file
    without a header must hold exactly these columns in this order, unless `names` are its column numbers.
    No codes are detected. After the last chunk, `report_omission` receives a line for each thing left out.
    """
    from hwlwr.data.columns import find_query_columns, read_query_chunks

    policy = MissingPolicy(missing, valid_values, missing_codes)
    source = _open_file(path, names, decimal, is_queries=True)
    columns = find_query_columns(source, names)

    def read_chunks() -> Iterator[Floats]:
        yield from read_query_chunks(source, columns, names, policy)
        if report_omission is None:
            return
        if unused := [source.get_name(index) for index in range(len(source.names)) if index not in columns]:
            report_omission(f"Left out columns that are not inputs: {format_names(unused)}")
        for note in source.notes:
            report_omission(note)

    return read_chunks()


class _LabelEncoder:
    """Numbers the distinct cells of the column `name` while the chunks of `self.source` are consumed."""

    def __init__(self, source: Source, name: str) -> None:
        [self.column] = find_columns([name], source.names, source.description)
        self.labels: dict[str, int] = {}
        self.source = replace(source, chunks=map(self._encode_chunk, source.chunks))
        self._parts: list[Ints] = []

    def get_codes(self) -> Ints:
        """The number of each consumed row's label."""
        return np.concatenate(self._parts)

    def _encode_chunk(self, chunk: pd.DataFrame) -> pd.DataFrame:
        positions, cells = chunk[self.column].factorize(use_na_sentinel=False)
        codes = [self.labels.setdefault(_format_label(cell), len(self.labels)) for cell in cells]
        self._parts.append(np.array(codes, np.int64)[positions])
        return chunk


def _format_label(cell: object) -> str:
    """The same text for 7, 7.0 and "7", since a column's type may differ between chunks."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _open_file(
    path: FilePath, names: Sequence[str], decimal: str | None, *, is_queries: bool = False
) -> Source:
    from hwlwr.data.file_input import open_source
    from hwlwr.data.source import Request

    return open_source(Path(path), Request(names, decimal, is_queries))


def _read_samples(
    source: Source,
    output_names: Sequence[str],
    input_names: Sequence[str],
    policy: MissingPolicy,
    *,
    label_column: int | None = None,
    create_output: Callable[[], Column] | None = None,
) -> Table:
    """`label_column` is no default input. `create_output` gives the only output once the source is read."""
    from hwlwr.data.columns import read_columns

    output_names = merge_split_names(output_names, source.names)
    input_names = merge_split_names(input_names, source.names)
    check_limits(source.description, input_count=len(input_names), output_count=len(output_names))
    required = find_columns(output_names + input_names, source.names, source.description)
    others = [index for index in range(len(source.names)) if index not in required and index != label_column]
    columns, reasons = read_columns(source, required, policy, candidates=() if input_names else others)
    outputs = [columns.pop(index) for index in required[: len(output_names)]]
    if label_column is not None and label_column not in required:
        name = source.get_name(label_column)
        if create_output:
            outputs = [create_output()]
            del reasons[name]
        else:
            reasons[name] = "it defines the groups"
    table = create_table(
        source.description,
        list(columns.values()),
        outputs,
        policy,
        screen_inputs=not input_names,
        columns_left_out=reasons,
        notes=source.notes,
    )
    return replace(table, get_row_number=source.get_row_number)
