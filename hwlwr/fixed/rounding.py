"""Rounding, saturation and bit operations for the compiled stages.

The scan and accumulate stages form their products in float64, where vector units multiply fastest. The
limits on word lengths keep every such value below 2**53, so each operation is exact.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from hwlwr.jit import compiled

__all__ = [
    "ALIGNED_BITS",
    "Int32s",
    "bit_length",
    "get_float_bits",
    "get_power_of_two",
    "kernel",
    "saturate_signed",
    "shift_floor",
    "shift_round",
]

Int32s = NDArray[np.int32]
ALIGNED_BITS = 31  # codes are stored left-aligned to this width, so any difference fits a 32-bit vector lane

# Sums may be reordered and fused, as nothing rounds. Stages allocate nothing, so they count no references.
kernel = compiled(fastmath={"reassoc", "contract", "nnan", "ninf", "nsz"}, _nrt=False)


@intrinsic  # type: ignore[untyped-decorator]
def bit_length(_: Any, value: Any) -> Any:
    """`int.bit_length` of a non-negative int64, for compiled code."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        leading_zeros = builder.ctlz(arguments[0], context.get_constant(types.boolean, False))
        return builder.sub(context.get_constant(types.int64, 64), leading_zeros)

    return types.int64(types.int64), generate_code


@kernel
def get_float_bits(value: float) -> int:
    """Return the IEEE 754 encoding, whose fields give a leading-zero count and a normalised mantissa."""
    return np.float64(value).view(np.int64)  # type: ignore[return-value]


@kernel
def get_power_of_two(exponent: int) -> float:
    """Return 2.0**exponent, for an exponent in the normal range of float64."""
    return np.int64((exponent + 1023) << 52).view(np.float64)


@kernel
def saturate_signed(value: int, bits: int) -> int:
    """Clamp `value` to the range of a two's complement word of `bits` bits."""
    return min(max(value, -(1 << bits - 1)), (1 << bits - 1) - 1)


@kernel
def shift_floor(value: int, shift_amount: int) -> int:
    """Return floor(value × 2**shift_amount), which must fit an int64."""
    return value << min(shift_amount, 63) if shift_amount >= 0 else value >> min(-shift_amount, 63)


@kernel
def shift_round(value: int, shift_amount: int, bits: int) -> int:
    """Return value × 2**shift_amount, rounded half to even and saturated to `bits` signed bits."""
    limit = get_power_of_two(bits - 1)
    return int(min(max(np.rint(value * get_power_of_two(shift_amount)), -limit), limit - 1))
