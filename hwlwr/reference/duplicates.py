"""Detection of rows that repeat other rows, exactly or almost."""

import numpy as np

from hwlwr.arrays import Floats, Ints

__all__ = ["count_distinct", "find_duplicates", "find_near_duplicates", "find_repeated_rows"]

_CELL_SIZES = 0.04 / 4.0 ** np.arange(6)  # standard deviations, coarse to fine
_GRID_OFFSETS = 0.13, 0.46, 0.79  # cells; rows that one grid separates share a cell of another
_MIN_MERGED_ROWS, _MIN_MERGED_SHARE = 5, 0.01
_MIN_OUTPUT_LEVELS = 20


def count_distinct(originals: Ints) -> int:
    """Return the number of groups in a result of `find_duplicates` or `find_near_duplicates`."""
    return int(np.count_nonzero(originals == np.arange(len(originals))))


def find_duplicates(values: Floats) -> Ints:
    """Return, for each row of `values`, the index of the first row that equals it."""
    rows = np.ascontiguousarray(values + 0.0)  # the sum turns −0.0 into 0.0
    keys = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(first[inverse])


def find_repeated_rows(x: Floats, y: Floats) -> Ints:
    """Return, for each row, the index of the first row with the same inputs and outputs.

    Where outputs have few levels and vary at the same inputs, rows are equal by chance and their frequency is
    data: none is then a repeat.
    """
    originals = find_duplicates(np.hstack([x, y]))
    row_count = count_distinct(originals)
    is_chance = (
        row_count < len(x)
        and count_distinct(find_duplicates(y)) < _MIN_OUTPUT_LEVELS
        and count_distinct(find_duplicates(x)) < row_count
    )
    return np.arange(len(x)) if is_chance else originals


def _merge_cells(values: Floats, cell_size: float) -> Ints:
    """Return, for each row, the first row that shares a cell with it on any of the offset grids."""
    originals = np.arange(len(values))
    grids = [find_duplicates(np.floor(values / cell_size + offset)) for offset in _GRID_OFFSETS]
    for cells in grids * 2:
        first_in_cell = np.arange(len(values))
        np.minimum.at(first_in_cell, cells, originals)
        originals = first_in_cell[cells]
    while not np.array_equal(originals, originals[originals]):
        originals = originals[originals]
    return originals


def find_near_duplicates(values: Floats) -> Ints:
    """Return, for each standardised row, the index of the first row that equals it or almost does.

    Near-duplicates form clusters much smaller than the distances between clusters, so the cluster count has
    a plateau as the cell size varies. Rows that are only dense have no plateau, and stay separate.
    """
    originals = find_duplicates(values)
    distinct_rows, inverse = np.unique(originals, return_inverse=True)
    values, row_count = values[distinct_rows], len(distinct_rows)
    coarse_count = 0
    for cell_size in _CELL_SIZES:
        clusters = _merge_cells(values, cell_size)
        cluster_count = count_distinct(clusters)
        merged_count = row_count - cluster_count
        if merged_count < max(_MIN_MERGED_ROWS, _MIN_MERGED_SHARE * row_count):
            break
        if cluster_count - coarse_count <= min(0.5 * merged_count, 0.3 * cluster_count):
            offsets = abs(values - values[clusters]).max(axis=1)
            # Separate the rows that share a cell by chance, which are much further apart than duplicates.
            distant = np.flatnonzero(offsets > 5 * np.quantile(offsets[offsets > 0], 0.9))
            clusters[distant] = distant[_merge_cells(values[distant], cell_size)]
            return np.asarray(distinct_rows[clusters][inverse])
        coarse_count = cluster_count
    return originals
