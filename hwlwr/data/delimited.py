"""Text tables, parsed by pandas in chunks."""

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import chardet
import pandas as pd

from hwlwr.data.dialect import detect_dialect, split_lines
from hwlwr.data.header_detection import SAMPLE_ROW_COUNT
from hwlwr.data.names import suggest_setting_column
from hwlwr.data.number_formats import is_number
from hwlwr.data.source import Request, Source, drop_empty_tail, get_chunk_row_count
from hwlwr.data.table import MAX_ROWS
from hwlwr.errors import InputError

__all__ = ["open_text_file"]

_OPENERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_MOJIBAKE = re.compile(r"[^\x00-\x7f]{3}")  # Western names have at most two non-ASCII characters in a row
_ENCODING_SAMPLE_BYTES = 1 << 14
_ARFF_SAMPLE_LINES = 10_000  # a line for each column, after a long comment
_NO_DECIMAL_MARK = "\x01"  # pandas then leaves each cell with a point or a comma as text


def open_text_file(path: Path, request: Request) -> Source:
    """A source for a text table, which is decompressed if `path` ends with .gz, .bz2 or .xz."""
    file = _DelimitedFile(path, request)
    return Source(
        path.name,
        file.header.names,
        drop_empty_tail(file.read_chunks()),
        has_header=file.header.is_present,
        count_rows=file.count_rows,
        get_row_number=file.get_row_number,
        decimal_mark=file.dialect.decimal_mark,
        point_may_group=file.point_may_group,
        notes=file.header.notes,
    )


class _DataLines(io.TextIOBase):
    """The rest of `file` without the comments and the repetitions of `header_lines`."""

    def __init__(self, file: IO[str], header_lines: set[str], comment_prefixes: tuple[str, ...]) -> None:
        self._file, self._header_lines, self._comment_prefixes = file, header_lines, comment_prefixes
        self.line_count = self.skipped_count = 0
        self.first_skipped = ""

    def is_skipped(self, line: str) -> bool:
        return line.startswith(self._comment_prefixes) or line in self._header_lines

    def read(self, size: int | None = -1) -> str:
        while lines := self._file.readlines(size or -1):
            self.line_count += len(lines)
            text = "".join(lines)
            if any(marker in text for marker in (*self._comment_prefixes, *self._header_lines)):
                skipped = list(filter(self.is_skipped, lines))
                self.skipped_count += len(skipped)
                self.first_skipped = self.first_skipped or "".join(skipped[:1]).strip()
                text = "".join(line for line in lines if not self.is_skipped(line))
            if text:
                return text
        return ""


class _DelimitedFile:
    def __init__(self, path: Path, request: Request) -> None:
        self.path = path
        with self._open_file("rb") as binary_file:
            head = binary_file.read(_ENCODING_SAMPLE_BYTES)
        encoding = chardet.detect(head, include_encodings=_ENCODINGS)["encoding"]
        self.encoding = "utf-8" if encoding == "ascii" else encoding  # only the head was examined
        if self.encoding is None or "\0" in head.decode(self.encoding, "replace")[:4096]:
            raise InputError(
                f"{path} holds NUL bytes or other binary data, so it is not a text table. "
                "Save it as CSV, or as .xlsx, .parquet, .npy or .mat with that extension."
            )
        line_count = _ARFF_SAMPLE_LINES if ".arff" in path.name.lower() else SAMPLE_ROW_COUNT
        with self._open_text() as file:
            self.dialect = detect_dialect(list(islice(file, line_count)), request, path.name)
        self.header = self.dialect.header
        if self.encoding == "Windows-1252":
            if name := next(filter(_MOJIBAKE.search, self.header.names), None):
                raise InputError(
                    f"{path.name} is not UTF-8, and as Windows-1252 it has the column name {name!r}, so it "
                    "appears to use another code page, such as GBK or Windows-1251. Save it as UTF-8."
                )
            self.header.notes.append("Decoded the text as Windows-1252. If a name is wrong, save it as UTF-8")
        self.point_may_group = self.dialect.separator not in ", "
        self._has_one_row_per_line = False

    def read_chunks(self) -> Iterator[pd.DataFrame]:
        with self._open_text() as file:
            lines, row_count = self._skip_header(file), 0
            try:
                for chunk in self._parse_lines(lines):
                    row_count += len(chunk)
                    yield chunk
            except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
                if unclosed := re.search(r"inside string starting at row (\d+)", str(error)):
                    row_number = self.header.data_start + int(unclosed[1]) + 1
                    raise InputError(
                        f"{self.path.name}: row {row_number} opens a quote. Close it."
                    ) from error
                self._reject_ragged_row()
                raise
        self._has_one_row_per_line = row_count == lines.line_count
        if lines.skipped_count:
            self.header.notes.append(
                f"Left out comments and repeated header lines ({lines.skipped_count:,}), "
                f"such as {lines.first_skipped[:40]!r}"
            )

    def count_rows(self) -> int:
        """The number of lines below the header, or 0 if the file is too small to exceed `MAX_ROWS`."""
        if self.path.stat().st_size < 2 * MAX_ROWS:
            return 0
        with self._open_file("rb") as file:
            line_count: int = sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b""))
        return line_count - self.header.data_start

    def get_row_number(self, index: int) -> int:
        """The 1-based row of the file that holds data row `index`."""
        row_number = self.header.data_start + index + 1
        if self._has_one_row_per_line:
            return row_number
        return next((number for number, _ in islice(self._read_rows(), index, None)), row_number)

    def _open_file(self, mode: str, **options: str | None) -> IO[Any]:
        opener: Callable[..., IO[Any]] = _OPENERS.get(self.path.suffix.lower(), open)
        return opener(self.path, mode, **options)

    def _open_text(self) -> IO[str]:
        return self._open_file("rt", encoding=self.encoding, errors="replace")

    def _skip_header(self, file: IO[str]) -> _DataLines:
        header_lines: set[str] = set()

        def record_line(line: str) -> str:
            if any(map(str.isalpha, line)):
                header_lines.update((line, "\ufeff" + line))  # concatenated files repeat the byte-order mark
            return line

        list(islice(split_lines(map(record_line, file), self.dialect.separator), self.header.data_start))
        return _DataLines(file, header_lines, self.dialect.comment_prefixes)

    def _parse_lines(self, lines: Any) -> Iterator[pd.DataFrame]:
        separator, column_count = self.dialect.separator, self.dialect.column_count
        reader = pd.read_csv(
            lines,
            sep=r"\s+" if separator == " " else separator,
            header=None,
            names=range(column_count),
            index_col=False,
            decimal=self.dialect.decimal_mark or (_NO_DECIMAL_MARK if self.point_may_group else "."),
            skipinitialspace=True,
            skip_blank_lines=column_count > 1,  # in a single column, a blank line is a missing value
            keep_default_na=False,
            na_values=[""],
            chunksize=get_chunk_row_count(column_count),
            low_memory=False,
        )
        name_count, has_full_rows = len(self.header.names), False
        for chunk in reader:
            self._reject_swallowed_rows(chunk)
            # pandas pads a short row, although a lost cell shifts the later ones. That is accepted only
            # for a last column of text, since remarks are often omitted.
            last = chunk[name_count - 1]
            if not has_full_rows and name_count > 1 and last.hasnans:
                cells = last.dropna()[:SAMPLE_ROW_COUNT]
                if separator == " " or (len(cells) and all(is_number(str(cell)) for cell in cells)):
                    self._reject_ragged_row(min_cell_count=name_count)
                    has_full_rows = True
            if chunk.iloc[:, name_count:].notna().any(axis=None):
                self._reject_ragged_row()
            yield chunk.iloc[:, :name_count]

    def _read_rows(self) -> Iterator[tuple[int, list[str]]]:
        """The rows that pandas yields, with their numbers in the file. Slow, so only for messages."""
        with self._open_text() as file:
            lines = self._skip_header(file)
            masked_lines = ("\0" if lines.is_skipped(line) else line for line in file)
            rows = split_lines(masked_lines, self.dialect.separator)
            for number, row in enumerate(rows, self.header.data_start + 1):
                is_blank = self.dialect.column_count > 1 and len(row) < 2 and not "".join(row).strip()
                if row != ["\0"] and not is_blank:
                    yield number, row

    def _reject_swallowed_rows(self, chunk: pd.DataFrame) -> None:
        """Two ditto marks (") quote the text between them, which merges their rows."""
        separator = None if self.dialect.separator == " " else self.dialect.separator
        for column in map(int, chunk.columns[chunk.dtypes == "str"]):
            multiline = chunk[column][chunk[column].str.contains("\n", regex=False)]
            for index, cell in zip(multiline.index, multiline, strict=True):
                rows = [line.split(separator) for line in cell.split("\n")]
                is_ditto = cell[0].isspace() or cell[0] == separator
                # Stray quotes in one column enclose the end of one row and the start of another.
                is_aligned = (len(rows[0]), len(rows[-1])) == (len(self.header.names) - column, column + 1)
                if (is_ditto or is_aligned) and sum(is_number(part) for row in rows for part in row) > 1:
                    raise InputError(
                        f"{self.path.name}: row {self.get_row_number(index)} opens a quote that encloses "
                        'the next row. If " is a ditto mark, replace it with the text that it repeats.'
                    )

    def _reject_ragged_row(self, min_cell_count: int = 0) -> None:
        name_count, separator = len(self.header.names), self.dialect.separator
        for number, row in self._read_rows():
            if any(row[name_count:]) or len(row) > self.dialect.column_count:
                advice = "Give every column a name, and put quotes round a cell that contains the separator."
                if separator == ",":
                    advice += " Decimal commas need semicolons between cells."
            elif len(row) < min_cell_count and any(row):
                advice = "Write each missing value as NaN, or delete the row."
                if separator == " ":
                    advice += " A name with a space needs quotes."
            else:
                continue
            advice = suggest_setting_column(" ".join(row)) or advice
            raise InputError(
                f"{self.path.name}: row {number} has {len(row)} cells, not {name_count}. {advice}"
            )
