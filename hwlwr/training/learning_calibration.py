"""Calibration of a design's error limiter, change detector and replacement radius."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hwlwr.arrays import Floats
from hwlwr.design.design import Design
from hwlwr.design.learning import Learning
from hwlwr.design.registers import has_sample_window
from hwlwr.design.samples import Samples
from hwlwr.engines import FixedEngine
from hwlwr.reference.error_limiter import REPEAT_BITS
from hwlwr.reference.learning_settings import (
    MIN_HELD_OUT_ROWS,
    compute_change_thresholds,
    compute_leave_one_out_errors,
    compute_repeat_mask,
    compute_replace_radius,
)
from hwlwr.training.validation_set import ValidationSet

__all__ = ["calibrate_learning", "has_selected_memory", "override_learning", "select_change_detector"]


def has_selected_memory(design: Design, origin: Mapping[str, Any]) -> bool:
    """Return whether the build that `origin` records had more training rows than `design` has slots."""
    return bool(origin.get("training_rows", 0) > design.capacity)


def select_change_detector(design: Design, *, is_selected: bool) -> Design:
    """Return `design` with a change detector whose thresholds are 0 if it needs one, and else with none.

    It protects a memory that `is_selected` from more rows than slots. A core with a bus also has one, so that
    it can load such a memory later.
    """
    is_needed = design.learning.policy == "hybrid" and (is_selected or has_sample_window(design))
    thresholds = (0.0,) * len(design.outputs) if is_needed else None
    return design.replace(learning=design.learning.replace(change_thresholds=thresholds))


def _measure_errors(design: Design, validation_set: ValidationSet) -> Floats:
    """Return errors on rows that the memory lacks, in the user's units; no rows if there are too few."""
    held_out, samples = validation_set.held_out, validation_set.samples
    if len(held_out.x) >= MIN_HELD_OUT_ROWS:
        return held_out.y - FixedEngine(design, validation_set.memory).predict(held_out.x).outputs
    if len(samples.x) < MIN_HELD_OUT_ROWS:
        return samples.y[:0]
    x, y = design.x.standardise(samples.x), design.y.standardise(samples.y)
    return compute_leave_one_out_errors(design.exact_fit, x, y) * design.y.spread


def _select_repeat_mask(design: Design, validation_set: ValidationSet, rows: Samples | None) -> int:
    allowed_mask = -1
    if rows is None:
        rows = max(
            validation_set.held_out, validation_set.samples, key=lambda each: len(each.x) >= MIN_HELD_OUT_ROWS
        )
        if design.learning.error_scales is not None:  # an earlier calibration saw the table's own row order
            allowed_mask = design.learning.repeat_mask
    return compute_repeat_mask(rows.to_codes(design) % (1 << REPEAT_BITS)) & allowed_mask


def calibrate_learning(
    design: Design, validation_set: ValidationSet, *, is_selected: bool, rows: Samples | None = None
) -> Design:
    """Return `design` with the settings that its error limit and policy need, for its word lengths.

    `is_selected` says that the memory was selected from more rows than it has slots. `rows` are the table's
    rows in their recorded order; without them the held-out rows show which columns vary.
    """
    design = select_change_detector(design, is_selected=is_selected)
    learning, lsb = design.learning, design.y.lsb
    settings: dict[str, Any] = {}
    if learning.policy == "hybrid":
        x = design.x.standardise(validation_set.samples.x)
        settings["replace_radius"] = compute_replace_radius(design.exact_fit, x, design.capacity)
    elif learning.error_limit is None:
        return design
    if learning.error_limit is not None:
        settings["repeat_mask"] = _select_repeat_mask(design, validation_set, rows)
    if len(errors := _measure_errors(design, validation_set)):
        scales = np.maximum(np.median(abs(errors), axis=0), lsb)
        if learning.error_limit is not None:
            settings["error_scales"] = tuple(scales.tolist())
        if learning.policy == "hybrid" and is_selected:
            # The extra LSB covers the rounding of a measured output and of the register.
            settings["change_thresholds"] = tuple((compute_change_thresholds(errors, scales) + lsb).tolist())
    return design.replace(learning=learning.replace(**settings))


def override_learning(
    design: Design, validation_set: ValidationSet, overrides: dict[str, Any], *, is_selected: bool
) -> Design:
    """Return `design` with the `Learning` fields in `overrides`, and calibrated for any feature they add."""
    original = design.learning
    fields = dict(original) | overrides
    if fields["policy"] != "hybrid":
        fields |= {"replace_radius": 0.0, "change_thresholds": None}
    if fields["error_limit"] is None:
        fields |= {"error_scales": None, "repeat_mask": 0}
    design = design.replace(learning=Learning(**fields))
    added = []
    if fields["policy"] == "hybrid" and original.policy != "hybrid":
        added += ["replace_radius", "change_thresholds"]
    if fields["error_limit"] is not None and original.error_limit is None:
        added += ["error_scales", "repeat_mask"]
    if not added:
        return design
    calibrated = calibrate_learning(design, validation_set, is_selected=is_selected).learning
    return design.replace(
        learning=design.learning.replace(**{name: getattr(calibrated, name) for name in added})
    )
