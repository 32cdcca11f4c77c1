"""One query's weighted least squares, solved by LDLᵀ factorisation of the normal equations."""

from typing import NamedTuple

import numpy as np

from hwlwr.arrays import Floats
from hwlwr.jit import compiled
from hwlwr.reference.weights import Neighbours, Settings

__all__ = ["BLOCK_SIZE", "FASTMATH_FLAGS", "Solution", "combine_rows", "fill_rows", "solve_local_model"]

BLOCK_SIZE = 256  # samples whose rows stay in cache together
# Lets sums vectorise, and keeps infinities meaningful. A loop that sums must not also store: it would be
# vectorised only when its arrays happen to lie far apart, and its last bit would vary from run to run.
FASTMATH_FLAGS = {"reassoc", "contract"}

_PIVOT_FLOOR = 1e-13  # of the diagonal entry: below this, a pivot is mostly rounding error
_REFINE_BELOW = 1e-4  # a pivot this far below its diagonal entry has lost digits that are worth recovering


class Solution(NamedTuple):
    """A local model about `origin`, which holds inputs and then outputs."""

    origin: Floats
    coefficients: Floats  # (outputs, terms)
    influence: Floats  # the inverse normal matrix times the query's terms
    prediction: Floats
    residual: Floats
    support: float
    leverage: float
    dropped: bool
    lower: Floats  # L, below the diagonal
    inverse_pivots: Floats  # 1 / D


@compiled(fastmath=FASTMATH_FLAGS)
def combine_rows(rows: Floats, coefficients: Floats, count: int, out: Floats) -> None:
    """Set `out` to coefficients @ rows, over the first `count` columns."""
    terms = len(coefficients)
    for k in range(count):
        out[k] = 0.0
    for term in range(0, terms - 3, 4):
        c0, c1, c2, c3 = (
            coefficients[term],
            coefficients[term + 1],
            coefficients[term + 2],
            coefficients[term + 3],
        )
        r0, r1, r2, r3 = rows[term], rows[term + 1], rows[term + 2], rows[term + 3]
        for k in range(count):
            out[k] += c0 * r0[k] + c1 * r1[k] + c2 * r2[k] + c3 * r3[k]
    for term in range(terms - terms % 4, terms):
        c0, r0 = coefficients[term], rows[term]
        for k in range(count):
            out[k] += c0 * r0[k]


@compiled(fastmath=FASTMATH_FLAGS)
def fill_rows(settings: Settings, neighbours: Neighbours, origin: Floats, start: int, rows: Floats) -> int:
    """Write a block of weighted terms and outputs into `rows`, a column for each sample; return the count."""
    inputs, terms = len(settings.metric), len(settings.ridge)
    weights = neighbours.weights[start : start + BLOCK_SIZE]
    count = len(weights)
    for k in range(count):
        rows[0, k] = weights[k]
    for term in range(1, terms + len(origin) - inputs):
        j = settings.factors[term, 0] if term < terms else inputs + term - terms
        row, column, offset = rows[term], neighbours.table[j, start : start + BLOCK_SIZE], origin[j]
        scale = rows[1 + settings.factors[term, 1]] if inputs < term < terms else rows[0]
        for k in range(count):
            row[k] = (column[k] - offset) * scale[k]
    return count


@compiled(fastmath=FASTMATH_FLAGS)
def _accumulate_gram(rows: Floats, count: int, terms: int, gram: Floats) -> None:
    """Add to the lower triangle in tiles of 3 by 3, so that each load feeds more than one product."""
    for i in range(0, len(rows), 3):
        for j in range(0, i + 1, 3):
            if terms <= j < i:
                continue  # products of two different outputs
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
            for k in range(count):
                a0, a1, a2 = rows[i, k], rows[i + 1, k], rows[i + 2, k]
                b0, b1, b2 = rows[j, k], rows[j + 1, k], rows[j + 2, k]
                s00, s01, s02 = s00 + a0 * b0, s01 + a0 * b1, s02 + a0 * b2
                s10, s11, s12 = s10 + a1 * b0, s11 + a1 * b1, s12 + a1 * b2
                s20, s21, s22 = s20 + a2 * b0, s21 + a2 * b1, s22 + a2 * b2
            sums = (s00, s01, s02, s10, s11, s12, s20, s21, s22)
            for entry in range(9):
                gram[i + entry // 3, j + entry % 3] += sums[entry]


@compiled(fastmath=FASTMATH_FLAGS)
def _factorise_gram(gram: Floats, terms: int) -> tuple[Floats, bool]:
    """Overwrite the first `terms` columns with L. Return 1 / D (0 if dropped), and whether digits were lost.

    The rows below the terms are right-hand sides, so they come out forward-substituted and divided by D.
    """
    inverse, pivots, scaled = np.zeros(terms), np.zeros(terms), np.zeros(terms)
    lost_precision = False
    for j in range(terms):
        pivot = gram[j, j]
        for k in range(j):
            scaled[k] = gram[j, k] * pivots[k]
        for k in range(j):
            pivot -= gram[j, k] * scaled[k]
        if pivot > _PIVOT_FLOOR * gram[j, j] and pivot > 1e-290:
            pivots[j], inverse[j] = pivot, 1 / pivot
            lost_precision |= pivot < _REFINE_BELOW * gram[j, j]
        for i in range(j + 1, len(gram)):
            entry = gram[i, j]
            for k in range(j):
                entry -= gram[i, k] * scaled[k]
            gram[i, j] = entry * inverse[j]
    return inverse, lost_precision


@compiled(fastmath=FASTMATH_FLAGS)
def _back_substitute(lower: Floats, values: Floats) -> None:
    """Solve Lᵀ x = values in place."""
    for j in range(len(values) - 1, -1, -1):
        for k in range(j + 1, len(values)):
            values[j] -= lower[k, j] * values[k]


@compiled(fastmath=FASTMATH_FLAGS)
def _refine_coefficients(
    settings: Settings, neighbours: Neighbours, model: Solution, ridge_scale: float, rows: Floats
) -> None:
    """Correct the coefficients once by the samples' own residuals, which gives about the accuracy of QR."""
    outputs, terms = model.coefficients.shape
    corrections, fitted = np.zeros((outputs, terms)), np.zeros(BLOCK_SIZE)
    for start in range(0, len(neighbours.weights), BLOCK_SIZE):
        count = fill_rows(settings, neighbours, model.origin, start, rows)
        for output in range(outputs):
            combine_rows(rows, model.coefficients[output], count, fitted)
            for k in range(count):
                fitted[k] = rows[terms + output, k] - fitted[k]
            for term in range(terms):
                total = 0.0
                for k in range(count):
                    total += rows[term, k] * fitted[k]
                corrections[output, term] += total
    for output in range(outputs):
        correction, coefficients = corrections[output], model.coefficients[output]
        for j in range(terms):
            correction[j] -= settings.ridge[j] * ridge_scale * coefficients[j]
            for k in range(j):
                correction[j] -= model.lower[j, k] * correction[k]
        for j in range(terms):
            correction[j] *= model.inverse_pivots[j]
        _back_substitute(model.lower, correction)
        for j in range(terms):
            coefficients[j] += correction[j]


@compiled(fastmath=FASTMATH_FLAGS)
def _compute_centroid(neighbours: Neighbours) -> Floats:
    """Return the mean under w², summed about the nearest sample so that a constant column is exact."""
    weights, centroid, support = neighbours.weights, np.empty(len(neighbours.table)), 0.0
    squares = np.empty(len(weights))
    for k in range(len(weights)):
        squares[k] = weights[k] * weights[k]
    for k in range(len(weights)):
        support += squares[k]
    for j in range(len(centroid)):
        column, offset, total = neighbours.table[j], neighbours.table[j, neighbours.nearest], 0.0
        for k in range(len(weights)):
            total += squares[k] * (column[k] - offset)
        centroid[j] = offset + total / support
    return centroid


@compiled()
def solve_local_model(settings: Settings, neighbours: Neighbours, query: Floats) -> Solution:
    """Fit the local model.

    A plane is fitted about the samples' centroid and read at the query. That is the same model as one fitted
    about the query, but it keeps its digits far from the data and when one weight dominates.
    """
    inputs, terms = len(query), len(settings.ridge)
    outputs = len(neighbours.table) - inputs
    origin = _compute_centroid(neighbours)
    for j in range(inputs if terms > inputs + 1 else 0):
        origin[j] = query[j]  # a quadratic's ridge and slopes are defined about the query
    padded = (terms + outputs + 2) // 3 * 3
    rows, gram = (
        np.zeros((padded, BLOCK_SIZE + 8)),
        np.zeros((padded + 1, padded)),
    )  # + 8 avoids cache aliasing
    for start in range(0, len(neighbours.weights), BLOCK_SIZE):
        _accumulate_gram(rows, fill_rows(settings, neighbours, origin, start, rows), terms, gram)

    support, query_terms = gram[0, 0], np.zeros(terms)
    query_terms[0] = 1.0
    for j in range(min(inputs, terms - 1)):
        query_terms[1 + j] = query[j] - origin[j]
    ridge_scale = neighbours.ridge_scale if settings.absolute_ridge else support
    for term in range(terms):
        gram[term, term] += settings.ridge[term] * ridge_scale
        gram[terms + outputs, term] = query_terms[term]
    inverse, lost_precision = _factorise_gram(gram, terms)

    solved, explained = np.zeros((outputs + 1, terms)), np.zeros(outputs + 1)
    dropped = False
    for side in range(outputs + 1):
        for j in range(terms):
            value = solved[side, j] = gram[terms + side, j]
            dropped |= inverse[j] == 0
            explained[side] += value * (value / inverse[j]) if inverse[j] else 0.0
        _back_substitute(gram, solved[side])
    prediction, residual, leverage = np.zeros(outputs), np.zeros(outputs), explained[outputs]
    model = Solution(
        origin,
        solved[:outputs],
        solved[outputs],
        prediction,
        residual,
        support,
        leverage,
        dropped,
        gram,
        inverse,
    )
    # Refinement rounds in proportion to the residuals, so it gains only if the fit explains an output.
    is_explained = False
    for output in range(outputs):
        is_explained |= 2 * explained[output] > gram[terms + output, terms + output]
    if lost_precision and is_explained:
        _refine_coefficients(settings, neighbours, model, ridge_scale, rows)
    for output in range(outputs):
        for term in range(terms):
            prediction[output] += solved[output, term] * query_terms[term]
        prediction[output] += origin[inputs + output]
        residual[output] = max(gram[terms + output, terms + output] - explained[output], 0.0)
    return model
