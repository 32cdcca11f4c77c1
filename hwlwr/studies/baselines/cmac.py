"""Albus's cerebellar model: a sum of one weight from each of several offset grids."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import lsqr

from hwlwr.arrays import Floats, Ints

__all__ = ["Cmac"]

_LEARNING_RATE, _EPOCHS = 0.5, 5


class Cmac:
    """For inputs from −1 to 1. A cell's side is `width` of that range. Cells are not hashed."""

    def __init__(
        self, input_count: int, output_count: int, *, width: float, layer_count: int = 32, seed: int = 0
    ) -> None:
        self.width, self.layer_count, self._rng = width, layer_count, np.random.default_rng(seed)
        self._offsets = (
            np.outer(np.arange(layer_count), 2 * np.arange(input_count) + 1) % layer_count / layer_count
        )
        self._shape = (layer_count, *[int(np.ceil(1 / width)) + 1] * input_count)
        self._weights = np.zeros((int(np.prod(self._shape)), output_count))

    def find_cells(self, x: Floats) -> Ints:
        """Return the index of the cell that contains each row, as (rows, layers)."""
        corners = np.floor((x[:, None] + 1) / 2 / self.width + self._offsets).astype(int)
        indices = (np.arange(self.layer_count), *np.moveaxis(corners, -1, 0))
        return np.asarray(np.ravel_multi_index(indices, self._shape, mode="clip"))

    def predict(self, x: Floats) -> Floats:
        return np.asarray(self._weights[self.find_cells(x)].sum(axis=1))

    def fit(self, x: Floats, y: Floats) -> None:
        """Solve for the limit of the delta rule: the minimum-norm update that fits every row."""
        active_cells, columns = np.unique(self.find_cells(x).ravel(), return_inverse=True)
        active = csr_array((np.ones(len(columns)), columns, np.arange(len(x) + 1) * self.layer_count))
        for output, errors in enumerate((y - self.predict(x)).T):
            self._weights[active_cells, output] += lsqr(active, errors, atol=1e-9, btol=1e-9)[0]

    def partial_fit(self, x: Floats, y: Floats) -> None:
        """Run epochs of the delta rule, shuffled so that a trajectory's end does not overwrite its start."""
        cells = self.find_cells(x)
        for _ in range(_EPOCHS):
            for row in self._rng.permutation(len(x)):
                error = y[row] - self._weights[cells[row]].sum(axis=0)
                self._weights[cells[row]] += _LEARNING_RATE * error / self.layer_count
