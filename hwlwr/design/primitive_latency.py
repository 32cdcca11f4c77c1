"""Latencies, in cycles, of the gateware primitives that the control and any datapath use."""

__all__ = ["MULTIPLY_LATENCY", "SHIFT_LATENCY", "get_serial_divider_latency"]

MULTIPLY_LATENCY = 2  # an operand register and a product register
SHIFT_LATENCY = 3  # the stages of a barrel shifter


def get_serial_divider_latency(dividend_bits: int) -> int:
    """Return the cycles from a serial divider's start to its result: one to load, and one for each bit."""
    return 1 + dividend_bits
