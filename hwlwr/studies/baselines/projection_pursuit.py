"""Projection pursuit regression: a sum of smooth functions, each of one direction in the inputs."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from hwlwr.arrays import Floats

__all__ = ["ProjectionPursuit"]

_DEGREE = 7
_START_COUNT, _STEP_COUNT = 6, 4  # random directions tried for a new term, and Gauss-Newton steps from each
_MAX_BACKFITS, _CONVERGENCE_RATIO = (
    20,
    0.98,
)  # backfitting stops when a pass leaves this share of the squared error


class _Term(NamedTuple):
    direction: Floats
    max_projection: float  # the polynomial is constant beyond this
    coefficients: Floats

    def project_inputs(self, x: Floats) -> Floats:
        return np.clip(x @ self.direction / self.max_projection, -1, 1)

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(chebyshev.chebval(self.project_inputs(x), self.coefficients))


class _TermFit(NamedTuple):
    squared_error: float
    term: _Term


def _solve_least_squares(columns: Floats, target: Floats) -> Floats:
    gram = columns.T @ columns
    return np.asarray(np.linalg.solve(gram + 1e-9 * np.eye(len(gram)), columns.T @ target), float)


def _fit_term(x: Floats, target: Floats, direction: Floats) -> _TermFit:
    """Fit a polynomial of the projection on `direction` to `target`."""
    max_projection = float(np.abs(x @ direction).max())
    basis = np.asarray(chebyshev.chebvander(x @ direction / max_projection, _DEGREE), float)
    coefficients = _solve_least_squares(basis, target)
    return _TermFit(
        float(np.sum((basis @ coefficients - target) ** 2)), _Term(direction, max_projection, coefficients)
    )


def _optimise_direction(x: Floats, target: Floats, direction: Floats, max_steps: int) -> _TermFit:
    """Refine `direction` by up to `max_steps` Gauss-Newton steps, while the error decreases."""
    error, term = _fit_term(x, target, direction / np.linalg.norm(direction))
    for _ in range(max_steps):
        slope = (
            chebyshev.chebval(term.project_inputs(x), chebyshev.chebder(term.coefficients))
            / term.max_projection
        )
        new_direction = term.direction + _solve_least_squares(slope[:, None] * x, target - term(x))
        candidate = _fit_term(x, target, new_direction / np.linalg.norm(new_direction))
        if candidate.squared_error >= error:
            break
        error, term = candidate
    return _TermFit(error, term)


def _backfit_terms(x: Floats, target: Floats, terms: list[_Term]) -> Floats:
    """Refit each term in place to the residual of the others, and return the overall residual."""
    residual = target - sum(term(x) for term in terms)
    for index, term in enumerate(terms):
        residual = residual + term(x)
        terms[index] = _optimise_direction(x, residual, term.direction, 1).term
        residual = residual - terms[index](x)
    return residual


class ProjectionPursuit:
    """Each output has `term_count` terms. `partial_fit` backfits on the old and new rows together."""

    def __init__(self, *, term_count: int, seed: int) -> None:
        self.term_count, self._rng = term_count, np.random.default_rng(seed)

    def predict(self, x: Floats) -> Floats:
        return np.column_stack([sum(term(x) for term in terms) for terms in self._models])

    def fit(self, x: Floats, y: Floats) -> None:
        self._x, self._y = x, y
        self._models = [self._fit_output(x, target) for target in y.T]

    def partial_fit(self, x: Floats, y: Floats) -> None:
        self._x, self._y = np.vstack([self._x, x]), np.vstack([self._y, y])
        for target, terms in zip(self._y.T, self._models, strict=True):
            _backfit_terms(self._x, target, terms)

    def _fit_output(self, x: Floats, target: Floats) -> list[_Term]:
        terms, residual = list[_Term](), target
        for _ in range(self.term_count):
            starts = self._rng.normal(size=(_START_COUNT, x.shape[1]))
            fits = (_optimise_direction(x, residual, start, _STEP_COUNT) for start in starts)
            terms.append(min(fits, key=lambda fit: fit.squared_error).term)
            for _ in range(_MAX_BACKFITS):
                previous_residual, residual = residual, _backfit_terms(x, target, terms)
                if residual @ residual > _CONVERGENCE_RATIO * previous_residual @ previous_residual:
                    break
        return terms
