"""A model's distance: its bias plus the squares of its scaled gaps, in log2 units."""

import numpy as np

from hwlwr.arrays import Floats, Ints
from hwlwr.design.lmn.memory_map import SCALE_COLUMN
from hwlwr.fixed.lmn.constants import Constants, saturate
from hwlwr.jit import compiled

__all__ = ["compute_distances"]


@compiled()
def compute_distances(c: Constants, model_words: Ints, gaps: Floats, distances: Floats) -> None:
    """Fill `distances` with one model's distance to each query. Scaled gaps saturate."""
    low_bits = c.word_bits - c.operand
    bias = np.floor((model_words[0, SCALE_COLUMN] >> low_bits) * c.bias_factor)
    for query in range(len(distances)):
        distances[query] = bias
    for index in range(c.input_count):
        scale = (model_words[1 + index, SCALE_COLUMN] >> low_bits) * c.scale_factor
        for query in range(len(distances)):
            scaled_gap = saturate(np.floor(scale * gaps[index, query]), c.operand_limit)
            distances[query] += np.floor(scaled_gap * scaled_gap * c.square_factor)
    for query in range(len(distances)):
        distances[query] = np.floor(distances[query] * c.sum_guard_factor)
