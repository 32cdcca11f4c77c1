"""A local model network: linear models blended by normalised Gaussian weights."""

from typing import NamedTuple

import numpy as np

from hwlwr.arrays import Floats

__all__ = ["MAX_MODELS", "Network", "Regions"]

MAX_MODELS = 64
_MAX_EXPONENT = 60.0  # smaller weights would only make denormal numbers
_CHUNK_VALUES = 1 << 20  # in the largest temporary array


class Regions(NamedTuple):
    """Model k has weight exp(−dₖ) / Σ exp(−dⱼ), where dₖ = |scales[k] × (x − centres[k])|² + biases[k]."""

    centres: Floats  # (models, inputs)
    scales: Floats  # (models, inputs)
    biases: Floats  # (models,)

    def compute_distances(self, x: Floats) -> Floats:
        """Return d as (rows, models)."""
        metric = self.scales**2
        constants = (metric * self.centres**2).sum(axis=1) + self.biases
        return np.asarray(x**2 @ metric.T - 2 * x @ (metric * self.centres).T + constants)

    def compute_weights(self, x: Floats) -> Floats:
        """Return (rows, models) weights that sum to 1 in each row."""
        distances = self.compute_distances(x)
        weights = np.exp(-np.minimum(distances - distances.min(axis=1, keepdims=True), _MAX_EXPONENT))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))


class Network(NamedTuple):
    """y = offsets + gains × Σₖ weightₖ × (1, x − centres[k]) · coefficients[k], on standardised values.

    Fitting leaves `gains` at 1 and `offsets` at 0; online learning adapts them.
    """

    regions: Regions
    coefficients: Floats  # (models, 1 + inputs, outputs)
    gains: Floats  # (outputs,)
    offsets: Floats  # (outputs,)

    @property
    def model_count(self) -> int:
        return len(self.coefficients)

    def _split_rows(self, x: Floats) -> list[Floats]:
        return np.array_split(x, 1 + len(x) * self.coefficients.size // _CHUNK_VALUES)

    def compute_local_outputs(self, x: Floats) -> Floats:
        """Return each model's own prediction as (rows, models, outputs)."""
        slopes = self.coefficients[:, 1:]
        intercepts = self.coefficients[:, 0] - np.einsum("ki,kio->ko", self.regions.centres, slopes)
        return np.asarray(np.tensordot(x, slopes, (1, 1)) + intercepts)

    def predict(self, x: Floats) -> Floats:
        """Return (rows, outputs)."""
        blends = [
            np.einsum("nk,nko->no", self.regions.compute_weights(rows), self.compute_local_outputs(rows))
            for rows in self._split_rows(x)
        ]
        return np.asarray(self.offsets + self.gains * np.concatenate(blends))

    def compute_jacobian(self, x: Floats) -> Floats:
        """Return the derivatives of `predict` as (rows, outputs, inputs), those of the weights included."""
        jacobians = []
        for rows in self._split_rows(x):
            weights, local_outputs = self.regions.compute_weights(rows), self.compute_local_outputs(rows)
            deviations = local_outputs - np.einsum("nk,nko->no", weights, local_outputs)[:, None]
            distance_gradients = 2 * self.regions.scales**2 * (rows[:, None] - self.regions.centres)
            jacobians.append(
                np.einsum("nk,kio->noi", weights, self.coefficients[:, 1:])
                - (weights[:, :, None] * deviations).transpose(0, 2, 1) @ distance_gradients
            )
        return np.asarray(self.gains[:, None] * np.concatenate(jacobians))
