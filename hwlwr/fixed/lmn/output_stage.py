"""The division of each total by the sum of the weights, then the output's gain and offset."""

import numpy as np

from hwlwr.arrays import Floats, Ints
from hwlwr.design.lmn.memory_map import FIRST_OUTPUT_COLUMN
from hwlwr.fixed.lmn.constants import Constants, saturate
from hwlwr.fixed.rounding import bit_length
from hwlwr.jit import compiled

__all__ = ["compute_values", "get_sum_exponent"]


@compiled()
def get_sum_exponent(c: Constants, weight_sum: int) -> int:
    """Return floor(log2) of a sum of weights, which is at least 1."""
    return int(bit_length(weight_sum) - 1 - c.weight_fraction)


@compiled()
def compute_values(
    c: Constants, words: Ints, reciprocal_table: Ints, weight_sums: Floats, totals: Floats, values: Floats
) -> None:
    """Fill the (outputs, queries) `values` with output codes that are not yet clamped."""
    query_count = len(weight_sums)
    total_factors, reciprocals = np.empty(query_count), np.empty(query_count)
    for query in range(query_count):
        weight_sum = int(weight_sums[query])
        exponent = get_sum_exponent(c, weight_sum)
        mantissa = weight_sum << c.reciprocal_table >> c.weight_fraction + exponent
        reciprocals[query] = reciprocal_table[mantissa - len(reciprocal_table)] / c.operand_limit
        total_factors[query] = c.total_factor / (1 << exponent)
    for output in range(c.output_count):
        gain = (words[-2, FIRST_OUTPUT_COLUMN + output] >> c.word_bits - c.operand) * c.gain_factor
        offset = float(words[-1, FIRST_OUTPUT_COLUMN + output] >> c.word_bits - c.offset_bits)
        for query in range(query_count):
            total = saturate(np.floor(totals[output, query] * total_factors[query]), c.operand_limit)
            blend = np.floor(total * reciprocals[query])
            values[output, query] = np.floor((np.floor(blend * gain) + offset) * c.offset_guard_factor)
