"""The TMS320C30's float and integer units, bit for bit, on 40-bit register words.

Integers here have 64 bits, so `word << 32 >> 32` extends the sign of the low 32.
"""

import numpy as np

from hwlwr.arrays import Floats, Ints
from hwlwr.errors import InputError
from hwlwr.jit import compiled
from hwlwr.processors.c30 import isa
from hwlwr.processors.c30.isa import LUF, LV, UF, C, N, V, Z

__all__ = ["decode_words", "encode_words", "execute_float_op", "execute_integer_op", "float_op"]

_WORD_MASK = 0xFFFFFFFF
_ZERO, _MAX_FLOAT, _MIN_FLOAT = 0x80_00000000, 0x7F_7FFFFFFF, 0x7F_80000000


def encode_words(values: Floats, fraction_bits: int = 23) -> Ints:
    """Return the nearest 40-bit words with `fraction_bits` fraction bits. Underflow gives zero."""
    fraction, exponent = np.frexp(values)
    one = 1 << fraction_bits
    mantissa = np.rint(fraction * 2 * one).astype(np.int64)
    exponent = exponent.astype(np.int64) - 1 + (mantissa == 2 * one) - (mantissa == -one)
    mantissa = np.where(mantissa == 2 * one, one, np.where(mantissa == -one, -2 * one, mantissa))
    words = (exponent & 0xFF) << 32 | ((mantissa ^ one) << 31 - fraction_bits) & _WORD_MASK
    return np.where((mantissa == 0) | (exponent < -127), _ZERO, words)


def decode_words(words: Ints) -> Floats:
    """Return the exact values of 40-bit words."""
    exponent = (words >> 32).astype(np.int8)
    low = words.astype(np.int32).astype(float)
    values = np.ldexp(low + np.where(low < 0, -(2.0**31), 2.0**31), exponent.astype(int) - 31)
    return np.where(exponent == -128, 0.0, values)


@compiled(_nrt=False)
def _unpack_float(word: int) -> tuple[int, int]:
    """Return (M, e) such that the value of `word` is M 2^(e − 31)."""
    low, exponent = word << 32 >> 32, word << 24 >> 56
    if exponent == -128:
        return 0, exponent
    return low + (1 << 31) if low >= 0 else low - (1 << 31), exponent


@compiled(_nrt=False)
def _pack_float(mantissa: int, exponent: int) -> tuple[int, int]:
    """Normalise, rounding toward minus infinity. Returns the word and its flags."""
    if mantissa == 0:
        return _ZERO, Z
    while not -(1 << 32) <= mantissa < 1 << 32:
        mantissa, exponent = mantissa >> 1, exponent + 1
    while -(1 << 31) <= mantissa < 1 << 31:
        mantissa, exponent = mantissa << 1, exponent - 1
    if exponent > 127:
        return (_MIN_FLOAT, V | LV | N) if mantissa < 0 else (_MAX_FLOAT, V | LV)
    if exponent < -127:
        return _ZERO, UF | LUF | Z
    return (exponent & 0xFF) << 32 | (mantissa ^ 1 << 31) & _WORD_MASK, N if mantissa < 0 else 0


@compiled(_nrt=False)
def execute_float_op(op: int, a: int, b: int, status: int) -> tuple[int, int]:
    """Return the result of `a op b` (or `op b`, if unary) and the new status register."""
    cleared_status = status & ~(N | Z | V | UF)
    (mantissa_a, exponent_a), (mantissa, exponent) = _unpack_float(a), _unpack_float(b)
    if op == isa.MPYF:
        mantissa, exponent = (mantissa_a >> 8) * (mantissa >> 8) >> 15, exponent_a + exponent
    elif op == isa.ADDF or op == isa.SUBF or op == isa.CMPF:
        max_exponent = max(exponent_a, exponent)
        mantissa_a, mantissa_b = (
            mantissa_a >> min(max_exponent - exponent_a, 63),
            mantissa >> min(max_exponent - exponent, 63),
        )
        mantissa, exponent = (
            mantissa_a + mantissa_b if op == isa.ADDF else mantissa_a - mantissa_b,
            max_exponent,
        )
    elif op == isa.LDF:
        return b, cleared_status | (Z if mantissa == 0 else N if mantissa < 0 else 0)
    elif op == isa.NEGF or (op == isa.ABSF and mantissa < 0):
        mantissa = -mantissa
    elif op == isa.RND:
        word, flags = _pack_float(mantissa + 128, exponent) if mantissa else (_ZERO, UF)
        return word & ~0xFF, cleared_status | status & Z | flags & ~Z
    elif op == isa.FIX:
        if exponent > 30:
            return (
                (1 << 31, cleared_status | V | LV | N)
                if mantissa < 0
                else ((1 << 31) - 1, cleared_status | V | LV)
            )
        integer = mantissa >> min(31 - exponent, 63)
        return integer & _WORD_MASK, cleared_status | (Z if integer == 0 else N if integer < 0 else 0)
    elif op == isa.FLOAT:
        mantissa, exponent = b << 32 >> 32, 31
    elif op == isa.NORM:
        mantissa = b << 32 >> 32
        if exponent == -128 and mantissa:
            return _ZERO, cleared_status | UF | LUF
    elif op == isa.LDE:
        return _ZERO if exponent == -128 else b & ~_WORD_MASK | a & _WORD_MASK, status
    elif op == isa.LDM:
        return a & ~_WORD_MASK | b & _WORD_MASK, status
    word, flags = _pack_float(mantissa, exponent)
    return a if op == isa.CMPF else word, cleared_status | flags


@compiled(_nrt=False)
def execute_integer_op(op: int, a: int, b: int, status: int) -> tuple[int, int]:
    """Return the 32-bit result of `a op b` (or `op b`, if unary) and the new status register."""
    a, b, carry = a << 32 >> 32, b << 32 >> 32, status & C
    if op == isa.LDI:
        value = b
    elif op == isa.ADDI:
        value, carry = a + b, (a & _WORD_MASK) + (b & _WORD_MASK) >> 32
    elif op == isa.SUBI or op == isa.CMPI:
        value, carry = a - b, int(a & _WORD_MASK < b & _WORD_MASK)
    elif op == isa.MPYI:
        value = (a << 40 >> 40) * (b << 40 >> 40)
    elif op == isa.NEGI:
        value, carry = -b, int(b != 0)
    elif op == isa.ABSI:
        value = abs(b)
    elif op == isa.AND or op == isa.TSTB:
        value = a & b
    elif op == isa.ANDN:
        value = a & ~b
    elif op == isa.OR:
        value = a | b
    elif op == isa.XOR:
        value = a ^ b
    elif op == isa.NOT:
        value = ~b
    else:
        count, bits = b << 57 >> 57, a if op == isa.ASH else a & _WORD_MASK
        if count >= 0:
            value, carry = bits << count, (a & _WORD_MASK) << count >> 32 & 1
        else:
            value, carry = bits >> min(-count, 63), bits >> -count - 1 & 1
        value = value << 32 >> 32
    flags = 0 if value == value << 32 >> 32 else V | LV
    if flags and status & isa.OVM and op != isa.CMPI:
        value = -(1 << 31) if value < 0 else (1 << 31) - 1
    flags |= N if value & 1 << 31 else 0 if value & _WORD_MASK else Z
    return value & _WORD_MASK, status & ~(N | Z | V | UF | C) | flags | carry


def float_op(name: str, a: int, b: int | None = None) -> tuple[int, int]:
    """Execute one float instruction on 40-bit words. Return its result and the flags it sets (ST bits 6 to
    0).

    SUBF and CMPF compute a − b, and CMPF returns a. LDE and LDM load from b into a. Unary instructions read
    a.
    """
    if name not in isa.FLOAT_OPS:
        raise InputError(f"{name!r} is not a float instruction: use one of {', '.join(isa.FLOAT_OPS)}.")
    second = b if name in ("ADDF", "SUBF", "CMPF", "MPYF", "LDE", "LDM") else a
    if second is None or not all(isinstance(w, int | np.integer) and 0 <= w < 1 << 40 for w in (a, second)):
        raise InputError(f"{name} takes 40-bit words, not {a!r} and {b!r}.")
    return execute_float_op(isa.OPS.index(name), int(a), int(second), 0)
