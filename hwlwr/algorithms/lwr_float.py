"""LWR in floating point, with the settings and flag thresholds of a core."""

import numpy as np

from hwlwr.arrays import Floats, Ints
from hwlwr.design.design import Design
from hwlwr.design.flags import Flag
from hwlwr.design.models import FloatAnswers
from hwlwr.design.samples import Samples
from hwlwr.reference.intervals import compute_half_width
from hwlwr.reference.lookup import LookupResult, run_lookup

__all__ = ["LwrFloatModel"]


class LwrFloatModel:
    """The `FloatModel` of LWR. Its memory starts with `samples`."""

    def __init__(self, design: Design, samples: Samples) -> None:
        self._design, self._fit = design, design.exact_fit
        self._x, self._y = design.x.standardise(samples.x), design.y.standardise(samples.y)
        self._sample_count = len(samples.x)
        limits = [limit for limit in (design.far, self._fit.cutoff) if limit is not None]
        self._max_distance = min(limits, default=np.inf)

    @property
    def memory(self) -> tuple[Floats, Floats]:
        return self._x[: self._sample_count], self._y[: self._sample_count]

    def predict(self, queries: Floats, interval: float | None = None) -> FloatAnswers:
        result = run_lookup(self._fit, *self.memory, queries)
        half_widths = None
        if interval is not None:  # without `interval_floors`, which are quantisation error
            half_widths = compute_half_width(
                result.support, result.leverage, result.residual, self._design.calibration_factors, interval
            )
        return FloatAnswers(
            result.prediction, self._compute_flags(queries, result), result.slopes, half_widths
        )

    def find_nearest(self, inputs: Floats, first_slot: int) -> int:
        differences = self._x[first_slot : self._sample_count] - inputs
        return first_slot + int(np.argmin(differences**2 @ self._fit.metric))

    def is_within_radius(self, inputs: Floats, slot: int) -> bool:
        distance = np.sqrt((self._x[slot] - inputs) ** 2 @ self._fit.metric)
        return bool(distance <= self._design.learning.replace_radius)

    def write_sample(self, slot: int, inputs: Floats, outputs: Floats) -> None:
        if slot == len(self._x):  # most models never store, so the free slots are allocated on demand
            padding = [(0, self._design.capacity - slot), (0, 0)]
            self._x, self._y = np.pad(self._x, padding), np.pad(self._y, padding)
        self._x[slot], self._y[slot] = inputs, outputs
        self._sample_count = max(self._sample_count, slot + 1)

    def _compute_flags(self, queries: Floats, result: LookupResult) -> Ints:
        if not self._sample_count:
            return np.full(len(queries), (Flag.MEMORY_EMPTY | Flag.LITTLE_SUPPORT).value)
        distances = np.sqrt((self._x[result.nearest] - queries) ** 2 @ self._fit.metric)
        flags = np.zeros(len(queries), np.int64)
        unsupported = (distances > self._max_distance) | (result.leverage > 2.0**self._design.max_leverage)
        flags[unsupported] |= Flag.LITTLE_SUPPORT.value
        flags[result.dropped] |= Flag.PIVOT_DROPPED.value
        return flags
