"""Locally weighted regression for many queries, on standardised samples."""

from typing import NamedTuple

import numpy as np

from hwlwr.arrays import Bools, Floats, Ints
from hwlwr.errors import InputError
from hwlwr.jit import compiled, map_row_ranges
from hwlwr.reference.dependence import Dependence
from hwlwr.reference.fit import Fit
from hwlwr.reference.local_model import solve_local_model
from hwlwr.reference.weights import NO_POSITION, Settings, create_settings, gather_columns, scan_samples

__all__ = [
    "LookupResult",
    "estimate_lookup_work",
    "pack_samples",
    "predict_leave_one_out",
    "run_lookup",
    "run_packed_lookup",
    "run_subset_lookup",
]

_WHOLE_TABLE = np.empty(0, np.int64)


class LookupResult(NamedTuple):
    """One row for each query. Weights are relative to the query's largest."""

    prediction: Floats  # (queries, outputs)
    slopes: Floats  # (queries, outputs, inputs); zero for the nearest and average models
    support: Floats  # Σ w²
    leverage: Floats  # the constant's entry of the inverse normal matrix
    residual: Floats  # (queries, outputs): yᵀW²y − bᵀβ
    nearest: Ints  # the nearest sample's slot, the lowest on ties
    survivors: Ints  # how many samples took part
    dropped: Bools  # a pivot was too small, and its term was left out


def pack_samples(x: Floats, y: Floats) -> Floats:
    """Return the layout of compiled code: a row for each input and output, a column for each sample."""
    if np.ndim(x) != 2 or np.ndim(y) != 2 or len(x) != len(y):
        raise InputError(f"x and y must be 2-D with equally many rows, not {np.shape(x)} and {np.shape(y)}")
    table = np.empty((x.shape[1] + y.shape[1], len(x)))
    table[: x.shape[1]], table[x.shape[1] :] = x.T, y.T
    return table


def estimate_lookup_work(fit: Fit, samples: int, outputs: int) -> int:
    """Return about how many multiply-adds one lookup takes. Jobs sized by this are repeatable."""
    terms = len(create_settings(fit).ridge)
    return samples * (terms * (terms // 2 + outputs) + 5 * (len(fit.metric) + outputs) + 20) + terms**3 + 5000


@compiled()
def _answer_queries(
    settings: Settings,
    table: Floats,
    queries: Floats,
    positions: Ints,
    offsets: Ints,
    start: int,
    stop: int,
    result: LookupResult,
) -> None:
    for row in range(start, stop):
        part = gather_columns(table, np.arange(offsets[row], offsets[row + 1])) if len(offsets) else table
        neighbours = scan_samples(settings, part, queries[row], positions[row])
        model = solve_local_model(settings, neighbours, queries[row])
        for output in range(len(model.prediction)):
            result.prediction[row, output] = model.prediction[output]
            result.residual[row, output] = model.residual[output]
            for j in range(min(queries.shape[1], len(settings.ridge) - 1)):
                result.slopes[row, output, j] = model.coefficients[output, 1 + j]
        result.support[row], result.leverage[row] = model.support, model.leverage
        result.nearest[row] = (
            neighbours.slots[neighbours.nearest] if len(neighbours.slots) else neighbours.nearest
        )
        result.survivors[row], result.dropped[row] = neighbours.neighbour_count, model.dropped


def _run_queries(
    settings: Settings, table: Floats, queries: Floats, positions: Ints | None, offsets: Ints
) -> LookupResult:
    queries = np.array(queries, float, order="C")
    count, inputs = len(queries), len(settings.metric)
    if queries.shape[1:] != (inputs,):
        raise InputError(f"queries need {inputs} columns, not shape {queries.shape}")
    outputs = len(table) - inputs
    result = LookupResult(
        prediction=np.zeros((count, outputs)),
        slopes=np.zeros((count, outputs, inputs)),
        support=np.zeros(count),
        leverage=np.zeros(count),
        residual=np.zeros((count, outputs)),
        nearest=np.zeros(count, np.int64),
        survivors=np.zeros(count, np.int64),
        dropped=np.zeros(count, bool),
    )
    if table.shape[1]:
        query_positions = np.full(count, NO_POSITION) if positions is None else np.array(positions, np.int64)
        map_row_ranges(
            lambda start, stop: _answer_queries(
                settings, table, queries, query_positions, offsets, start, stop, result
            ),
            count,
            work_per_row=table.size * len(settings.ridge) // max(len(offsets), 1),
        )
    return result


def run_lookup(
    fit: Fit,
    x: Floats,
    y: Floats,
    queries: Floats,
    *,
    weights: Floats | None = None,
    dependence: Dependence | None = None,
    query_positions: Ints | None = None,
) -> LookupResult:
    """Answer `queries` from the samples `x` (samples, inputs) and `y` (samples, outputs).

    An empty memory answers zero throughout. The nearest model is the average of one neighbour.
    `weights` multiply the samples' squared errors. With the samples' `dependence`, each query excludes the
    samples that depend on its entry of `query_positions`.
    """
    table = pack_samples(x, y)
    if x.shape[1] != len(fit.metric):
        raise InputError(f"samples need {len(fit.metric)} columns, not shape {x.shape}")
    positions = None if dependence is None else query_positions
    return _run_queries(create_settings(fit, dependence, weights), table, queries, positions, _WHOLE_TABLE)


def run_packed_lookup(settings: Settings, table: Floats, queries: Floats) -> LookupResult:
    """As `run_lookup`, on a `table` from `pack_samples`: packing takes longer than one query."""
    return _run_queries(settings, table, queries, None, _WHOLE_TABLE)


def run_subset_lookup(
    settings: Settings, table: Floats, queries: Floats, slots: Ints, offsets: Ints
) -> LookupResult:
    """As `run_packed_lookup`, but query i uses only `slots[offsets[i] : offsets[i + 1]]`, at least one."""
    result = _run_queries(settings, table.take(slots, axis=1), queries, None, offsets)
    return result._replace(nearest=slots[offsets[:-1] + result.nearest])


def predict_leave_one_out(
    fit: Fit,
    x: Floats,
    y: Floats,
    rows: Ints | None = None,
    *,
    dependence: Dependence | None = None,
    weights: Floats | None = None,
) -> LookupResult:
    """Predict each sample, or those in `rows`, from the samples that do not depend on it.

    With no `dependence` those are all the others. A single sample is predicted as from an empty memory.
    """
    rows = np.arange(len(x)) if rows is None else np.arange(len(x))[rows]
    if len(x) < 2:
        return run_lookup(fit, x[:0], y[:0], x[rows])
    dependence = dependence or Dependence.create_independent(len(x))
    positions = dependence.positions[rows]
    return run_lookup(fit, x, y, x[rows], weights=weights, dependence=dependence, query_positions=positions)
