"""`manifest.json`: the name and SHA-256 of each file that hwlwr wrote to a design directory."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from hwlwr.errors import InputError

__all__ = [
    "MANIFEST",
    "compute_digest",
    "find_changed_files",
    "read_manifest",
    "serialise_manifest",
]

MANIFEST = "manifest.json"
_KIND = "hwlwr files"
_FILE_NAME_PATTERN = r"\w[\w.-]*"  # excludes paths outside the directory
_RESULT_FILES = ("report.html", "results.json")  # rewritten by every command that records a result


def compute_digest(content: bytes) -> str:
    """Return the SHA-256 of `content` in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def serialise_manifest(digests: Mapping[str, str]) -> bytes:
    """Return the content of a manifest that lists `digests` by file name."""
    return json.dumps({"kind": _KIND, "files": digests}, indent=1, sort_keys=True).encode() + b"\n"


def read_manifest(directory: Path) -> dict[str, str]:
    """Return the digest of each generated file by name; empty if `directory` has no manifest."""
    path = directory / MANIFEST
    if not os.path.lexists(path):
        return {}
    try:
        manifest = json.loads(path.read_bytes())
        names_valid = all(re.fullmatch(_FILE_NAME_PATTERN, name) for name in manifest["files"])
        digests_valid = all(isinstance(digest, str) for digest in manifest["files"].values())
        if manifest["kind"] == _KIND and names_valid and digests_valid:
            return dict(manifest["files"])
    except OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError:
        pass
    raise InputError(f"{path} is damaged or is not from hwlwr. Choose another directory.")


def _compute_file_digests(path: Path) -> set[str]:
    """Return the digest of the file as it is and, for text, with the LF line ends that hwlwr writes."""
    content = path.read_bytes()
    if path.suffix == ".npy":
        return {compute_digest(content)}
    return {compute_digest(content), compute_digest(content.replace(b"\r\n", b"\n"))}


def find_changed_files(directory: Path, accepted_digests: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return, by name, the reason why each generated file in `directory` no longer matches the manifest.

    A reason is a sentence that starts with the file name. CRLF line ends are no change, `report.html` and
    `results.json` are not checked, and a directory without a manifest has no changed files.
    `accepted_digests` holds, by name, one more digest that counts as unchanged, as in
    `Verdict.accepted_digests`; there, an empty string stands for a missing file.
    """
    changes = {}
    for name, digest in read_manifest(directory).items():
        if name in _RESULT_FILES:
            continue
        try:
            actual_digests = _compute_file_digests(directory / name)
            reason = f"{name} was edited: its SHA-256 differs from {MANIFEST}"
        except FileNotFoundError:
            actual_digests, reason = {""}, f"{name} is missing"
        except OSError as error:
            actual_digests, reason = set(), f"{name} cannot be read: {error.strerror}"
        if digest not in actual_digests and (accepted_digests or {}).get(name) not in actual_digests:
            changes[name] = reason
    return changes
