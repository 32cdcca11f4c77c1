"""Gaussian radial basis functions with a diagonal metric, after Botros and Atkeson (1990)."""

from typing import Literal

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.distance import cdist

from hwlwr.arrays import Floats

__all__ = ["Metric", "RadialBasis"]

Metric = Literal["range", "gradient", "refined"]

_RIDGE = 1e-10
_HEURISTIC_ROUNDS, _MAX_EVALUATIONS = 4, 8


class RadialBasis:
    """f(x) = Σ c exp(−‖W (x − t)‖²), with centres t drawn from −1 to 1 and c by least squares.

    The `range` metric treats all inputs alike. `gradient` weights each by the mean size of its slope, read
    from the previous round's fit. `refined` starts there and descends on the squared error. `partial_fit`
    adds rows to the least-squares problem, and retains the old ones.
    """

    def __init__(self, input_count: int, *, metric: Metric, centre_count: int, seed: int) -> None:
        self.metric = metric
        self._centres = np.random.default_rng(seed).uniform(-1, 1, (centre_count, input_count))

    def predict(self, x: Floats) -> Floats:
        return np.asarray(self._compute_activations(x) @ self._weights, float)

    def fit(self, x: Floats, y: Floats) -> None:
        def compute_residuals(log_scales: Floats) -> Floats:
            self.scales = np.exp(log_scales)
            self._gram, self._moments = _RIDGE * np.eye(len(self._centres)), np.zeros((len(self._centres), 1))
            return np.ravel(self._add_rows(x, y) @ self._weights - y)

        def estimate_log_scales(importance: Floats) -> Floats:
            """Apply the paper's heuristic with k = 1; it gives 1 to 2."""
            rms_distances = np.sqrt(x.var(axis=0) + self._centres.var(axis=0))
            return np.asarray(np.log(importance / np.linalg.norm(importance) / rms_distances), float)

        log_scales = estimate_log_scales(np.ones(x.shape[1]))
        for _ in range(0 if self.metric == "range" else _HEURISTIC_ROUNDS):
            compute_residuals(log_scales)
            log_scales = estimate_log_scales(self._compute_mean_slopes(x))
        if self.metric == "refined":
            log_scales = least_squares(
                compute_residuals, log_scales, diff_step=1e-2, max_nfev=_MAX_EVALUATIONS
            ).x
        compute_residuals(log_scales)

    def partial_fit(self, x: Floats, y: Floats) -> None:
        self._add_rows(x, y)

    def _add_rows(self, x: Floats, y: Floats) -> Floats:
        activations = self._compute_activations(x)
        self._gram, self._moments = (
            self._gram + activations.T @ activations,
            self._moments + activations.T @ y,
        )
        self._weights = np.asarray(np.linalg.solve(self._gram, self._moments), float)
        return activations

    def _compute_mean_slopes(self, x: Floats) -> Floats:
        """Return the mean of |∂f/∂x| along each input."""
        activations = self._compute_activations(x)
        gradients = [
            (activations * (centres - column[:, None])) @ self._weights
            for column, centres in zip(x.T, self._centres.T, strict=True)
        ]
        return np.asarray(2 * self.scales**2 * np.abs(gradients).mean(axis=(1, 2)), float)

    def _compute_activations(self, x: Floats) -> Floats:
        return np.asarray(np.exp(-cdist(x * self.scales, self._centres * self.scales, "sqeuclidean")))
