"""The stages of a lookup in order, on blocks of queries."""

from typing import NamedTuple

from hwlwr.arrays import Ints
from hwlwr.design.flags import Flag
from hwlwr.fixed.lmn.blend import compute_totals
from hwlwr.fixed.lmn.constants import Constants, Workspace
from hwlwr.fixed.lmn.distance import compute_distances
from hwlwr.fixed.lmn.gaps import compute_gaps
from hwlwr.fixed.lmn.local_models import compute_local_outputs
from hwlwr.fixed.lmn.output_stage import compute_values
from hwlwr.fixed.lmn.weights import compute_weights
from hwlwr.jit import compiled

__all__ = ["Limits", "Tables", "run_lookups"]

_INPUT_CLIPPED, _OUTPUT_CLAMPED = int(Flag.INPUT_CLIPPED), int(Flag.OUTPUT_CLAMPED)
_LITTLE_SUPPORT = int(Flag.LITTLE_SUPPORT)


class Tables(NamedTuple):
    exp: Ints
    reciprocal: Ints


class Limits(NamedTuple):
    """The codes beyond which a lookup sets a flag."""

    max_input: int
    far: int
    low: Ints
    high: Ints


@compiled()
def _evaluate_block(c: Constants, words: Ints, tables: Tables, work: Workspace) -> None:
    """Fill the rest of `work` from its inputs."""
    term_count = 1 + c.input_count
    for model in range(c.model_count):
        model_words = words[model * term_count : (model + 1) * term_count]
        compute_gaps(c, model_words, work.inputs, work.gaps)
        compute_distances(c, model_words, work.gaps, work.distances[model])
        compute_local_outputs(c, model_words, work.gaps, work.local_outputs[model])
    compute_weights(c, tables.exp, work.distances, work.min_distances, work.weights)
    compute_totals(c, work.weights, work.local_outputs, work.weight_sums, work.totals)
    compute_values(c, words, tables.reciprocal, work.weight_sums, work.totals, work.values)


@compiled()
def run_lookups(
    c: Constants,
    words: Ints,
    tables: Tables,
    limits: Limits,
    work: Workspace,
    queries: Ints,
    outputs: Ints,
    flags: Ints,
) -> None:
    """Fill `outputs` and `flags` for each row of `queries`. `work` is left with the last block's values."""
    inputs, values, min_distances = work.inputs, work.values, work.min_distances
    max_input, far, low, high = limits
    block_size = len(min_distances)
    for start in range(0, len(queries), block_size):
        row_count = min(block_size, len(queries) - start)
        for row in range(row_count):
            is_clipped = False
            for index in range(c.input_count):
                code = queries[start + row, index]
                clipped_code = min(max(code, -max_input), max_input)
                inputs[index, row] = clipped_code
                is_clipped |= clipped_code != code
            flags[start + row] = _INPUT_CLIPPED if is_clipped else 0
        _evaluate_block(c, words, tables, work)
        for row in range(row_count):
            is_clamped = False
            for output in range(c.output_count):
                value = int(values[output, row])
                is_low, is_high = value < low[output], value > high[output]
                outputs[start + row, output] = low[output] if is_low else high[output] if is_high else value
                is_clamped |= is_low | is_high
            flags[start + row] |= _OUTPUT_CLAMPED if is_clamped else 0
            flags[start + row] |= _LITTLE_SUPPORT if min_distances[row] > far else 0
