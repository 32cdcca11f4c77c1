"""NumPy and MATLAB files: named arrays that are joined into one table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd
from numpy.lib import format as npy

from hwlwr.data.matlab_structs import scan_structs
from hwlwr.data.names import casefold_name, generate_names
from hwlwr.data.source import Request, Source, split_into_chunks
from hwlwr.errors import InputError

__all__ = ["open_matlab_file", "open_numpy_file"]

type Shape = tuple[int, ...]
type Variables = Mapping[str, Any]

_NUMERIC_MATLAB_CLASSES = ("double", "single", "int", "uint", "logical")


def open_numpy_file(path: Path, request: Request) -> Source:
    """A source for a .npy or .npz file, loaded on first use. Pickles are not loaded."""
    if path.suffix.lower() == ".npy":
        variables = _split_records({"": np.load(path, mmap_mode="r", allow_pickle=False)})
        return _join_variables(path.name, _get_shapes(variables), lambda _: variables, request)
    with ZipFile(path) as archive:
        placeholders = {name.removesuffix(".npy"): _scan_member(archive, name) for name in archive.namelist()}

    def load_variables(names: Sequence[str]) -> Variables:
        with np.load(path, allow_pickle=False) as archive:
            if len(archive) == 1:
                return _split_records(dict(archive))
            return {name: archive[name] for name in names}

    return _join_variables(path.name, _get_shapes(_split_records(placeholders)), load_variables, request)


def _scan_member(archive: ZipFile, name: str) -> Any:
    """A placeholder with the shape and dtype of the array `name`, from its header alone."""
    with archive.open(name) as file:
        version, _ = npy.read_magic(file)
        shape, _, dtype = (npy.read_array_header_1_0 if version == 1 else npy.read_array_header_2_0)(file)
    if version == 3 and dtype.names:  # as version 2, but in UTF-8
        dtype.names = tuple(field.encode("latin-1").decode() for field in dtype.names)
    return np.broadcast_to(np.empty((), dtype), shape)


def _split_records(variables: Variables) -> Variables:
    """The fields of a record array if it is the only variable, or else `variables`."""
    records, *others = variables.values()
    if others or not records.dtype.names:
        return variables
    return {name: records[name] for name in records.dtype.names}


def open_matlab_file(path: Path, request: Request) -> Source:
    """A source for the matrices of a .mat file, or else for its structs' fields, loaded on first use."""
    from scipy.io import loadmat, whosmat

    try:
        directory = whosmat(path)
    except NotImplementedError:
        raise InputError(f"{path} is a MATLAB 7.3 file. Save it again with save(..., '-v7').") from None
    shapes = {
        name: shape if kind.startswith(_NUMERIC_MATLAB_CLASSES) else () for name, shape, kind in directory
    }
    structs = [name for name, _, kind in directory if kind == "struct"]
    if not structs or any(prod(shape) > 1 for shape in shapes.values()):
        return _join_variables(path.name, shapes, lambda names: loadmat(path, variable_names=names), request)
    placeholders = scan_structs(path)

    def load_fields(_: Sequence[str]) -> Variables:
        loaded = loadmat(path, variable_names=structs, simplify_cells=True)
        return _flatten_struct({name: loaded[name] for name in placeholders})

    return _join_variables(path.name, _get_shapes(_flatten_struct(placeholders)), load_fields, request)


def _flatten_struct(struct: Variables) -> dict[str, Any]:
    """The arrays in nested structs, by field name. A name that repeats is qualified with its struct's."""
    arrays: dict[str, Any] = {}
    for name, value in struct.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):  # a struct for each row
            value = {field: pd.Series([row[field] for row in value]).to_numpy() for field in value[0]}
        fields = _flatten_struct(value) if isinstance(value, dict) else {name: np.asarray(value)}
        arrays |= {f"{name}.{field}" if field in arrays else field: array for field, array in fields.items()}
    return arrays


def _get_shapes(variables: Variables) -> dict[str, Shape]:
    """The shape of each array of real numbers, and () for any other."""
    return {name: array.shape if array.dtype.kind in "fiub" else () for name, array in variables.items()}


def _join_variables(
    description: str,
    shapes: Mapping[str, Shape],
    load: Callable[[Sequence[str]], Variables],
    request: Request,
) -> Source:
    """One matrix is a table without a header. Several with the same row count are joined under their names.

    That row count is the one of the first requested variable, or else the largest.
    """
    matrix_shapes = {
        name: (prod(shape), 1) if len(shape) == 1 or (shape[0] == 1 < len(shapes)) else shape
        for name, shape in shapes.items()
        if len(shape) in (1, 2)
    }
    if not matrix_shapes:
        raise InputError(
            f"{description} holds no matrix of real numbers. Save one with a row for each sample."
        )
    row_counts = {casefold_name(name): row_count for name, (row_count, _) in matrix_shapes.items()}
    keys = (key for name in map(casefold_name, request.names) for key in (name, name.rstrip("0123456789")))
    row_count = next((row_counts[key] for key in keys if key in row_counts), max(row_counts.values()))
    widths = {name: width for name, (length, width) in matrix_shapes.items() if length == row_count}
    has_header = len(widths) > 1
    names = generate_names(sum(widths.values()))
    if has_header:
        names = tuple(
            column
            for name, width in widths.items()
            for column in ([name] if width == 1 else generate_names(width, name))
        )

    def read_chunks() -> Iterator[pd.DataFrame]:
        variables = load(list(widths))
        matrices = [variables[name].reshape(row_count, width) for name, width in widths.items()]
        # MATLAB's directory does not tell complex from real. Such a column is left out for having no values.
        matrices = [np.full(m.shape, np.nan) if np.iscomplexobj(m) else m for m in matrices]
        yield from split_into_chunks(np.hstack(matrices) if has_header else matrices[0])

    notes = [
        f"Left out variable {name}: not {row_count:,} rows of numbers"
        for name in shapes
        if name not in widths
    ]
    return Source(
        description,
        names,
        read_chunks(),
        has_header,
        count_rows=lambda: row_count,
        is_numeric=True,
        notes=notes,
    )
