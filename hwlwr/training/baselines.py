"""The usual alternatives to the core, scored on its held-out rows.

Each is tuned on a part of the training rows only, is deterministic, and fits a bounded sample of the rows.
"""

import math
from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from hwlwr.arrays import Floats
from hwlwr.design.samples import Samples
from hwlwr.training.mlp import HIDDEN_UNITS, train_mlp

__all__ = ["MEAN_BASELINE", "compute_baseline_errors"]

MEAN_BASELINE = "Mean"

_BLOCK_COUNT, _TUNING_STRIDE = 20, 5  # every fifth of 20 contiguous blocks scores the hyperparameters
_MAX_LINEAR_ROWS, _MAX_FITTING_ROWS, _MAX_TUNING_ROWS = 20_000, 4000, 1000
_CHUNK_ROWS = 512  # queries predicted at once
_DEGREES, _MAX_TERMS, _MIN_ROWS_PER_TERM = range(2, 9), 500, 5
_RIDGES = np.logspace(-12, 1, 14, dtype=np.float64)  # per row, on standardised terms
_NEIGHBOUR_COUNTS = (1, 2, 3, 5, 8, 12, 20, 32)


class _Baseline(NamedTuple):
    name: str
    predict: Callable[[Floats], Floats]


def _sample_rows(rows: Samples, max_count: int) -> Samples:
    indices = np.random.default_rng(0).choice(len(rows.x), min(len(rows.x), max_count), replace=False)
    return Samples(rows.x[indices], rows.y[indices])


def _join_rows(first: Samples, second: Samples) -> Samples:
    return Samples(np.vstack([first.x, second.x]), np.vstack([first.y, second.y]))


def _split_rows(rows: Samples) -> tuple[Samples, Samples]:
    """Return bounded fitting and tuning sets. Adjacent rows stay together, as they may be dependent."""
    row_count = len(rows.x)
    blocks = np.arange(row_count) * min(_BLOCK_COUNT, row_count) // row_count
    is_tuning = blocks % _TUNING_STRIDE == _TUNING_STRIDE // 2
    return (
        _sample_rows(Samples(rows.x[~is_tuning], rows.y[~is_tuning]), _MAX_FITTING_ROWS),
        _sample_rows(Samples(rows.x[is_tuning], rows.y[is_tuning]), _MAX_TUNING_ROWS),
    )


def _compute_mse(predictions: Floats, targets: Floats) -> float:
    return float(np.mean((predictions - targets) ** 2))


def _fit_mean(rows: Samples) -> _Baseline:
    mean = rows.y.mean(axis=0)
    return _Baseline(MEAN_BASELINE, lambda queries: np.tile(mean, (len(queries), 1)))


def _fit_linear(rows: Samples) -> _Baseline:
    x, y = _sample_rows(rows, _MAX_LINEAR_ROWS)
    x_mean, y_mean = x.mean(axis=0), y.mean(axis=0)
    slopes = np.linalg.lstsq(x - x_mean, y - y_mean)[0]
    return _Baseline("Linear fit", lambda queries: (queries - x_mean) @ slopes + y_mean)


def _list_monomials(input_count: int, degree: int) -> list[tuple[int, ...]]:
    """Return each term as the indices of its factors; without cross terms if they exceed `_MAX_TERMS`."""
    inputs, powers = range(input_count), range(1, degree + 1)
    if math.comb(input_count + degree, degree) > _MAX_TERMS:
        return [(index,) * power for power in powers for index in inputs]
    return [term for power in powers for term in combinations_with_replacement(inputs, power)]


class _PolynomialRegression:
    """Ridge regression on monomials, factorised once for every ridge.

    Queries and predictions are clipped to the range of `rows`, as a polynomial diverges beyond it.
    """

    def __init__(self, rows: Samples, degree: int) -> None:
        self.monomials = _list_monomials(rows.x.shape[1], degree)
        self.low, self.high = rows.x.min(axis=0), rows.x.max(axis=0)
        self.output_range = rows.y.min(axis=0), rows.y.max(axis=0)
        terms = self._expand_terms(rows.x)
        self.term_mean, self.y_mean = terms.mean(axis=0), rows.y.mean(axis=0)
        self.term_scale = np.maximum(terms.std(axis=0), 1e-9)
        terms = (terms - self.term_mean) / self.term_scale
        self.eigenvalues, self.eigenvectors = np.linalg.eigh(terms.T @ terms / len(terms))
        self.moments = self.eigenvectors.T @ (terms.T @ (rows.y - self.y_mean)) / len(terms)

    def _expand_terms(self, x: Floats) -> Floats:
        columns = np.clip(x, self.low, self.high).T.copy()
        products: dict[tuple[int, ...], Floats] = {(): np.ones(len(x))}
        for monomial in self.monomials:
            products[monomial] = products[monomial[:-1]] * columns[monomial[-1]]
        return np.array([products[monomial] for monomial in self.monomials]).T

    def predict(self, queries: Floats, ridges: Floats) -> list[Floats]:
        """Return the predictions under each of `ridges`."""
        terms = (self._expand_terms(queries) - self.term_mean) / self.term_scale
        variances = np.maximum(self.eigenvalues, 0)[:, None]
        coefficients = (self.eigenvectors @ (self.moments / (variances + ridge)) for ridge in ridges)
        return [np.clip(terms @ weights + self.y_mean, *self.output_range) for weights in coefficients]


def _fit_polynomial(fitting: Samples, tuning: Samples) -> _Baseline:
    errors: dict[tuple[int, float], float] = {}
    for degree in _DEGREES:
        if errors and len(_list_monomials(fitting.x.shape[1], degree)) * _MIN_ROWS_PER_TERM > len(fitting.x):
            continue
        predictions = _PolynomialRegression(fitting, degree).predict(tuning.x, _RIDGES)
        for ridge, prediction in zip(_RIDGES, predictions, strict=True):
            errors[degree, float(ridge)] = _compute_mse(prediction, tuning.y)
    degree, best_ridge = min(errors, key=errors.__getitem__)
    model = _PolynomialRegression(_join_rows(fitting, tuning), degree)
    name = f"Polynomial, degree {degree}, {len(model.monomials) + 1} terms"
    return _Baseline(name, lambda queries: model.predict(queries, np.array([best_ridge]))[0])


def _find_neighbours(memory: Samples, queries: Floats, count: int) -> tuple[Floats, Floats]:
    """Return the inverse distances and the outputs of each query's `count` nearest samples, nearest first."""
    squared = (queries**2).sum(axis=1)[:, None] - 2 * queries @ memory.x.T + (memory.x**2).sum(axis=1)
    indices = np.argpartition(squared, count - 1)[:, :count]
    indices = np.take_along_axis(indices, np.take_along_axis(squared, indices, 1).argsort(), 1)
    distances = np.sqrt(np.maximum(np.take_along_axis(squared, indices, 1), 1e-12))
    return 1 / distances, memory.y[indices]


def _average_neighbours(inverse_distances: Floats, outputs: Floats, count: int, weighted: bool) -> Floats:
    weights = inverse_distances[:, :count, None] if weighted else np.ones((len(outputs), count, 1))
    return np.asarray((weights * outputs[:, :count]).sum(axis=1) / weights.sum(axis=1))


def _fit_knn(fitting: Samples, tuning: Samples, capacity: int) -> _Baseline:
    """Tune k and the weighting, uniform or by inverse distance, on at most `capacity` samples."""
    tuning_memory = _sample_rows(fitting, capacity)
    counts = [count for count in _NEIGHBOUR_COUNTS if count <= len(tuning_memory.x)]
    neighbours = _find_neighbours(tuning_memory, tuning.x, counts[-1])
    count, weighted = min(
        ((count, weighted) for count in counts for weighted in (False, True)),
        key=lambda setting: _compute_mse(_average_neighbours(*neighbours, *setting), tuning.y),
    )
    memory = _sample_rows(_join_rows(fitting, tuning), capacity)
    return _Baseline(
        f"k-NN, k = {count} of {len(memory.x):,} samples",
        lambda queries: _average_neighbours(*_find_neighbours(memory, queries, count), count, weighted),
    )


def _score_baseline(baseline: _Baseline, queries: Floats, truth: Floats) -> dict[str, Any]:
    chunks = np.split(queries, range(_CHUNK_ROWS, len(queries), _CHUNK_ROWS))
    errors = np.vstack([baseline.predict(chunk) for chunk in chunks]) - truth
    return {
        "name": baseline.name,
        "by_output": np.sqrt(np.mean(errors**2, axis=0)).tolist(),
        "max_by_output": abs(errors).max(axis=0).tolist(),
    }


def compute_baseline_errors(
    x: Floats, y: Floats, queries: Floats, truth: Floats, capacity: int
) -> list[dict[str, Any]]:
    """Fit each baseline to `x` and `y`, and return its errors on `queries` as the JSON of `BaselineErrors`.

    All arrays and errors are standardised. Pass the training rows in table order if adjacent rows are
    dependent, and shuffled otherwise. k-NN stores at most `capacity` rows, as the core does.
    With fewer than five training rows, only the baselines that need no tuning are returned.
    """
    rows = Samples(x, y)
    with threadpool_limits(1):  # the order of summation, and so the result, must not depend on the CPU count
        baselines = [_fit_mean(rows), _fit_linear(rows)]
        if len(x) >= _TUNING_STRIDE:
            fitting, tuning = _split_rows(rows)
            baselines += [
                _fit_polynomial(fitting, tuning),
                _fit_knn(fitting, tuning, capacity),
                _Baseline(f"MLP, {HIDDEN_UNITS} hidden units", train_mlp(fitting, tuning).predict),
            ]
        return [_score_baseline(baseline, queries, truth) for baseline in baselines]
