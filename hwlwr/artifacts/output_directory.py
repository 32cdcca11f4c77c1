"""Atomic updates of a design directory.

New files are written in full to a staging directory, whose rename commits them. They are then moved into the
design directory; the next lock on it completes a move that was interrupted. Only files in the manifest are
replaced or removed, and one that the user has edited is kept as a backup.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from hwlwr.design.manifest import MANIFEST, compute_digest, read_manifest, serialise_manifest
from hwlwr.errors import InputError

__all__ = [
    "check_writable",
    "create_temp_directory",
    "encode_texts",
    "lock_for_reading",
    "lock_for_writing",
    "write_files",
]

_STAGING_NAME, _COMMITTED_NAME = ".hwlwr-draft", ".hwlwr-committed"


@contextmanager
def _lock_directory(directory: Path, mode: int) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, mode)
        if (directory / _COMMITTED_NAME).exists():
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            _move_committed_files(directory)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def lock_for_reading(directory: Path) -> Iterator[None]:
    """Hold a shared lock on an existing `directory`."""
    if not directory.is_dir():
        raise InputError(f"there is no directory {directory}. Give the directory that `hwlwr build` wrote.")
    with _lock_directory(directory, fcntl.LOCK_SH):
        yield


@contextmanager
def lock_for_writing(directory: Path) -> Iterator[None]:
    """Create `directory` if necessary, and hold an exclusive lock on it."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with _lock_directory(directory, fcntl.LOCK_EX):
            yield
    except OSError as error:
        raise InputError(f"cannot write to {directory}: {error.strerror or error}") from None


@contextmanager
def create_temp_directory(files: Mapping[str, bytes]) -> Iterator[Path]:
    """Yield a temporary directory that holds `files`."""
    with tempfile.TemporaryDirectory(prefix="hwlwr-") as directory:
        for name, content in files.items():
            Path(directory, name).write_bytes(content)
        yield Path(directory)


def encode_texts(texts: Mapping[str, str]) -> dict[str, bytes]:
    return {name: text.encode() for name, text in texts.items()}


def check_writable(directory: Path, names: Iterable[str]) -> None:
    """Raise `InputError` if `directory` cannot be written, or any of `names` there is a user's file."""
    ancestor = next(path for path in (directory, *directory.absolute().parents) if os.path.lexists(path))
    if not ancestor.is_dir():
        raise InputError(f"{ancestor} is a file. Give a directory for the design.")
    if not os.access(ancestor, os.W_OK | os.X_OK):
        raise InputError(f"cannot write to {ancestor}. Choose another directory.")
    if ancestor == directory:
        with lock_for_reading(directory):
            _check_name_conflicts(directory, names)


def _check_name_conflicts(directory: Path, names: Iterable[str]) -> None:
    generated = read_manifest(directory)
    if conflicts := sorted(
        name for name in set(names) - generated.keys() if os.path.lexists(directory / name)
    ):
        raise InputError(
            f"{directory} holds {', '.join(conflicts)}, which hwlwr did not write and will not overwrite. "
            "Choose another directory, or move the conflicting files."
        )


def _write_synced(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _move_committed_files(directory: Path) -> list[Path]:
    """Return the backup paths of edited files. Idempotent from any point, as the manifest moves last."""
    committed, backup_paths = directory / _COMMITTED_NAME, []
    if (committed / MANIFEST).exists():
        old_digests, new_digests = read_manifest(directory), read_manifest(committed)
        for name in sorted(old_digests | new_digests):
            path, is_pending = directory / name, (committed / name).exists()
            if name in new_digests and not is_pending:
                continue
            known_digests = old_digests.get(name), new_digests.get(name)
            is_unedited = path.is_file() and compute_digest(path.read_bytes()) in known_digests
            if os.path.lexists(path) and not is_unedited:
                candidates = (directory / f"{name}.edited-{number}" for number in count(1))
                backup_paths.append(path.rename(next(p for p in candidates if not os.path.lexists(p))))
            if is_pending:
                (committed / name).replace(path)
            else:
                path.unlink(missing_ok=True)
        (committed / MANIFEST).replace(directory / MANIFEST)
    shutil.rmtree(committed, ignore_errors=True)
    return backup_paths


def write_files(
    directory: Path,
    files: Mapping[str, bytes],
    *,
    keep_others: bool = False,
    adopted_names: Collection[str] = (),
    removed_names: Collection[str] = (),
) -> list[Path]:
    """Replace the generated files of `directory` by `files`, and return the backup paths of edited ones.

    The caller holds `lock_for_writing`. With `keep_others`, other generated files stay, except for
    `removed_names`. A file of `adopted_names` that the manifest lacks counts as edited, not as a conflict.
    """
    _check_name_conflicts(directory, files.keys() - set(adopted_names))
    old_digests = read_manifest(directory) if keep_others else {}
    digests = {name: digest for name, digest in old_digests.items() if name not in removed_names}
    digests |= {name: compute_digest(content) for name, content in files.items()}
    staging_directory = directory / _STAGING_NAME
    shutil.rmtree(staging_directory, ignore_errors=True)  # left by a killed process
    try:
        staging_directory.mkdir()
        for name, content in {**files, MANIFEST: serialise_manifest(digests)}.items():
            _write_synced(staging_directory / name, content)
        staging_directory.rename(directory / _COMMITTED_NAME)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
    return _move_committed_files(directory)
