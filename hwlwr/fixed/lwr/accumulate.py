"""The accumulate stage: exact sums of products of the weighted rows, which are the normal equations."""

from hwlwr.arrays import Floats, Ints
from hwlwr.fixed.lwr.parameters import Parameters
from hwlwr.fixed.lwr.row_weighting import compute_weighted_rows
from hwlwr.fixed.rounding import Int32s, kernel

__all__ = ["BLOCK_SIZE", "TILE_SIZE", "accumulate_gram"]

BLOCK_SIZE = 128  # samples whose rows fit the L1 cache, and whose sums stay below 2**53 at 24 bits
TILE_SIZE = 4  # `rows` and `gram` have this many padding rows and columns, so no tile needs an edge case


@kernel
def _add_tile(rows: Floats, count: int, i: int, j: int, gram: Ints) -> None:
    """Add a 2 × 4 tile of dot products to `gram`: eight sums saturate two vector multiply-add units."""
    a0, a1, b0, b1, b2, b3 = rows[i], rows[i + 1], rows[j], rows[j + 1], rows[j + 2], rows[j + 3]
    s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = 0.0
    for k in range(count):
        s00, s01, s02, s03 = (
            s00 + a0[k] * b0[k],
            s01 + a0[k] * b1[k],
            s02 + a0[k] * b2[k],
            s03 + a0[k] * b3[k],
        )
        s10, s11, s12, s13 = (
            s10 + a1[k] * b0[k],
            s11 + a1[k] * b1[k],
            s12 + a1[k] * b2[k],
            s13 + a1[k] * b3[k],
        )
    for column, (upper, lower) in enumerate(((s00, s10), (s01, s11), (s02, s12), (s03, s13))):
        gram[j + column, i] += int(upper)
        gram[j + column, i + 1] += int(lower)


@kernel
def _sum_squares(row: Floats, count: int) -> int:
    total = 0.0
    for k in range(count):
        total += row[k] * row[k]
    return int(total)


@kernel
def accumulate_gram(
    p: Parameters,
    memory: Int32s,
    offsets: Int32s,
    column_exponents: Ints,
    mantissas: Floats,
    scales: Floats,
    rows: Floats,
    gram: Ints,
) -> None:
    """Set `gram[j, i]` to the dot product of column j with term i ≤ j, and `gram[j, j]` to its squared norm.

    `rows` is a work buffer for one block of weighted rows.
    """
    for j in range(p.column_count):
        gram[j, j] = 0
        for i in range(p.intercept_index + 1):
            gram[j, i] = 0
    tiled_count = (p.intercept_index + 2) // 2 * 2
    for start in range(0, len(scales), BLOCK_SIZE):
        count = min(BLOCK_SIZE, len(scales) - start)
        block_scales = scales[start : start + count]
        compute_weighted_rows(
            p, memory, offsets, column_exponents, start, mantissas[start:], block_scales, rows
        )
        for i in range(0, tiled_count, 2):
            for j in range(i, p.column_count, TILE_SIZE):
                _add_tile(rows, count, i, j, gram)
        for j in range(tiled_count, p.column_count):
            gram[j, j] += _sum_squares(rows[j], count)
