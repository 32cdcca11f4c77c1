"""Each rounding and saturation equals its arithmetic definition, for every input of the listed widths."""

import pytest
from amaranth import Const, Mux, signed

from hwlwr.design.primitive_latency import SHIFT_LATENCY
from hwlwr.gateware.lib import rounding
from hwlwr.gateware.lib.pipeline import Pipeline
from sim.formal.prover import SWEEPING, Proof, inject_fault

# (input bits, result bits)
SMALL_WIDTHS = [(width, bits) for width in range(1, 6) for bits in range(1, 6)]
LARGE_WIDTHS = [(19, 18), (36, 18), (37, 32), (66, 34), (18, 32)]


def clamp_to_range(value, low, high):
    return Mux(value < low, low, Mux(value > high, high, value))


def clamp_to_width(value, bits):
    return clamp_to_range(value, -(1 << bits - 1), (1 << bits - 1) - 1)


def shift_to_nearest_even(value, shift_amount):
    floor = value >> shift_amount
    twice_remainder, step = value - (floor << shift_amount) << 1, Const(1) << shift_amount
    return floor + ((twice_remainder > step) | (twice_remainder == step) & floor[0])


def shift_with_sticky_bit(value, shift_amount):
    floor = value >> shift_amount
    return floor | (floor << shift_amount != value)


def create_narrowing_proof(*, include_large):
    proof = Proof(SWEEPING)
    for width, bits in SMALL_WIDTHS + (LARGE_WIDTHS if include_large else []):
        value = proof.add_input(signed(width))
        saturated = clamp_to_width(value, bits)
        proof.add_assertion(
            "resize_signed", rounding.resize_signed(value, bits) == value, when=saturated == value
        )
        proof.add_assertion("saturate_signed", rounding.saturate_signed(value, bits) == saturated)
        expected = clamp_to_range(value, 0, 2**bits - 1)
        proof.add_assertion(
            "saturate_unsigned", rounding.saturate_unsigned(value, bits) == expected, when=value >= 0
        )
        proof.add_assertion(
            "sticky", rounding.shift_right_sticky(value, bits) == shift_with_sticky_bit(value, bits)
        )
        proof.add_assertion("sticky", rounding.shift_right_sticky(value, 1 - bits) == value << bits - 1)
    for width in [3, 4, 5, 6] + ([20, 28, 34] if include_large else []):
        value = proof.add_input(signed(width))
        rounded = shift_to_nearest_even(value, 2)
        proof.add_assertion("round_even", rounding.round_even(value) == rounded)
        saturated = clamp_to_width(rounded, width - 2)
        proof.add_assertion("round and saturate", rounding.round_even(value, saturate=True) == saturated)
    return proof


def create_shifter_proof(*, include_large):
    """Also covers the chain that the core uses: a sticky shift, saturation, and one rounding."""
    proof = Proof(SWEEPING)
    valid = proof.add_counter(SHIFT_LATENCY, step=1, clear=0) == SHIFT_LATENCY
    for width, amount_bits, bits in [(5, 1, 2), (6, 2, 3), (9, 4, 4)] + (
        [(38, 5, 18)] if include_large else []
    ):
        value, amount = proof.add_input(signed(width)), proof.add_input(amount_bits)
        floor = rounding.shift_right(Pipeline(proof.m), value, amount, sticky=False)
        sticky = rounding.shift_right(Pipeline(proof.m), value, amount, sticky=True)
        for _ in range(SHIFT_LATENCY):
            value, amount = proof.add_register(value), proof.add_register(amount)
        correct = (floor == value >> amount) & (sticky == shift_with_sticky_bit(value, amount))
        proof.add_assertion("shift_right", correct, when=valid)
        rounded = rounding.round_even(rounding.saturate_signed(sticky, bits + 2), saturate=True)
        expected = clamp_to_width(shift_to_nearest_even(value, amount + 2), bits)
        proof.add_assertion("one rounding", rounded == expected, when=valid)
    return proof


@pytest.mark.parametrize("create_proof", [create_narrowing_proof, create_shifter_proof])
def test_circuit_matches_definition_on_every_input(create_proof):
    assert create_proof(include_large=True).find_counterexample() is None


@pytest.mark.parametrize(
    "create_proof, original, replacement, assertions",
    [
        (create_narrowing_proof, "top = value[bits - 1 :]", "top = value[bits:]", {"saturate_signed"}),
        (create_narrowing_proof, "(value[0] | value[2])", "1", {"round_even", "round and saturate"}),
        (
            create_shifter_proof,
            "value[: shift_amount + 1].any()",
            "value[1 : shift_amount + 1].any()",
            {"shift_right", "one rounding"},
        ),
    ],
)
def test_proof_detects_injected_fault(monkeypatch, create_proof, original, replacement, assertions):
    inject_fault(monkeypatch, rounding, original, replacement)
    assert create_proof(include_large=False).find_counterexample() in assertions
