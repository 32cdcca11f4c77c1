"""The fields of the payloads on the core's ports, as lists of signed widths, least significant first."""

from hwlwr.design.base_design import BaseDesign
from hwlwr.design.design import Design

__all__ = [
    "EXPONENT_BITS",
    "count_confidence_values",
    "count_slopes",
    "get_confidence_widths",
    "get_input_widths",
    "get_mantissa_bits",
    "get_output_widths",
    "get_sample_widths",
]

EXPONENT_BITS = 8  # of a confidence value


def get_input_widths(design: BaseDesign) -> list[int]:
    """Return the fields of `query_x` and `sample_x`."""
    return [design.formats.sample] * len(design.inputs)


def get_output_widths(design: BaseDesign) -> list[int]:
    """Return the fields of `answer_y` and `sample_y`."""
    return [design.formats.output] * len(design.outputs)


def get_sample_widths(design: BaseDesign) -> list[int]:
    """Return the columns of a stored sample: the inputs, then the outputs."""
    return get_input_widths(design) + get_output_widths(design)


def count_confidence_values(design: BaseDesign) -> int:
    """Return the confidence values in an answer: the support, the pivot and each output's residual, or 0."""
    return 2 + len(design.outputs) if design.confidence else 0


def get_mantissa_bits(design: BaseDesign) -> int:
    """Return the width of a confidence value's mantissa; 0 for an algorithm that has no such values."""
    return design.formats.solver if isinstance(design, Design) else 0


def get_confidence_widths(design: BaseDesign) -> list[int]:
    """Return the fields of `answer_confidence`: a mantissa and an exponent for each confidence value."""
    return [get_mantissa_bits(design), EXPONENT_BITS] * count_confidence_values(design)


def count_slopes(design: BaseDesign) -> int:
    """Return the transfers on `slope_data` for each answer: one for each output and input, or 0."""
    return len(design.outputs) * len(design.inputs) if design.slopes else 0
