"""The differences between the queries and a model's centre."""

from hwlwr.arrays import Floats, Ints
from hwlwr.design.lmn.memory_map import CENTRE_COLUMN
from hwlwr.fixed.lmn.constants import Constants
from hwlwr.jit import compiled

__all__ = ["compute_gaps"]


@compiled()
def compute_gaps(c: Constants, model_words: Ints, inputs: Floats, gaps: Floats) -> None:
    """Fill `gaps` with `inputs` minus the centre in one model's (terms, columns) words."""
    for index in range(c.input_count):
        centre = float(model_words[1 + index, CENTRE_COLUMN] >> c.word_bits - c.centre_bits)
        for query in range(inputs.shape[1]):
            gaps[index, query] = inputs[index, query] - centre
