"""A multilayer perceptron with one hidden layer, as a baseline: L-BFGS with early stopping."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwlwr.arrays import Floats
from hwlwr.design.samples import Samples

__all__ = ["HIDDEN_UNITS", "Mlp", "train_mlp"]

HIDDEN_UNITS = 32
_MAX_EVALUATIONS = 600  # of the loss and its gradient
_MAX_STALE_ITERATIONS = 100  # without a lower validation error
_WEIGHT_DECAY = 1e-2  # times the squared weights, against the sum of squared errors

type _Array = NDArray[np.floating[Any]]  # training runs in single precision, for speed


class Mlp(NamedTuple):
    hidden_weights: _Array  # (inputs + 1, HIDDEN_UNITS), with the biases last
    output_weights: _Array  # (HIDDEN_UNITS + 1, outputs), with the biases last

    def predict(self, queries: _Array) -> Floats:
        hidden = np.tanh(queries @ self.hidden_weights[:-1] + self.hidden_weights[-1])
        return np.asarray(hidden @ self.output_weights[:-1] + self.output_weights[-1])


def train_mlp(training: Samples, validation: Samples) -> Mlp:
    """Minimise the squared error on `training`, and return the iterate with the least on `validation`.

    The rows must be standardised. Unlike scikit-learn's L-BFGS solver, this stops early, so one run suffices.
    """
    from scipy.optimize import minimize

    x = np.column_stack([training.x, np.ones(len(training.x))]).astype(np.float32)
    y = training.y.astype(np.float32)
    validation_x = validation.x.astype(np.float32)
    hidden_size = x.shape[1] * HIDDEN_UNITS

    def unpack_parameters(parameters: Floats) -> Mlp:
        hidden, output = np.split(parameters.astype(np.float32), [hidden_size])
        return Mlp(hidden.reshape(-1, HIDDEN_UNITS), output.reshape(HIDDEN_UNITS + 1, -1))

    def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        hidden_weights, output_weights = unpack_parameters(parameters)
        hidden = np.tanh(x @ hidden_weights)
        errors = hidden @ output_weights[:-1] + output_weights[-1] - y
        hidden_errors = np.dot(errors, output_weights[:-1].T) * (1 - hidden * hidden)
        gradient = np.concatenate([x.T @ hidden_errors, hidden.T @ errors, errors.sum(axis=0)], axis=None)
        loss = np.square(errors).sum(dtype=float) + _WEIGHT_DECAY * parameters @ parameters
        return float(loss) / len(x), 2 * (gradient + _WEIGHT_DECAY * parameters) / len(x)

    rng = np.random.default_rng(0)
    hidden_weights = rng.normal(0, x.shape[1] ** -0.5, hidden_size)
    initial = np.append(hidden_weights, rng.normal(0, 0.01, (HIDDEN_UNITS + 1) * y.shape[1]))
    best, min_error, stale_iterations = unpack_parameters(initial), math.inf, 0

    def track_validation_error(parameters: Floats) -> None:
        nonlocal best, min_error, stale_iterations
        network = unpack_parameters(parameters)
        error = float(np.mean((network.predict(validation_x) - validation.y) ** 2))
        stale_iterations += 1
        if error < min_error:
            best, min_error, stale_iterations = network, error, 0
        if stale_iterations > _MAX_STALE_ITERATIONS:
            raise StopIteration

    options = {"maxfun": _MAX_EVALUATIONS, "ftol": 0, "gtol": 0}
    minimize(
        compute_loss_and_gradient,
        initial,
        jac=True,
        method="L-BFGS-B",
        callback=track_validation_error,
        options=options,
    )
    return best
