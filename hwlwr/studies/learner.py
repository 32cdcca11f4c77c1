"""A controller's view of a core: it stores samples and returns local linear models, in the plant's units."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hwlwr.arrays import Floats
from hwlwr.design.base_design import BaseDesign
from hwlwr.design.columns import Column
from hwlwr.design.design import Design
from hwlwr.design.flags import Flag
from hwlwr.design.samples import Samples
from hwlwr.engines import Engine, PredictOptions, create_engine
from hwlwr.errors import InputError

__all__ = ["Learner", "LocalModel", "declare"]


class LocalModel(NamedTuple):
    """The linear model at one point. A field that the design does not compute is NaN."""

    value: Floats
    slopes: Floats  # (outputs, inputs)
    half_width: Floats  # of each output's 95% prediction interval
    flags: Flag


def declare(
    names: Sequence[str], centres: ArrayLike, spreads: ArrayLike, reaches: ArrayLike
) -> tuple[Column, ...]:
    """Return columns for a core that starts with no data. Each has the range centre ± reach."""
    vectors = (_convert_rows(values, names) for values in (centres, spreads, reaches))
    return tuple(
        Column(name=name, mean=centre, spread=spread, low=centre - reach, high=centre + reach)
        for name, centre, spread, reach in zip(names, *vectors, strict=True)
    )


class Learner:
    """An engine that validates its arguments. As on the core, every lookup counts as a use of a sample.

    `engine` is "fixed", "float", or an `Engine` for `design` whose memory holds `samples`.
    """

    def __init__(
        self, design: BaseDesign, samples: Samples | None = None, *, engine: str | Engine = "fixed"
    ) -> None:
        self.design, self.samples = design, samples or Samples.create_empty(design)  # the initial samples
        if not isinstance(engine, Engine):
            if engine not in ("fixed", "float"):
                raise InputError(f"a learner runs on the fixed or float engine, not on {engine!r}")
            engine = create_engine(engine, design, self.samples)
        self._engine = engine
        self._options = PredictOptions(design.slopes, 0.95 if design.confidence else None)

    @property
    def count(self) -> int:
        """The number of samples in memory; 0 for a network."""
        return self._engine.read_counter("count") if isinstance(self.design, Design) else 0

    def predict(self, queries: ArrayLike) -> Floats:
        """Return the outputs for each row of `queries`."""
        return self._engine.query(_convert_rows(queries, self._engine.x.names, ndim=2)).outputs

    def look(self, point: ArrayLike) -> LocalModel:
        """Return the local model at `point`."""
        query = _convert_rows(point, self._engine.x.names)
        prediction = self._engine.query(query[None], self._options)
        value = prediction.outputs[0]
        slopes = (
            np.full((len(value), len(query)), np.nan) if prediction.slopes is None else prediction.slopes[0]
        )
        half_width = value * np.nan if prediction.half_widths is None else prediction.half_widths[0]
        return LocalModel(value, slopes, half_width, Flag(int(prediction.flags[0])))

    def store(self, x: ArrayLike, y: ArrayLike) -> None:
        """Submit one sample. As on the core, a sample that is out of range is ignored."""
        self._engine.store(_convert_rows(x, self._engine.x.names), _convert_rows(y, self._engine.y.names))


def _convert_rows(values: ArrayLike, names: Sequence[str], ndim: int = 1) -> Floats:
    """Return `values` as finite floats with `ndim` axes, whose last has an entry for each of `names`."""
    with suppress(TypeError, ValueError):
        array = np.asarray(values, float)
        if array.shape[ndim - 1 :] == (len(names),) and np.isfinite(array).all():
            return array
    raise InputError(f"a row needs one finite number for each of {', '.join(names)}, not {values!r}")
