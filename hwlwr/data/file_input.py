"""Opens a table file by its extension, and reports any library's failure as an `InputError`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from hwlwr.data.matrix_files import open_matlab_file, open_numpy_file
from hwlwr.data.names import normalise_name
from hwlwr.data.source import Request, Source, get_chunk_row_count, relabel_chunk
from hwlwr.errors import InputError

__all__ = ["open_source"]


def open_source(path: Path, request: Request) -> Source:
    """Read the column names of the table at `path`. Its rows are read as the chunks are consumed."""
    if request.decimal_mark not in (None, ".", ","):
        raise InputError(f"The decimal mark must be '.' or ',', not {request.decimal_mark!r}.")
    with _translate_errors(path):
        if not path.is_file():
            problem = "is not a regular file. Save the table to one" if path.exists() else "does not exist"
            raise InputError(f"{path} {problem}.")
        if not path.stat().st_size:
            raise InputError(f"{path.name} is empty.")
        source = _open_by_extension(path, request)
    return replace(source, chunks=_guard_chunks(path, iter(source.chunks)))


def _open_by_extension(path: Path, request: Request) -> Source:
    match path.suffix.lower():
        case ".xlsx" | ".xlsm":
            from hwlwr.data.workbook import open_workbook

            return open_workbook(path, request)
        case ".parquet" | ".pq":
            return _open_parquet_file(path, request)
        case ".npy" | ".npz":
            return open_numpy_file(path, request)
        case ".mat":
            return open_matlab_file(path, request)
        case _:
            from hwlwr.data.delimited import open_text_file

            return open_text_file(path, request)


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)  # otherwise pandas drops extra cells
            warnings.filterwarnings("ignore", module="openpyxl")
            yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # each library has its own exceptions for a corrupt file
        raise InputError(f"Cannot read {path} as a table: {str(error).strip()}") from error


def _guard_chunks(path: Path, chunks: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Translate the errors of reading each chunk, but not those of the caller between chunks."""
    while True:
        with _translate_errors(path):
            chunk = next(chunks, None)
        if chunk is None:
            return
        yield chunk


def _open_parquet_file(path: Path, request: Request) -> Source:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(path, pre_buffer=False)
    fields, row_count = file.schema_arrow.names, file.metadata.num_rows
    index_fields = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())

    def read_chunks() -> Iterator[pd.DataFrame]:
        start = 0
        with file:
            for batch in file.iter_batches(get_chunk_row_count(len(fields))):
                yield relabel_chunk(batch.to_pandas(ignore_metadata=True), start)
                start += len(batch)

    return Source(
        path.name,
        tuple("" if field.startswith("__index_level_") else normalise_name(field) for field in fields),
        read_chunks(),
        count_rows=lambda: row_count,
        decimal_mark=request.decimal_mark,
        index_columns={column for column, field in enumerate(fields) if field in index_fields},
    )
