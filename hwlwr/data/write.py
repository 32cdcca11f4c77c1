"""Writes results as CSV, and replaces files atomically."""

import csv
import io
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from numpy.typing import NDArray

from hwlwr.data.names import escape_formula
from hwlwr.data.number_formats import is_number
from hwlwr.errors import InputError

__all__ = ["open_atomically", "write_csv"]

_NON_CSV_EXTENSIONS = frozenset(
    {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".pq", ".feather", ".arrow", ".npy", ".npz"}
    | {".mat", ".h5", ".hdf5", ".pkl", ".arff", ".tsv", ".json", ".jsonl", ".xml", ".html", ".pdf", ".png"}
    | {".gz", ".bz2", ".xz", ".zst", ".zip"}
)


def write_csv(
    path: str | PathLike[str] | None, names: Sequence[str], chunks: Iterable[Sequence[NDArray[Any]]]
) -> int:
    """Write UTF-8 CSV to `path`, or to standard output for None, and return the number of rows.

    Each chunk is one array for each name, such as `[*y.T, flags]`. Floats read back exactly, and text that
    a spreadsheet would evaluate is escaped. An existing file is replaced only after the last chunk. Raises
    `InputError` if `path` cannot be written or has the extension of another format.
    """
    import pyarrow as pa
    import pyarrow.csv

    header = io.StringIO()
    # Without quotes, a header of numbers would be read as data.
    quoting: Any = csv.QUOTE_ALL if any(map(is_number, names)) else csv.QUOTE_MINIMAL
    writer = csv.writer(header, lineterminator="\n", quoting=quoting)
    writer.writerow(map(escape_formula, names))
    options = pyarrow.csv.WriteOptions(include_header=False, batch_size=8192)
    row_count = 0
    with _open_output(path) as file:
        file.write(header.getvalue().encode())
        for columns in chunks:
            table = pa.table(
                [_escape_formula_cells(pa.array(column)) for column in columns], names=list(names)
            )
            text = pa.BufferOutputStream()
            pyarrow.csv.write_csv(table, text, options)
            file.write(text.getvalue())
            row_count += len(table)
    return row_count


def _escape_formula_cells(column: Any) -> Any:
    import pyarrow as pa
    import pyarrow.compute

    if not pa.types.is_string(column.type):
        return column
    return pyarrow.compute.replace_substring_regex(column, r"^(\s*[=+\-@])", r"'\1")


@contextmanager
def _open_output(path: str | PathLike[str] | None) -> Iterator[BinaryIO]:
    if path is None:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if (extension := Path(path).suffix.lower()) in _NON_CSV_EXTENSIONS:
        raise InputError(f"Cannot write {path}: the results are CSV, not {extension}. Name the file *.csv.")
    with open_atomically(Path(path)) as file:
        yield file


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` only if the block completes. A pipe or device is written directly.

    The permissions of an existing file and a symbolic link to it are preserved. Raises `InputError` for any
    `OSError`.
    """
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
        temp_path = target.with_name(f".{target.name}.{os.getpid()}.part")
        try:
            with temp_path.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temp_path)
            temp_path.replace(target)
        finally:
            temp_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
