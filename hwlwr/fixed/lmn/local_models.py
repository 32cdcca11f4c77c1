"""A model's own prediction: its intercept plus its coefficients times its gaps."""

import numpy as np

from hwlwr.arrays import Floats, Ints
from hwlwr.design.lmn.memory_map import FIRST_OUTPUT_COLUMN
from hwlwr.fixed.lmn.constants import Constants, saturate
from hwlwr.jit import compiled

__all__ = ["compute_local_outputs"]


@compiled()
def compute_local_outputs(c: Constants, model_words: Ints, gaps: Floats, local_outputs: Floats) -> None:
    """Fill the (outputs, queries) `local_outputs` of one model, rounded to nearest and saturated."""
    low_bits, query_count = c.word_bits - c.operand, gaps.shape[1]
    for output in range(c.output_count):
        column, sums = FIRST_OUTPUT_COLUMN + output, local_outputs[output]
        intercept = ((model_words[0, column] >> low_bits) + 0.5) / c.sum_guard_factor
        for query in range(query_count):
            sums[query] = intercept
        for index in range(c.input_count):
            coefficient = (model_words[1 + index, column] >> low_bits) * c.local_factor
            for query in range(query_count):
                sums[query] += np.floor(coefficient * gaps[index, query])
        for query in range(query_count):
            sums[query] = saturate(np.floor(sums[query] * c.sum_guard_factor), c.operand_limit)
