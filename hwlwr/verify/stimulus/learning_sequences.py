"""The sequences that exercise the error limiter, the change detector and the hybrid policy.

Each store takes a lookup, so they use a memory of one or two samples wherever they can.
"""

from collections.abc import Sequence

import numpy as np

from hwlwr.arrays import Ints
from hwlwr.design.design import Design
from hwlwr.reference.change_detector import MAX_SCORE, SCORE_INCREMENT
from hwlwr.reference.error_limiter import LIMIT_BITS, SCALE_FRACTION_BITS, STUCK_LIMIT
from hwlwr.verify.stimulus.context import SequenceContext, SequenceFunction

__all__ = ["list_directed_sequences", "list_random_sequences"]

_ALL_ONES = -1  # the largest value of an unsigned register of any width
_UNIT_SCALE = 1 << SCALE_FRACTION_BITS


def list_directed_sequences(design: Design) -> list[SequenceFunction]:
    """Return the sequences that together reach each coverage point of the design's learning rules."""
    learning = design.learning
    sequences: list[SequenceFunction] = []
    if learning.error_limit is not None:
        sequences += [_exercise_limits, _exercise_repeats]
    if learning.error_limit is not None or learning.change_thresholds is not None:
        sequences.append(_exercise_empty_memory)
    if learning.change_thresholds is not None:
        sequences.append(_exercise_change_detector)
    if learning.policy == "hybrid":
        sequences.append(_exercise_radius)
    return sequences


def list_random_sequences(design: Design) -> list[SequenceFunction]:
    """Return the directed sequences, which draw their values at random, and one with random registers."""
    sequences = list_directed_sequences(design)
    return [*sequences, _exercise_random_registers, _exercise_random_registers] if sequences else []


def _set_array(context: SequenceContext, prefix: str, values: Sequence[int]) -> None:
    for output, value in enumerate(values):
        context.set_register(f"{prefix}_{output}", value)


def _fix_predictions(context: SequenceContext, predicted: Sequence[int]) -> None:
    """Close the output clamps on `predicted`, so that a sample's errors are known."""
    _set_array(context, "low", predicted)
    _set_array(context, "high", predicted)


def _create_sample(context: SequenceContext, outputs: Sequence[int]) -> Ints:
    return np.concatenate([context.generate_sample()[: context.input_count], outputs])


def _create_surprising_sample(context: SequenceContext, inputs: Ints) -> Ints:
    """Return a sample at `inputs` whose outputs are random, but of the other sign than the prediction."""
    signs = np.where(context.model.predict(inputs[None]).outputs[0] > 0, -1, 1)
    return np.concatenate([inputs, signs * context.rng.randint(1, context.design.y.limit)])


def _store_and_observe(context: SequenceContext, codes: Ints) -> None:
    """Store `codes`, and read the registers that it may have changed."""
    context.builder.add_store(codes)
    context.read_learning_state()


def _query_last_sample(context: SequenceContext, codes: Ints) -> None:
    """Look up the inputs of `codes` with open clamps, which shows the outputs that were stored for it."""
    context.restore_unclamped()
    context.builder.add_query(codes[: context.input_count])


def _release_hold(context: SequenceContext) -> None:
    """Reset a hybrid core: only that, or 255 more stores, lets a sample replace the latest stored one."""
    builder = context.builder
    if context.design.learning.policy == "hybrid":
        builder.add_read("count")
        builder.add_reset("idle", builder.timing.limits.max_cycles["control"] + 2, duration=1)


def _prepare_overwrite(context: SequenceContext) -> None:
    """Leave one sample in the memory, and set the registers so that the next one is stored if possible."""
    _release_hold(context)
    context.enable_stores()
    for name, value in dict(count=1, protected=0, horizon=1, replace_radius=_ALL_ONES, repeat_mask=0).items():
        context.set_register(name, value)


def _exercise_limits(context: SequenceContext) -> None:
    """Store errors of each sign one LSB over the limit, then at the limit, then at each end of a scale."""
    rng, max_code, outputs = context.rng, context.design.y.limit, range(context.output_count)
    for sign, excess in ((1, 1), (-1, 1), (rng.choice([-1, 1]), 0)):
        _prepare_overwrite(context)
        limit = rng.randint(2, min(max_code, (1 << LIMIT_BITS) - 1))
        scales = [rng.randint(_UNIT_SCALE, max_code * _UNIT_SCALE // limit) for _ in outputs]
        errors = [(limit * scale >> SCALE_FRACTION_BITS) + excess for scale in scales]
        predicted = [sign * rng.randint(-max_code, max_code - error) for error in errors]
        context.set_register("error_limit", limit)
        _set_array(context, "error_scale", scales)
        _fix_predictions(context, predicted)
        codes = _create_sample(
            context, [value + sign * error for value, error in zip(predicted, errors, strict=True)]
        )
        _store_and_observe(context, codes)
        if excess:
            _query_last_sample(context, codes)

    # No error: a scale shrinks, unless it is below 1 LSB.
    _prepare_overwrite(context)
    _fix_predictions(context, [0] * len(outputs))
    for scale in (_UNIT_SCALE - 1, _UNIT_SCALE << rng.randrange(context.design.formats.output)):
        _set_array(context, "error_scale", [scale] * len(outputs))
        _store_and_observe(context, _create_sample(context, [0] * len(outputs)))

    # The largest error, with a scale just below it that cannot grow any further.
    min_code = -(1 << context.design.formats.output - 1)
    _fix_predictions(context, [min_code] * len(outputs))
    _set_array(context, "error_scale", [(max_code - min_code) * _UNIT_SCALE - 1] * len(outputs))
    _store_and_observe(context, _create_sample(context, [max_code] * len(outputs)))
    context.restore_settings()


def _exercise_repeats(context: SequenceContext) -> None:
    """Repeat one column with errors over the stuck limit, at it, with no limit, and out of `repeat_mask`."""
    outputs, generator = context.output_count, context.generator
    column = context.choose_cyclic("repeated column", range(generator.column_count))
    first = generator.limits - 1
    second = np.where(np.arange(generator.column_count) == column, first, first - 1)
    _prepare_overwrite(context)
    predicted = context.rng.randint(-context.design.y.limit, 0)
    _fix_predictions(context, [predicted] * outputs)
    context.builder.add_store(first)
    context.set_register("change_score", MAX_SCORE // 2)  # so that a step in either direction is observable
    for codes, mask, limit, excess in (
        (second, 1 << column, _ALL_ONES, 1),
        (first, 1 << column, _ALL_ONES, 0),
        (second, 1 << column, 0, 1),
        (first, ~(1 << column), 1, 1),
    ):
        bounds = (codes[context.input_count :] - predicted - excess).tolist()
        _set_array(context, "error_scale", [bound * _UNIT_SCALE // STUCK_LIMIT for bound in bounds])
        context.set_register("repeat_mask", mask)
        context.set_register("error_limit", limit)
        _store_and_observe(context, codes)
    context.set_register("repeat_mask", 0)
    context.restore_settings()


def _exercise_empty_memory(context: SequenceContext) -> None:
    """Store a sample far over the limit in an empty memory. It must be unchanged, and so must the state."""
    context.restore_unclamped()
    context.enable_stores()
    for name, value in dict(count=0, error_limit=1, repeat_mask=0, change_score=MAX_SCORE // 2).items():
        context.set_register(name, value)
    _set_array(context, "error_scale", [_UNIT_SCALE] * context.output_count)
    codes = _create_sample(context, [context.design.y.limit] * context.output_count)
    _store_and_observe(context, codes)
    _query_last_sample(context, codes)


def _exercise_change_detector(context: SequenceContext) -> None:
    """Exceed one threshold by one LSB until `adapting` is set; then meet them all until it is cleared."""
    rng, max_code = context.rng, context.design.y.limit
    thresholds = [rng.randrange(max_code) for _ in range(context.output_count)]
    errors = list(thresholds)
    errors[rng.randrange(len(errors))] += 1
    _prepare_overwrite(context)
    _fix_predictions(context, [0] * len(errors))
    _set_array(context, "change_threshold", thresholds)
    context.set_register("adapting", 0)
    context.set_register("change_score", MAX_SCORE - SCORE_INCREMENT - rng.randint(1, SCORE_INCREMENT - 1))
    for _ in range(2):
        _store_and_observe(
            context, _create_sample(context, [rng.choice([-1, 1]) * error for error in errors])
        )
    context.set_register("change_score", 1)
    for sample_count in (1, context.design.capacity):
        context.set_register("count", sample_count)
        _store_and_observe(
            context, _create_sample(context, [rng.choice([-1, 1]) * error for error in thresholds])
        )
    context.shrink_memory()
    context.restore_settings()


def _find_min_radius(context: SequenceContext, inputs: Ints, slot: int) -> int:
    """Bisect on the model for the smallest `replace_radius` that has `slot` within it, around `inputs`."""
    model = context.model
    low, high = -1, (1 << model.registers["replace_radius"].bits) - 1
    original = model.read("replace_radius")
    while high - low > 1:
        middle = (low + high) // 2
        model.write("replace_radius", middle)
        low, high = (low, middle) if model.model.is_within_radius(inputs, slot) else (middle, high)
    model.write("replace_radius", original)
    return high


def _exercise_radius(context: SequenceContext) -> None:
    """Store a sample whose neighbour is just outside the radius, protected, just inside it, and held."""
    model, sample_count = context.model, max(context.small_count - 1, 1)
    _release_hold(context)
    context.set_register("count", sample_count)
    # A sample at distance 0 may be within every radius, so take the first of several that is not.
    candidates = [context.generate_sample() for _ in range(8)]
    candidates += [sign * context.generator.limits for sign in (-1, 1)]
    slots = model.predict(np.stack(candidates)[:, : context.input_count]).nearest.tolist()
    for codes, slot in zip(candidates, slots, strict=True):
        inputs = codes[: context.input_count]
        if radius := _find_min_radius(context, inputs, slot):
            break
    for protected_count, value in ((slot, max(radius - 1, 0)), (slot + 1, radius), (slot, radius)):
        _release_hold(context)
        context.enable_stores()
        context.set_register("count", sample_count)
        context.set_register("protected", protected_count)
        context.set_register("replace_radius", value)
        _store_and_observe(context, _create_surprising_sample(context, inputs))
    context.set_register("protected", 0)
    _store_and_observe(context, _create_surprising_sample(context, inputs))
    _query_last_sample(context, codes)


def _exercise_random_registers(context: SequenceContext) -> None:
    """Store a few similar samples, from an empty memory or a small one, under random learning registers."""
    rng = context.rng
    context.restore_unclamped()
    context.enable_stores()
    context.set_register("count", rng.choice([0, rng.randint(1, context.small_count)]))
    for name, register in context.model.registers.items():
        if name.startswith(("error_", "repeat_mask", "change_", "adapting", "replace_radius", "surprise_")):
            context.builder.add_write(name, rng.getrandbits(rng.randint(1, register.bits)))
    for codes in context.generator.generate_samples(3):
        _store_and_observe(context, codes)
    _query_last_sample(context, codes)
    context.enable_stores()
