"""A network with one layer of sigmoid units."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from hwlwr.arrays import Floats

__all__ = ["SigmoidNetwork"]

_INPUT_GAIN = 3.0  # scales inputs of ±1 into the sigmoid's nonlinear range
_PARTIAL_FIT_DIVISOR = 20  # `partial_fit` runs this many times fewer iterations than `fit`


class SigmoidNetwork:
    """Back-propagation with L-BFGS steps. `partial_fit` continues training on the new rows only."""

    def __init__(self, unit_count: int, *, iteration_count: int, seed: int) -> None:
        self.iteration_count = iteration_count
        self._network = MLPRegressor(
            hidden_layer_sizes=(unit_count,),
            activation="logistic",
            solver="lbfgs",
            tol=1e-9,
            warm_start=True,
            random_state=seed,
        )

    def predict(self, x: Floats) -> Floats:
        return np.asarray(self._network.predict(_INPUT_GAIN * x))

    def fit(self, x: Floats, y: Floats) -> None:
        self._train_network(x, y, self.iteration_count)

    def partial_fit(self, x: Floats, y: Floats) -> None:
        self._train_network(x, y, max(self.iteration_count // _PARTIAL_FIT_DIVISOR, 1))

    def _train_network(self, x: Floats, y: Floats, iteration_count: int) -> None:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._network.set_params(max_iter=iteration_count).fit(_INPUT_GAIN * x, y)
