"""A design on disk: `design.json` and `samples.npy`. Reading them executes no code."""

import hashlib
import io
import json
from pathlib import Path

import numpy as np

from hwlwr.design.base_design import BaseDesign
from hwlwr.design.design import Design
from hwlwr.design.lmn.design import LmnDesign
from hwlwr.design.samples import Samples
from hwlwr.errors import InputError

__all__ = [
    "DESIGN_FILE",
    "SAMPLES_FILE",
    "VERSION",
    "get_algorithm_name",
    "read_design",
    "serialise_design",
    "serialise_samples",
]

DESIGN_FILE, SAMPLES_FILE = "design.json", "samples.npy"
VERSION = 2
# Version 2 adds `algorithm`, which is lwr in version 1, and fields whose defaults are version 1's behaviour.
_READABLE_VERSIONS = 1, 2
_KIND = "hwlwr design"
_DESIGN_CLASSES: dict[str, type[BaseDesign]] = {"lwr": Design, "lmn": LmnDesign}


def get_algorithm_name(design: BaseDesign) -> str:
    """Return the value of `--algorithm` that builds such a design."""
    return next(name for name, design_class in _DESIGN_CLASSES.items() if isinstance(design, design_class))


def serialise_samples(samples: Samples) -> bytes:
    """Return an .npy file of float64 with a row for each sample: inputs, then outputs."""
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(np.hstack(samples), "<f8"), allow_pickle=False)
    return buffer.getvalue()


def serialise_design(design: BaseDesign, samples: Samples) -> dict[str, bytes]:
    """Return the contents of `DESIGN_FILE` and `SAMPLES_FILE` by name."""
    samples_npy = serialise_samples(samples)
    document = {
        "kind": _KIND,
        "version": VERSION,
        "algorithm": get_algorithm_name(design),
        "samples_sha256": hashlib.sha256(samples_npy).hexdigest(),
        "design": design.model_dump(mode="json"),
    }
    return {DESIGN_FILE: json.dumps(document, indent=1).encode() + b"\n", SAMPLES_FILE: samples_npy}


def _parse_design(design_json: bytes, samples_npy: bytes) -> tuple[BaseDesign, Samples]:
    document = json.loads(design_json)
    if not isinstance(document, dict) or document.get("kind") != _KIND:
        raise ValueError("it is not a design that hwlwr wrote")
    if document.get("version") not in _READABLE_VERSIONS:
        raise ValueError(
            f"its format version is {document.get('version')!r} and this hwlwr reads up to {VERSION}; "
            "upgrade hwlwr to open a newer design"
        )
    if document.get("samples_sha256") != hashlib.sha256(samples_npy).hexdigest():
        raise ValueError(f"{SAMPLES_FILE} is damaged or belongs to another design")
    if not isinstance(document.get("design"), dict):
        raise ValueError("it has no `design` object")
    algorithm = document.get("algorithm", "lwr")
    if not isinstance(algorithm, str) or algorithm not in _DESIGN_CLASSES:
        raise ValueError(f"its algorithm is {algorithm!r}, not one of {', '.join(_DESIGN_CLASSES)}")
    design = _DESIGN_CLASSES[algorithm](**document["design"])
    values = np.load(io.BytesIO(samples_npy), allow_pickle=False)
    capacity = design.capacity if isinstance(design, Design) else 0  # a network stores no samples
    input_count, column_count = len(design.inputs), len(design.inputs) + len(design.outputs)
    if values.shape[1:] != (column_count,) or len(values) > capacity:
        raise ValueError(
            f"{SAMPLES_FILE} has shape {values.shape}; expected at most {capacity} rows "
            f"of {column_count} columns"
        )
    if values.dtype != np.float64 or not np.isfinite(values).all():
        raise ValueError(f"{SAMPLES_FILE} must hold finite float64 values")
    return design, Samples(values[:, :input_count], values[:, input_count:])


def read_design(directory: Path) -> tuple[BaseDesign, Samples]:
    """Read the design in `directory`. Raises `InputError` if a file is missing, damaged or too new."""
    path = directory / DESIGN_FILE
    try:
        return _parse_design(path.read_bytes(), (directory / SAMPLES_FILE).read_bytes())
    except OSError as error:
        raise InputError(
            f"cannot read {error.filename}: {error.strerror}. Give the directory that `hwlwr build` wrote."
        ) from None
    except (ValueError, RecursionError, EOFError) as error:
        raise InputError(f"cannot open {path}: {error}") from None
