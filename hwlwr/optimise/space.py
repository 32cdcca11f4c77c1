"""Bounded parameters, and their mapping to the unit cube on which the surrogate model is fitted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hwlwr.arrays import Floats
from hwlwr.errors import InputError

__all__ = ["Parameter", "Space"]


@dataclass(frozen=True)
class Parameter:
    """A range that includes both ends. With `log`, it is sampled uniformly in its logarithm."""

    low: float
    high: float
    integer: bool = False
    log: bool = False
    name: str = ""

    def __post_init__(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf:
            raise InputError(f"bounds must be finite and in order, not {self.low!r} to {self.high!r}")
        if self.log and self.low <= 0:
            raise InputError(f"a logarithmic parameter must start above 0, not at {self.low!r}")
        if self.integer and (self.low % 1 or self.high % 1):
            raise InputError(f"an integer parameter needs integer bounds, not {self.low!r} to {self.high!r}")


class Space:
    """Converts rows of parameter values to and from the unit cube."""

    def __init__(self, bounds: Sequence[Parameter | tuple[float, float]]) -> None:
        self.parameters = [bound if isinstance(bound, Parameter) else Parameter(*bound) for bound in bounds]
        if not self.parameters:
            raise InputError("there is nothing to optimise; give the bounds of at least one parameter")
        self.low, self.high = np.array(
            [(parameter.low, parameter.high) for parameter in self.parameters], float
        ).T
        self._is_integer, self._is_log = np.array(
            [(parameter.integer, parameter.log) for parameter in self.parameters], bool
        ).T
        margin = self._is_integer / 2  # gives the end values the same volume as the others
        self._origin = self._apply_log_scale(self.low - margin)
        self._extent = self._apply_log_scale(self.high + margin) - self._origin
        self.resolution = self._is_integer / (self.high - self.low + 1)  # an integer's mean step in the cube

    def __len__(self) -> int:
        return len(self.parameters)

    def to_unit(self, points: ArrayLike) -> Floats:
        """Return `points` as rows in the unit cube. Raises `InputError` for a point out of bounds."""
        values = np.atleast_2d(np.asarray(points, float))
        if values.shape[1:] != (len(self),) or not np.all((self.low <= values) & (values <= self.high)):
            raise InputError(
                f"a point needs {len(self)} values from {self.low} to {self.high}, not {points!r}"
            )
        return np.asarray(
            (self._apply_log_scale(values) - self._origin) / np.where(self._extent > 0, self._extent, 1)
        )

    def from_unit(self, unit_points: Floats) -> Floats:
        """Return the valid parameter values nearest to `unit_points`."""
        values = np.clip(unit_points, 0, 1) * self._extent + self._origin
        values[..., self._is_log] = np.exp(values[..., self._is_log])
        return np.clip(np.where(self._is_integer, values.round(), values), self.low, self.high)

    def snap_to_grid(self, unit_points: Floats) -> Floats:
        """Return the nearest unit-cube points that correspond to valid parameter values."""
        return self.to_unit(self.from_unit(unit_points))

    def _apply_log_scale(self, values: Floats) -> Floats:
        return np.where(self._is_log, np.log(np.where(self._is_log, values, 1)), values)
