"""The `float` engine: unquantised arithmetic, with the ranges, clamps and store rules of a core."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from hwlwr.arrays import Floats
from hwlwr.design.algorithm import get_algorithm
from hwlwr.design.base_design import BaseDesign
from hwlwr.design.design import Design
from hwlwr.design.flags import Flag
from hwlwr.design.models import FloatAnswers, FloatModel
from hwlwr.design.samples import Samples
from hwlwr.engines.interface import OUTPUTS_ONLY, Engine, Prediction, PredictOptions
from hwlwr.reference.change_detector import ChangeDetector
from hwlwr.reference.error_limiter import FloatErrorLimiter
from hwlwr.reference.store_controller import StoreController

__all__ = ["BaseFloatEngine", "FloatEngine"]


class BaseFloatEngine(Engine):
    """The ranges, clamps and error limiter of a core, in floating point and for any algorithm."""

    def __init__(self, design: BaseDesign) -> None:
        super().__init__(design)
        self._clamp_low, self._clamp_high = np.array(design.output_clamps).T
        self._value_range = np.append(self.x.low, self.y.low), np.append(self.x.high, self.y.high)

    def standardise_queries(self, queries: Floats) -> Floats:
        """Return `queries` clipped to the input ranges and standardised."""
        return self.x.standardise(np.clip(queries, self.x.low, self.x.high))

    def _create_limiter(self) -> FloatErrorLimiter | None:
        learning = self.design.learning
        if learning.error_limit is None:
            return None
        return FloatErrorLimiter(
            learning.error_limit,
            learning.error_scales or (self.y.lsb * 2**self.y.bits).tolist(),
            learning.repeat_mask,
            column_count=len(self._value_range[0]),
            min_scales=self.y.lsb.tolist(),
            encode_sample=self._encode_sample,
        )

    def _encode_sample(self, sample: Sequence[float]) -> list[int]:
        values, input_count = np.array(sample), len(self.design.inputs)
        return [*self.x.encode(values[:input_count]).tolist(), *self.y.encode(values[input_count:]).tolist()]

    def _restore_units(self, queries: Floats, answers: FloatAnswers, options: PredictOptions) -> Prediction:
        """Convert `answers` to the user's units, clamp the outputs, and flag clipping and clamping."""
        outputs, flags = self.y.restore(answers.outputs), answers.flags
        outputs[flags & Flag.MEMORY_EMPTY.value != 0] = self.y.centre
        clipped = (queries < self.x.low) | (queries > self.x.high)
        clamped = (outputs < self._clamp_low) | (outputs > self._clamp_high)
        flags[clipped.any(axis=1)] |= Flag.INPUT_CLIPPED.value
        flags[clamped.any(axis=1)] |= Flag.OUTPUT_CLAMPED.value
        return Prediction(
            outputs=np.clip(outputs, self._clamp_low, self._clamp_high),
            flags=flags,
            slopes=answers.slopes * np.outer(self.y.spread, 1 / self.x.spread) if options.slopes else None,
            half_widths=None if answers.half_widths is None else answers.half_widths * self.y.spread,
        )


class FloatEngine(BaseFloatEngine):
    """Runs LWR's float model, whose memory starts with `samples`."""

    design: Design

    def __init__(self, design: Design, samples: Samples) -> None:
        super().__init__(design)
        self.fit = design.exact_fit
        self._model = get_algorithm(design).create_float_model(samples)
        self._initial_count = len(samples.x)
        self._memory = _FloatMemory(self, self._model)

    @property
    def memory(self) -> tuple[Floats, Floats]:
        """The standardised inputs and outputs of the stored samples."""
        return self._model.memory

    def predict(self, queries: Floats, options: PredictOptions = OUTPUTS_ONLY) -> Prediction:
        self._check_options(options)
        answers = self._model.predict(self.standardise_queries(queries), options.interval)
        return self._restore_units(queries, answers, options)

    def query(self, queries: Floats, options: PredictOptions = OUTPUTS_ONLY) -> Prediction:
        prediction = self.predict(queries, options)
        self._controller.record_queries(len(queries), (self._memory.find_nearest(row, 0) for row in queries))
        if len(queries):
            self._memory.cache_answer(queries[-1], prediction.outputs[-1])
        return prediction

    def store(self, inputs: Floats, outputs: Floats) -> None:
        self._controller.store_sample(np.concatenate([inputs, outputs], dtype=float), self._memory)

    def read_counter(self, name: str) -> int:
        return self._controller.slots.count if name == "count" else self._controller.counters[name]

    @cached_property
    def _controller(self) -> StoreController:
        """Created on first use, so that `predict` alone accepts more samples than the capacity."""
        design, learning = self.design, self.design.learning
        controller = StoreController(
            learning.create_allocator(design.capacity, self._initial_count),
            len(design.inputs),
            value_range=self._value_range,
            limiter=self._create_limiter(),
            surprise_thresholds=learning.surprise,
        )
        controller.learning_enabled = not learning.read_only
        if learning.change_thresholds is not None:
            controller.detector = ChangeDetector(learning.change_thresholds)
        return controller


class _FloatMemory:
    """The `SampleMemory` of `engine`, in the user's units. A store reuses a preceding query's answer."""

    def __init__(self, engine: FloatEngine, model: FloatModel) -> None:
        self._engine, self._model = engine, model
        self._cached_inputs: list[float] | None = None
        self._cached_outputs = np.empty(0)

    def cache_answer(self, inputs: Floats, outputs: Floats) -> None:
        """Keep `outputs`, the prediction at `inputs`, until the next write."""
        self._cached_inputs, self._cached_outputs = inputs.tolist(), outputs.copy()

    def look_up(self, inputs: Floats) -> tuple[Floats, int]:
        if inputs.tolist() != self._cached_inputs:
            self.cache_answer(inputs, self._engine.predict(inputs[None]).outputs[0])
        return self._cached_outputs, self.find_nearest(inputs, 0)

    def is_within_radius(self, inputs: Floats, slot: int) -> bool:
        return self._model.is_within_radius(self._engine.standardise_queries(inputs), slot)

    def find_nearest(self, inputs: Floats, first_slot: int) -> int:
        return self._model.find_nearest(self._engine.standardise_queries(inputs), first_slot)

    def write_sample(self, slot: int, sample: Floats) -> None:
        self._cached_inputs = None
        x, y = self._engine.x, self._engine.y
        inputs, outputs = sample[: len(x.names)], sample[len(x.names) :]
        self._model.write_sample(slot, x.standardise(inputs), y.standardise(outputs))
