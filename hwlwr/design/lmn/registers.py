"""The settings of the local model network's datapath, and their reset values."""

import math
from collections.abc import Sequence

import numpy as np

from hwlwr.design.columns import Scaling
from hwlwr.design.lmn.dimensions import LmnDimensions
from hwlwr.design.lmn.formats import DEVIATION_SHIFT_BITS, RATE_SHIFT_BITS
from hwlwr.design.register_spec import Register, create_register_array
from hwlwr.errors import InputError

__all__ = ["DEFAULT_LEARNING_RATE", "get_rate_shift", "list_lmn_register_widths", "list_lmn_registers"]

DEFAULT_LEARNING_RATE = 1 / 16


def get_rate_shift(learning_rate: float) -> int:
    """Return -log2 of the power of two that is nearest to `learning_rate`."""
    max_shift = 2**RATE_SHIFT_BITS - 1
    if not 2.0**-max_shift <= learning_rate <= 1:
        raise InputError(f"the learning rate must be from 2^-{max_shift} to 1, not {learning_rate}")
    return round(-math.log2(learning_rate))


def list_lmn_registers(
    dimensions: LmnDimensions,
    *,
    far: float | None = None,
    clamps: Sequence[tuple[float, float]] | None = None,
    learning_rate: float = DEFAULT_LEARNING_RATE,
) -> list[Register]:
    """Return the datapath's settings in address order, with reset values but without addresses.

    `far` is on the scale of `Regions.compute_distances`; None never flags. `clamps` has (low, high) for each
    output in the user's units; None means the outputs' ranges.
    """
    formats, max_code = dimensions.formats, 2 ** (dimensions.distance_bits - 1) - 1
    code = max_code if far is None else far * math.log2(math.e) * 2**formats.exp_table
    far_code = round(min(max(code, -max_code), max_code))
    description = "an answer is flagged if the smallest distance to a model exceeds this"
    limits = clamps or [(column.low, column.high) for column in dimensions.outputs]
    low, high = Scaling(dimensions.outputs, formats.output).encode(np.array(limits).T).tolist()
    registers = [
        Register("far", dimensions.distance_bits, far_code, description, signed=True),
        *create_register_array("low", formats.output, low, "lower clamp of an output", signed=True),
        *create_register_array("high", formats.output, high, "upper clamp of an output", signed=True),
    ]
    if dimensions.learning:
        description = "-log2 of the learning rate"
        registers.append(Register("rate_shift", RATE_SHIFT_BITS, get_rate_shift(learning_rate), description))
        shifts = [round(math.log2(column.code_span / 2)) for column in dimensions.outputs]
        shifts = [min(max(shift, 0), 2**DEVIATION_SHIFT_BITS - 1) for shift in shifts]
        description = "-log2 of an output's standard deviation over half the span of its codes"
        registers += create_register_array("deviation_shift", DEVIATION_SHIFT_BITS, shifts, description)
    return registers


def list_lmn_register_widths(dimensions: LmnDimensions) -> list[int]:
    """Return the widths of `list_lmn_registers`, without the cost of computing the reset values."""
    widths = [dimensions.distance_bits] + [dimensions.formats.output] * (2 * dimensions.output_count)
    if dimensions.learning:
        widths += [RATE_SHIFT_BITS] + [DEVIATION_SHIFT_BITS] * dimensions.output_count
    return widths
