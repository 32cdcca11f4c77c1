"""Runs i860 code one instruction or pair at a time, and charges each stall to its cause."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hwlwr.arrays import Floats, Ints
from hwlwr.errors import InputError
from hwlwr.jit import compiled
from hwlwr.processors.i860 import isa
from hwlwr.processors.i860.assembler import assemble
from hwlwr.processors.i860.float_units import execute_float_op
from hwlwr.processors.i860.memory import access_memory, fetch_instruction, stall_until
from hwlwr.processors.i860.state import BRANCH, FAULTS, HAZARD, LOAD_USE, MISS, NO_CODE, SCALAR, STALLS, STATE
from hwlwr.processors.i860.timing import Timing
from hwlwr.processors.machine import RETURNED, RUNNING, Machine, Words

__all__ = ["I860"]

_WORD_MASK = 0xFFFFFFFF
_HOST_RETURN_ADDRESS = 0  # the return address that ends a call
_NOT_TAKEN, _TO_HOST, _INVALID_TARGET = -1, -2, -3
_LINK_REGISTER, _STACK_POINTER = 1, 2
_BEFORE_RESET = -(1 << 30)


@compiled(_nrt=False)
def _stall_for_operands(state: Any, rules: Any, step: Any) -> None:
    """Stall until the operands and units of `step` are ready. Overlapping stalls cost the longest one."""
    op, core, result = step.float_op, step.core_op, step.result
    load_ready = max(state.r_ready[step.a], state.r_ready[step.b])
    miss_ready = max(state.r_missed[step.a], state.r_missed[step.b])
    scalar = hazard = 0
    if op:
        double_source = step.double_source
        for source in (step.src1, step.src2):
            if source >= 2:
                load_ready = max(load_ready, state.f_ready[source], state.f_ready[source + double_source])
                if state.graphics and source == state.result and not (double_source and op < isa.BITS_ADD):
                    hazard = state.result_cycle + 1 + rules.graphics_use
        writes_result = step.pipelined and result >= 2
        scalar = state.scalar_ready + (
            rules.scalar_then_pipelined if writes_result and state.scalar_ready > state.now else 0
        )
        if op == isa.MULTIPLY or op == isa.DUAL:
            hazard = max(hazard, state.multiplier_ready)
            if step.src1 == state.result >= 2 and step.factor1 == isa.SRC1 and not state.graphics:
                hazard = max(hazard, state.result_cycle + 1 + rules.multiplier_source)
        if writes_result and 0 <= result - state.stored < state.stored_words:
            hazard = max(hazard, state.store_cycle + 1 + rules.store_overwrite)
    if core == isa.FST:
        scalar = max(scalar, state.scalar_ready)
        for register in range(max(step.destination, 2), step.destination + step.words):
            load_ready = max(load_ready, state.f_ready[register])
    elif core == isa.ST:
        load_ready = max(load_ready, state.r_ready[step.destination])
        miss_ready = max(miss_ready, state.r_missed[step.destination])
    if (
        op == isa.TO_INTEGER or core == isa.IXFR or core == isa.CALL or core == isa.CALLI
    ) and state.first_word_cycle > state.now:
        miss_ready = max(miss_ready, state.first_word_cycle + rules.bus_restart)
    condition_ready = (
        state.cc_ready if core == isa.BC or core == isa.BNC or core == isa.BC_T or core == isa.BNC_T else 0
    )
    ready_cycle = max(load_ready, miss_ready, scalar, hazard, condition_ready)
    if ready_cycle > state.now:
        cause = (
            MISS
            if ready_cycle == miss_ready
            else SCALAR
            if ready_cycle == scalar
            else LOAD_USE
            if ready_cycle == load_ready
            else HAZARD
        )
        stall_until(state, ready_cycle, 0, BRANCH if ready_cycle == condition_ready else cause)


@compiled(_nrt=False)
def _update_scoreboard(state: Any, rules: Any, step: Any) -> None:
    """Record the cycles at which the float unit and the result of `step` become available."""
    op, next_cycle = step.float_op, state.now + 1
    if op == isa.TO_INTEGER:
        state.r_ready[step.result] = next_cycle + rules.integer_load_use
        return
    state.result, state.result_cycle, state.graphics = step.result, state.now, op >= isa.BITS_ADD
    double_penalty = (
        rules.double_multiply if step.double_source and (op == isa.MULTIPLY or op == isa.DUAL) else 0
    )
    state.multiplier_ready = max(state.multiplier_ready, next_cycle + double_penalty)
    if not step.pipelined and op <= isa.MULTIPLY:
        state.scalar_ready = next_cycle + rules.scalar_busy + double_penalty
    if isa.GREATER <= op <= isa.EQUAL:
        state.cc_ready = next_cycle + rules.condition_use


@compiled(_nrt=False)
def _execute_integer_op(op: int, a: int, b: int, cc: int) -> tuple[int, int]:
    """Return the result and the new condition code, for unsigned 32-bit operands."""
    signed_a, signed_b = a << 32 >> 32, b << 32 >> 32
    if op <= isa.ADDU:
        return a + b, int(signed_a + signed_b < 0 if op == isa.ADDS else a + b > _WORD_MASK)
    if op <= isa.SUBU:
        return a - b, int(signed_b > signed_a if op == isa.SUBS else b <= a)
    if op <= isa.XOR:
        value = a & b if op == isa.AND else ~a & b if op == isa.ANDNOT else a | b if op == isa.OR else a ^ b
        return value, int(value == 0)
    return b << (a & 31) if op == isa.SHL else (b if op == isa.SHR else signed_b) >> (a & 31), cc


@compiled(_nrt=False)
def _execute_branch(state: Any, rules: Any, steps: Any, step_indices: Ints, a: int, b: int, cc: int) -> int:
    """Execute the branch of the current step, and return its extra cycles."""
    step = steps[state.step]
    op, target = step.core_op, step.target
    if op <= isa.BTNE:
        if (cc != 0 if op <= isa.BNC else a == b) != (op == isa.BC or op == isa.BTE):
            return 0
        state.next = target
        return int(rules.branch_taken if op <= isa.BNC else rules.compare_branch_taken)
    if op <= isa.BNC_T and (cc != 0) != (op == isa.BC_T):
        state.next += 1
        return int(rules.delayed_not_taken)
    if op == isa.BLA:
        taken, state.lcc = state.lcc, (a << 32 >> 32) + (b << 32 >> 32) >= 0
        state.r[step.b] = a + b & _WORD_MASK
        if not taken:
            return int(rules.delayed_not_taken)
    slot = steps[state.step + 1]
    if op == isa.CALL or op == isa.CALLI:
        state.r[_LINK_REGISTER] = slot.address + (8 if slot.mode >= isa.PAIRED else 4)
        state.r_ready[_LINK_REGISTER] = state.now + 1 + rules.integer_load_use
    if op >= isa.BRI:
        word = a - isa.TEXT >> 2
        target = step_indices[word] if 0 <= word < len(step_indices) and a & 3 == 0 else _INVALID_TARGET
        if target < 0 or steps[target].mode != slot.next_mode:
            target = (
                _TO_HOST if a == _HOST_RETURN_ADDRESS and slot.next_mode == isa.SINGLE else _INVALID_TARGET
            )
        state.jump_address = a
    state.pending = target
    return int(rules.indirect_branch) if op >= isa.BRI else 0


@compiled(_nrt=False)
def _simulate_steps(
    state: Any,
    rules: Any,
    steps: Any,
    step_indices: Ints,
    memory: Words,
    cycles: Ints,
    counts: Ints,
    max_steps: int,
) -> int:
    """Run at most `max_steps` steps, add to `cycles` and `counts`, and return the status."""
    for _ in range(max_steps):
        index, start_cycle = state.next, state.now
        if not 0 <= index < len(steps):
            state.address = state.jump_address if index < 0 else isa.TEXT + 4 * len(step_indices)
            return RETURNED if index == _TO_HOST else NO_CODE
        state.step, step = index, steps[index]
        state.next = index + 1 if state.pending == _NOT_TAKEN else state.pending
        state.pending = _NOT_TAKEN
        if step.address // isa.LINE_BYTES != state.code_line:
            fetch_instruction(state, rules, step.address)
        _stall_for_operands(state, rules, step)

        # The float half goes first: it sees registers as they were, and a paired fst stores what it delivers.
        state.r[isa.IMMEDIATE] = step.immediate & _WORD_MASK
        core, a, b, cc, branch_cycles = step.core_op, state.r[step.a], state.r[step.b], state.cc, 0
        status = execute_float_op(state, step) if step.float_op else RUNNING
        if status != RUNNING:
            return status
        if core >= isa.BC:
            branch_cycles = _execute_branch(state, rules, steps, step_indices, a, b, cc)
        elif core >= isa.LD:
            status = access_memory(state, rules, step, a + b & _WORD_MASK, memory)
            if status != RUNNING:
                return status
            if step.increments:
                state.r[step.b] = a + b & _WORD_MASK
        elif core == isa.IXFR:
            state.f[step.destination] = a
            state.f_ready[step.destination] = state.now + 1 + rules.float_load_use
        elif core:
            value, condition = _execute_integer_op(core, a, b, cc)
            state.r[step.destination] = value & _WORD_MASK
            if not isa.GREATER <= step.float_op <= isa.EQUAL:
                state.cc = condition
            if core <= isa.SUBU:
                state.cc_ready = state.now + 1 + rules.condition_use
        if step.float_op:
            _update_scoreboard(state, rules, step)
        state.r[0] = state.r_ready[0] = state.r_missed[0] = state.f[0] = state.f[1] = 0
        state.stalls[BRANCH] += branch_cycles
        state.now += 1 + branch_cycles
        cycles[index] += state.now - start_cycle
        counts[index] += 1
    return RUNNING


class I860(Machine):
    """An i860 XR with a listing loaded. `call(r16=..., f8=...)` presets the bits of registers."""

    STALLS, FAULTS = STALLS, FAULTS

    def __init__(self, source: str, timing: Timing = Timing()) -> None:  # noqa: B008
        super().__init__(assemble(source), timing)
        (steps,) = self.image.tables
        starts = (steps["address"] - isa.TEXT) // 4
        self.step_indices = np.full(
            starts[-1] + 1 + (steps["mode"][-1] >= isa.PAIRED), _INVALID_TARGET, np.int64
        )
        self.step_indices[starts] = np.arange(len(steps))

    def encode(self, values: Floats) -> Words:
        return np.where(np.abs(values) < 2.0**-126, 0.0, values).astype(np.float32).view(np.uint32)

    def decode(self, words: Words) -> Floats:
        with np.errstate(invalid="ignore"):
            return words.view(np.float32).astype(float)

    def register(self, name: str) -> int:
        """Return the 32 bits of a register after a call."""
        index = self._get_register_index(name)
        return int(self.state[name[0]][index])

    def _get_register_index(self, name: str) -> int:
        if name not in {f"{file}{index}" for file in "rf" for index in range(32)}:
            raise InputError(f"{name!r} is not a register: use r0 to r31 or f0 to f31.")
        return int(name[1:])

    def _create_state(self, registers: Mapping[str, int]) -> Any:
        state = np.zeros(1, STATE)[0]
        state.pending, state.page, state.r[_LINK_REGISTER], state.r[_STACK_POINTER] = (
            _NOT_TAKEN,
            -1,
            _HOST_RETURN_ADDRESS,
            isa.STACK,
        )
        state.store_hit_cycle = _BEFORE_RESET
        for name, value in registers.items():
            index = self._get_register_index(name)
            state[name[0]][index] = value & _WORD_MASK
        state.r[0] = state.f[0] = state.f[1] = 0
        return state

    def _run_steps(self, max_steps: int) -> int:
        (steps,) = self.image.tables
        counters = self.step_cycles, self.step_counts
        status = _simulate_steps(
            self.state, self.rules, steps, self.step_indices, self.memory, *counters, max_steps
        )
        self.stall_cycles += self.state.stalls
        self.state.stalls[:] = 0
        return status
