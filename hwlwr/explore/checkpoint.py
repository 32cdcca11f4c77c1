"""The checkpoint file from which a killed search resumes: a header, then one checksummed line per result.

A search is deterministic, so it resumes by running again and reading each result that the checkpoint has.
"""

import fcntl
import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

from hwlwr.errors import InputError
from hwlwr.explore.options import SearchOptions
from hwlwr.flow.build_result import Build

__all__ = ["CHECKPOINT_FILE", "Checkpoint", "open_checkpoint"]

CHECKPOINT_FILE = "explore.log"
_MAGIC = b"hwlwr explore log\n"
_FINISHED = "finished"


def _encode_record(record: Any) -> bytes:
    payload = json.dumps(record).encode()
    return b"%08x %s\n" % (zlib.crc32(payload), payload)


def _decode_records(content: bytes) -> Iterator[Any]:
    """Yield the record of each line, up to the first line that is truncated or fails its checksum."""
    for line in content.splitlines(keepends=True):
        checksum, _, payload = line.removesuffix(b"\n").partition(b" ")
        if not line.endswith(b"\n") or checksum != b"%08x" % zlib.crc32(payload):
            return
        yield json.loads(payload)


class Checkpoint:
    """JSON-serialisable results by key. If `file` is None they are stored only in memory."""

    def __init__(self, file: BinaryIO | None = None, results: Mapping[str, Any] | None = None) -> None:
        self._file, self.results = file, dict(results or {})

    def add_result(self, key: str, result: Any) -> None:
        self.results[key] = result
        self._append_record([key, result])

    def mark_finished(self) -> None:
        """Record that the search has ended, which allows a different search to overwrite the file."""
        self._append_record(_FINISHED)

    def _append_record(self, record: Any) -> None:
        if self._file:
            self._file.write(_encode_record(record))
            self._file.flush()


def _create_header(build: Build, options: SearchOptions) -> dict[str, Any]:
    digest = hashlib.sha256(b"".join(build.serialise_files().values())).hexdigest()
    return {"design": digest, "version of hwlwr": version("hwlwr"), **options.get_checkpoint_fields()}


def _select_resumable_records(path: Path, records: list[Any], header: dict[str, Any]) -> list[Any]:
    """Return the records after the saved header if it equals `header`, or else an empty list."""
    if len(records) < 2:
        return []
    saved_header, *body = records
    if saved_header == header:
        return body
    if body[-1] == _FINISHED:
        return []
    differences = [name.replace("_", "-") for name in header if saved_header.get(name) != header[name]]
    raise InputError(
        f"{path} is from an unfinished search with another {' and '.join(differences)}. "
        "Repeat that search to resume it, or give --restart to discard it."
    )


@contextmanager
def open_checkpoint(
    path: Path | None, build: Build, options: SearchOptions, *, restart: bool = False
) -> Iterator[Checkpoint]:
    """Lock the checkpoint at `path` and load its results; `restart` discards them.

    The checkpoint of a different search is overwritten if that search finished. Raises `InputError` if it
    did not (unless `restart`), if the file is locked, or if it is not a checkpoint.
    """
    if path is None:
        yield Checkpoint()
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another search is using {path}. Wait for it, or choose another directory."
            ) from None
        file.seek(0)
        if not _MAGIC.startswith(file.read(len(_MAGIC))):
            raise InputError(f"{path} is not a search checkpoint. Move it, or choose another directory.")
        header = _create_header(build, options)
        records = [] if restart else _select_resumable_records(path, [*_decode_records(file.read())], header)
        preamble = _MAGIC + _encode_record(header)
        if records:
            file.truncate(len(preamble) + sum(len(_encode_record(record)) for record in records))
        else:
            file.truncate(0)
            file.write(preamble)
            file.flush()
        yield Checkpoint(file, dict(record for record in records if record != _FINISHED))
