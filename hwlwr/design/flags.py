"""The status flags of an answer."""

from enum import IntFlag

__all__ = ["Flag"]


class Flag(IntFlag):
    INPUT_CLIPPED = 1  # an input was out of range, and was clipped to the range
    OUTPUT_CLAMPED = 2  # an output was limited by its clamp
    LITTLE_SUPPORT = 4  # the nearest sample's distance, or the query's leverage, exceeds its threshold
    PIVOT_DROPPED = 8  # a column was nearly collinear with the others, and was excluded from the fit
    MEMORY_EMPTY = 16  # each output is the middle of its range
