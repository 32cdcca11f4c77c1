"""The i860's adder, multiplier and graphics unit: IEEE arithmetic to nearest, with underflow flushed.

A pipeline moves one stage for each instruction of its unit. An undefined value in it is NaN, which is
harmless until an instruction reads it from a register.
"""

import math
from typing import Any

import numpy as np

from hwlwr.jit import compiled
from hwlwr.processors.i860 import isa
from hwlwr.processors.i860.state import BAD_OPERAND, NO_SEED
from hwlwr.processors.machine import RUNNING

__all__ = ["execute_float_op"]

_ADDER, _MULTIPLIER = 0, 3  # where each unit's stages start
_MIN_NORMAL_SINGLE, _MIN_NORMAL_DOUBLE = 2.0**-126, 2.0**-1022
_SEED_BITS = -(1 << 44)  # a double's sign, exponent and first 8 fraction bits


@compiled(_nrt=False)
def _get_bits(state: Any, register: int, double: int) -> int:
    low = np.int64(state.f[register])
    return int(low | np.int64(state.f[register + 1]) << 32 if double else low)


@compiled(_nrt=False)
def _set_bits(state: Any, register: int, double: int, bits: int) -> None:
    if register >= 2:
        state.f[register & ~double] = bits & 0xFFFFFFFF
        if double:
            state.f[register | 1] = bits >> 32 & 0xFFFFFFFF


@compiled(_nrt=False)
def _read_float(state: Any, register: int, double: int) -> float:
    """Return a register's value, or NaN if reading it would trap."""
    bits = _get_bits(state, register, double)
    value = float(np.int64(bits).view(np.float64)) if double else float(np.uint32(bits).view(np.float32))
    return (
        value
        if value == 0 or (_MIN_NORMAL_DOUBLE if double else _MIN_NORMAL_SINGLE) <= abs(value) < math.inf
        else math.nan
    )


@compiled(_nrt=False)
def _write_float(state: Any, register: int, double: int, value: float) -> None:
    bits = np.float64(value).view(np.int64) if double else np.int64(np.float32(value).view(np.uint32))
    _set_bits(state, register, double, int(bits))


@compiled(_nrt=False)
def _round_float(value: float, double: int) -> float:
    value = value if double else np.float64(np.float32(value))
    return 0.0 if abs(value) < (_MIN_NORMAL_DOUBLE if double else _MIN_NORMAL_SINGLE) else value


@compiled(_nrt=False)
def _truncate_seed(value: float) -> float:
    """Truncate `value` to 8 fraction bits. This substitutes for the chip's seed tables, which are unknown."""
    return float(np.int64(np.float64(value).view(np.int64) & _SEED_BITS).view(np.float64))


@compiled(_nrt=False)
def _push_pipeline(state: Any, unit: int, value: float, double: int) -> None:
    for stage in (unit + 2, unit + 1):
        state.stages[stage], state.doubles[stage] = state.stages[stage - 1], state.doubles[stage - 1]
    state.stages[unit], state.doubles[unit] = value, double


@compiled(_nrt=False)
def execute_float_op(state: Any, step: Any) -> int:
    """Execute the float half of `step`, and return `RUNNING` or a fault."""
    op, double_source, double = step.float_op, step.double_source, step.double_result
    if op >= isa.BITS_ADD:
        first, second = _get_bits(state, step.src1, double_source), _get_bits(state, step.src2, double_source)
        if op == isa.TO_INTEGER:
            state.r[step.result] = first
        else:
            _set_bits(
                state, step.result, double_source, first + second if op == isa.BITS_ADD else first - second
            )
        return RUNNING

    paths, last_multiply = state.paths, _MULTIPLIER + 2 - double_source  # a double multiply has two stages
    unit = _ADDER if op < isa.MULTIPLY else _MULTIPLIER
    if step.pipelined:  # the result leaves first, so a source can be the value just delivered
        leaving = last_multiply if op == isa.MULTIPLY or step.delivers == isa.M else _ADDER + 2
        _write_float(state, step.result, state.doubles[leaving], state.stages[leaving])
    a, b = _read_float(state, step.src1, double_source), _read_float(state, step.src2, double_source)
    if math.isnan(a) or math.isnan(b):
        state.address = step.src1 if math.isnan(a) else step.src2
        return BAD_OPERAND

    if op == isa.DUAL:
        paths[isa.SRC1], paths[isa.SRC2] = a, b
        paths[isa.A], paths[isa.M] = state.stages[_ADDER + 2], state.stages[last_multiply]
        term = -paths[step.term2] if step.subtracts else paths[step.term2]
        _push_pipeline(state, _ADDER, _round_float(paths[step.term1] + term, double), double)
        value = paths[step.factor1] * paths[step.factor2]
        if step.loads_t:
            paths[isa.T] = paths[isa.M]
        if step.loads_k:
            paths[step.factor1] = a
    elif op == isa.MULTIPLY:
        value = a * b
    elif op <= isa.MOVE:
        value = a + b if op == isa.ADD else a - b if op == isa.SUBTRACT else a
    elif op <= isa.TRUNCATE:  # the integer is stored in the low word of a double
        integer = min(max(np.rint(a) if op == isa.FIX else np.trunc(a), -(2.0**31)), 2.0**31 - 1)
        value = float(np.int64(np.int64(integer) & 0xFFFFFFFF | 1 << 62).view(np.float64))
    elif op <= isa.EQUAL:
        state.cc, value = a == b if op == isa.EQUAL else a > b, math.nan
    elif b == 0 or (op == isa.ROOT and b < 0):
        return NO_SEED
    else:
        value = _truncate_seed(
            1 / (_truncate_seed(b) if op == isa.RECIPROCAL else math.sqrt(_truncate_seed(b)))
        )

    value = _round_float(value, double)
    if step.pipelined:
        _push_pipeline(state, unit, value, double)
    else:
        _write_float(state, step.result, double, value)
        for stage in range(unit, unit + 3):  # a scalar operation invalidates its unit's pipeline
            state.stages[stage], state.doubles[stage] = math.nan, double
    return RUNNING
