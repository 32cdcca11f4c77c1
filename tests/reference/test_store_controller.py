"""The error limiter, the change detector and the order of a store's tests, on values worked out by hand."""

import numpy as np
import pytest

from hwlwr.reference.change_detector import ChangeDetector
from hwlwr.reference.error_limiter import FixedErrorLimiter, FloatErrorLimiter
from hwlwr.reference.learning_settings import (
    compute_change_thresholds,
    compute_repeat_mask,
    compute_replace_radius,
)
from hwlwr.reference.replacement_policy import SlotAllocator
from hwlwr.reference.store_controller import StoreController, StoreOutcome
from hwlwr.reference.tuning import create_initial_fit


def create_limiter(limit=4, scale=320, repeat_mask=0):
    return FixedErrorLimiter(limit, [scale], repeat_mask, column_count=2, scale_bits=13)


class NearestMemory:
    """Predicts the nearest sample's output, from 1 input. Its replacement radius is 2."""

    def __init__(self, samples):
        self.samples = dict(enumerate(samples))

    def look_up(self, inputs):
        slot = self.find_nearest(inputs, 0)
        return np.array(self.samples[slot][1:]), slot

    def is_within_radius(self, inputs, slot):
        return abs(self.samples[slot][0] - inputs[0]) <= 2

    def find_nearest(self, inputs, first_slot):
        return min(
            range(first_slot, len(self.samples)), key=lambda slot: abs(self.samples[slot][0] - inputs[0])
        )

    def write_sample(self, slot, sample):
        self.samples[slot] = sample.tolist()


def store_samples(controller, memory, *samples):
    """Return the name of each sample's outcome."""
    outcomes = []
    for sample in samples:
        controller.store_sample(np.array(sample), memory)
        outcomes.append(controller.last_outcome.name)
    return outcomes


@pytest.mark.parametrize(
    "limit, scale, error, expected_error, expected_scale",
    [
        (4, 320, 10, 10, 310),
        (4, 320, 11, 11, 331),
        (4, 320, -40, -40, 331),
        (4, 320, -41, -40, 331),
        (0, 320, 200, 200, 331),  # no limit, but the scale tracks
        (4, 31, 0, 0, 31),  # the floor
        (4, 0, 5, 0, 1),
        (1, 8000, 255, 250, 8000),  # the sum would overflow
    ],
)
def test_fixed_limiter_clips_with_the_previous_scale(limit, scale, error, expected_error, expected_scale):
    limiter = create_limiter(limit, scale)
    assert limiter.limit_errors([error], repeats=False) == ([expected_error], error != expected_error, False)
    assert limiter.scales == [expected_scale]


def test_scales_settle_at_the_median_error_despite_outliers():
    rng = np.random.default_rng(0)
    errors = np.where(rng.random(4000) < 0.05, 30_000, rng.normal(0, 300, 4000)).astype(int)
    fixed = FixedErrorLimiter(16, [2**21 - 1], 0, column_count=2, scale_bits=21)
    exact = FloatErrorLimiter(16, [0.0], 0, column_count=2, min_scales=[1.0])
    history = []
    for error in errors.tolist():
        fixed.limit_errors([error], repeats=False)
        exact.limit_errors([error], repeats=False)
        history.append([fixed.scales[0] / 32, exact.scales[0]])
    assert np.mean(history[1000:], axis=0) == pytest.approx([np.median(abs(errors))] * 2, rel=0.1)


def test_repeat_in_a_masked_column_freezes_the_scale_and_discards_a_large_error():
    limiter, memory = create_limiter(repeat_mask=0b10), NearestMemory([[0, 0]])
    controller = StoreController(SlotAllocator(8, 1, "oldest"), 1, limiter=limiter)
    outcomes = store_samples(controller, memory, [9, 100], [-9, 100], [-9, 100 + 256], [-9, 5], [-20, 5])
    assert outcomes == ["APPENDED", "STUCK", "STUCK", "APPENDED", "APPENDED"]
    assert list(memory.samples.values()) == [[0, 0], [9, 40], [-9, 5], [-20, 5]]
    assert limiter.scales == [321]  # up from 320 by 11, then down by 10
    assert (controller.counters["limited"], controller.counters["skipped"]) == (3, 2)


@pytest.mark.parametrize("limit, error, discard", [(16, 40, False), (16, -41, True), (0, 200, False)])
def test_repeat_is_discarded_above_four_scales_within_the_limit(limit, error, discard):
    assert create_limiter(limit).limit_errors([error], repeats=True) == ([error], False, discard)


def test_full_memory_takes_samples_only_between_a_score_of_255_and_0():
    controller = StoreController(
        SlotAllocator(1, 1, "oldest"), 1, detector=ChangeDetector([3]), limiter=create_limiter(0)
    )
    outcomes = store_samples(controller, NearestMemory([[0, 0]]), *[[0, 4]] * 300)
    assert outcomes == ["UNCHANGED"] * 36 + ["EVICTED"] * 255 + ["UNCHANGED"] * 9


def test_hybrid_replaces_a_near_sample_unless_it_is_protected_or_the_latest():
    controller = StoreController(SlotAllocator(8, 2, "hybrid", protected=1), 1)
    memory = NearestMemory([[0, 0], [10, 0]])
    outcomes = store_samples(controller, memory, [1, 1], [12, 2], [14, 3], [15, 4])
    assert outcomes == ["APPENDED", "REPLACED_NEAREST", "HELD", "APPENDED"]
    assert list(memory.samples.values()) == [[0, 0], [12, 2], [1, 1], [15, 4]]
    assert store_samples(controller, memory, *[[15, 5]] * 257) == ["HELD"] * 255 + [
        "REPLACED_NEAREST",
        "HELD",
    ]
    assert controller.last_outcome is StoreOutcome.HELD and controller.counters["replaced"] == 2


def test_repeat_mask_leaves_most_rows_free_of_repeats():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.random(2000), np.arange(2000) // 10, rng.integers(0, [8, 5], (2000, 2))]
    assert compute_repeat_mask(rows) == 0b0101
    assert compute_repeat_mask(rows[:1]) == 0


def test_radius_scales_with_the_spacing_of_a_full_memory():
    grid, fit = np.indices((5, 5), float).reshape(2, -1).T, create_initial_fit(2, metric=(4.0, 4.0))
    assert compute_replace_radius(fit, grid, 25) == pytest.approx(3)
    assert compute_replace_radius(fit, np.vstack([grid, grid]), 200) == pytest.approx(1.5)
    assert compute_replace_radius(fit, grid[:1], 25) == 0


def test_one_row_in_twenty_exceeds_a_change_threshold():
    errors = np.random.default_rng(0).normal(0, [1, 50, 0.1], (1000, 3))
    thresholds = compute_change_thresholds(errors, np.median(abs(errors), axis=0))
    assert (abs(errors) > thresholds).any(axis=1).sum() == 50
