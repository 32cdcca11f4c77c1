import csv
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hwlwr.errors import InputError
from hwlwr.processors.c30 import float_op
from hwlwr.processors.c30.arithmetic import decode_words, encode_words

FLOAT_WORDS = st.builds(lambda e, m: (e & 0xFF) << 32 | m, st.integers(-40, 40), st.integers(0, 2**32 - 1))


def decode_exact(word):
    exponent = (word >> 32) - 256 * (word >> 39)
    fraction = Fraction(word & 0x7FFFFFFF, 2**31)
    return 0 if exponent == -128 else (fraction + (-2 if word >> 31 & 1 else 1)) * Fraction(2) ** exponent


def test_float_op_matches_published_vectors(shared):
    with open(shared / "truth" / "c30_float_vectors.csv") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 2000
    for row in rows:
        emulator, guide = (row["result"], row["flags"]), (row["alt_result"], row["alt_flags"])
        result, flags = float_op(row["op"], int(row["a"], 16), int(row["b"], 16) if row["b"] else None)
        assert (f"{result:010X}", f"{flags:02X}") == (guide if row["dispute"] else emulator), row


@given(FLOAT_WORDS, FLOAT_WORDS)
def test_multiply_truncates_product_of_singles(a, b):
    exact, result = decode_exact(a & ~0xFF) * decode_exact(b & ~0xFF), float_op("MPYF", a, b)[0]
    assert 0 <= exact - decode_exact(result) < abs(exact) / 2**31


@given(FLOAT_WORDS, FLOAT_WORDS)
def test_add_truncates_below_larger_operand_lsb(a, b):
    unit = Fraction(2) ** (max((w >> 32) - 256 * (w >> 39) for w in (a, b)) - 31)
    assert 0 <= decode_exact(a) + decode_exact(b) - decode_exact(float_op("ADDF", a, b)[0]) < 2 * unit


@given(FLOAT_WORDS)
def test_fix_floors_and_saturates(a):
    assert float_op("FIX", a)[0] == min(max(math.floor(decode_exact(a)), -(2**31)), 2**31 - 1) % 2**32


def test_encode_words_matches_known_encodings():
    values = np.array([1.0, 2.0, 0.5, -1.0, -2.0, 0.0, 1e-50, 2 - 1e-9])
    singles = [0, 0x01000000, 0xFF000000, 0xFF800000, 0x00800000, 0x80000000, 0x80000000, 0x01000000]
    assert (encode_words(values) >> 8).tolist() == singles


@given(st.floats(2.0**-100, 2.0**100, width=32), st.sampled_from([-1, 1]))
def test_ieee_single_converts_exactly(magnitude, sign):
    word = encode_words(np.array([sign * magnitude]))
    assert decode_exact(int(word[0])) == sign * magnitude == decode_words(word)[0]


@pytest.mark.parametrize("call", [("DIVF", 0, 0), ("ADDF", 0), ("ADDF", 1 << 40, 0), ("NEGF", 1.5)])
def test_float_op_rejects_invalid_arguments(call):
    with pytest.raises(InputError):
        float_op(*call)
