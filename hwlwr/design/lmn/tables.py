"""The exp2 and reciprocal tables, shared by the fixed-point model and the gateware."""

import math
from functools import cache

from hwlwr.design.lmn.formats import LmnFormats

__all__ = ["create_exp_table", "create_reciprocal_table"]


@cache
def create_exp_table(formats: LmnFormats) -> tuple[int, ...]:
    """Return the weight 2**-f for each fraction f of a distance. It is exactly 1 at 0."""
    size = 1 << formats.exp_table
    return tuple(round(math.exp2(formats.weight_fraction - index / size)) for index in range(size))


@cache
def create_reciprocal_table(formats: LmnFormats) -> tuple[int, ...]:
    """Return 1/m at the middle of each interval of m in [1, 2), with `operand` - 1 fraction bits."""
    size, one = 1 << formats.reciprocal_table, 1 << formats.operand - 1
    return tuple(min(round(one * size / (size + index + 0.5)), one - 1) for index in range(size))
