"""Runs TMS320C30 code one instruction at a time, and charges each stall to its cause.

`state.now` is the cycle in which the next instruction would read its operands. Stalls never change results.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hwlwr.arrays import Floats, Ints
from hwlwr.errors import InputError
from hwlwr.jit import compiled
from hwlwr.processors.assembly import create_record_type
from hwlwr.processors.c30 import isa
from hwlwr.processors.c30.arithmetic import decode_words, encode_words, execute_float_op, execute_integer_op
from hwlwr.processors.c30.assembler import assemble
from hwlwr.processors.c30.timing import Timing
from hwlwr.processors.machine import MEMORY_WORDS, RETURNED, RUNNING, Machine, Words

__all__ = ["C30"]

_STALLS = ("branch", "repeat", "register conflict", "memory conflict", "external bus", "instruction fetch")
_BRANCH, _REPEAT, _REGISTER, _CONFLICT, _BUS, _FETCH = range(len(_STALLS))
_NO_MEMORY, _NO_CODE = range(RETURNED + 1, RETURNED + 3)
_PRIMARY, _EXPANSION, _ON_CHIP, _UNMAPPED = range(4)
_NOT_REPEATING, _REPEAT_FIRST, _REPEAT_FETCHED = range(3)  # the states of RPTS
_ADDRESS_MASK, _WORD_MASK = MEMORY_WORDS - 1, 0xFFFFFFFF
_HOST_RETURN_ADDRESS = 0  # the return address that ends a call

_STATE = create_record_type(
    "now step address pc delay_slots branch_target repeating stores bank recent_segment",
    registers=(np.int64, 32),
    group_ready_cycle=(np.int64, 3),
    bus_free_cycle=(np.int64, 2),
    write_end_cycle=(np.int64, 2),
    tags=(np.int64, 2),
    valid_bits=(np.int64, 2),
)


@compiled(_nrt=False)
def _get_region(address: int) -> int:
    if address < isa.EXPANSION or address >= isa.RAM_END:
        return _PRIMARY
    return _ON_CHIP if address >= isa.RAM else _EXPANSION if address < isa.EXPANSION_END else _UNMAPPED


@compiled(_nrt=False)
def _acquire_bus(state: Any, rules: Any, address: int, writing: bool) -> int:
    """Acquire the external bus that serves `address`, and return the pipeline's stall cycles."""
    bus = _get_region(address)
    wait_states: int = rules.wait_states if bus == _PRIMARY else rules.expansion_wait_states
    if writing:  # a cycle later than a read, and the pipeline does not wait for it to end
        start: int = max(state.now + 1, state.bus_free_cycle[bus])
        state.bus_free_cycle[bus] = state.write_end_cycle[bus] = start + rules.external_write + wait_states
        return int(start - state.now - 1)
    start = max(state.now, state.bus_free_cycle[bus])
    if start == state.write_end_cycle[bus]:
        wait_states += rules.read_after_write
    if rules.bank_switch and bus == _PRIMARY:
        bank = address // max(rules.bank_words, 1)
        if bank != state.bank:
            wait_states += rules.bank_switch
        state.bank = bank
    state.bus_free_cycle[bus] = start + wait_states + 1
    return int(start + wait_states - state.now)


@compiled(_nrt=False)
def _access_cache(state: Any, address: int) -> bool:
    """Return whether the instruction at `address` hits in the cache. A miss loads it, unless frozen."""
    status = state.registers[isa.ST]
    if not status & isa.CACHE_ENABLE:
        return False
    tag, bit, frozen = address >> 5, 1 << (address & 31), status & isa.CACHE_FREEZE
    segment = 0 if state.tags[0] == tag else 1 if state.tags[1] == tag else -1
    hit = segment >= 0 and state.valid_bits[segment] & bit != 0
    if not frozen:
        if segment < 0:
            segment = 1 - state.recent_segment
            state.tags[segment], state.valid_bits[segment] = tag, 0
        state.recent_segment = segment
        state.valid_bits[segment] |= bit
    return bool(hit)


@compiled(_nrt=False)
def _compute_address(state: Any, access: Any) -> tuple[int, int]:
    """Return the address of a memory operand and the next value of its base register."""
    base: int = state.registers[access.base] & _WORD_MASK
    if access.mode == isa.DIRECT:
        return (base & 0xFF) << 16 | access.displacement, base
    step = access.sign * (state.registers[access.index] << 32 >> 32 if access.index else access.displacement)
    next_base: int = base + step
    if access.mode == isa.CIRCULAR:
        size, alignment = state.registers[isa.BK] & 0xFFFF, 1
        while alignment <= size:
            alignment *= 2
        index = (base & alignment - 1) + step
        next_base = (base & -alignment) + (
            index - size if index >= size else index + size if index < 0 else index
        )
    elif access.mode == isa.REVERSED:
        next_base, carry = base, step & _ADDRESS_MASK
        while carry:
            next_base, carry = next_base ^ carry, (next_base & carry) >> 1
    return (next_base if access.before else base) & _ADDRESS_MASK, next_base & _WORD_MASK


@compiled(_nrt=False)
def _move_data(state: Any, rules: Any, access: Any, address: int, memory: Words, slot: int) -> int:
    """Perform one load or store, and return its bus stall cycles."""
    writing = access.kind >= isa.WRITE_INTEGER
    shift = 8 if access.kind == isa.READ_FLOAT or access.kind == isa.WRITE_FLOAT else 0
    if writing:
        memory[address] = state.registers[access.source] >> shift & _WORD_MASK
    else:
        state.registers[slot] = np.int64(memory[address]) << shift
    stall = 0 if _get_region(address) == _ON_CHIP else _acquire_bus(state, rules, address, writing)
    state.now += stall
    return stall


@compiled(_nrt=False)
def _execute_operation(state: Any, operation: Any) -> tuple[int, int]:
    """Return the new values of the destination register and of the status register."""
    a, b, status = state.registers[operation.a], state.registers[operation.b], state.registers[isa.ST]
    value, status = (
        execute_float_op(operation.op, a, b, status)
        if operation.op < isa.LDI
        else execute_integer_op(operation.op, a, b, status)
    )
    if operation.op >= isa.LDI or operation.op == isa.FIX:
        value |= state.registers[operation.destination] & ~_WORD_MASK
    return value, status


@compiled(_nrt=False)
def _execute_control(state: Any, rules: Any, step: Any, condition_met: bool, memory: Words) -> int:
    """Execute a branch, call, return or repeat, and return its extra cycles.

    `state.pc` must already address the next instruction.
    """
    registers = state.registers
    target = registers[step.target] & _ADDRESS_MASK
    if step.control >= isa.REPEAT_SINGLE:
        state.repeating = _REPEAT_FIRST if step.control == isa.REPEAT_SINGLE else _NOT_REPEATING
        if state.repeating:
            registers[isa.RC], target = registers[step.target] & _WORD_MASK, state.pc
        registers[isa.RS], registers[isa.RE] = state.pc, target
        registers[isa.ST] |= isa.RM
        return int(rules.repeat)
    if step.counter:
        count = registers[step.counter] - 1 & _ADDRESS_MASK
        registers[step.counter] = registers[step.counter] & ~_ADDRESS_MASK | count
        condition_met = condition_met and count < MEMORY_WORDS // 2
    if step.delayed:
        if condition_met:
            state.branch_target, state.delay_slots = target, 4
        return 0
    if condition_met:
        if step.control == isa.RETURN:
            target = memory[registers[isa.SP] & _ADDRESS_MASK] & _ADDRESS_MASK
            registers[isa.SP] = registers[isa.SP] - 1 & _WORD_MASK
        elif step.control >= isa.CALL:
            registers[isa.SP] = registers[isa.SP] + 1 & _WORD_MASK
            memory[registers[isa.SP] & _ADDRESS_MASK] = state.pc
        state.pc = target
    if step.control == isa.CONDITIONAL_CALL:
        return int(rules.conditional_call)
    return int(rules.branch if step.control == isa.BRANCH else rules.jump)


@compiled(_nrt=False)
def _simulate_steps(
    state: Any,
    rules: Any,
    steps: Any,
    operations: Any,
    accesses: Any,
    step_indices: Any,
    memory: Words,
    cycles: Ints,
    counts: Ints,
    stalls: Ints,
    max_steps: int,
) -> int:
    """Run at most `max_steps` steps, add to the three counter arrays, and return the status."""
    registers = state.registers
    for _ in range(max_steps):
        pc, start_cycle = state.pc, state.now
        index = step_indices[pc] - 1
        if index < 0:
            state.address = pc
            return RETURNED if pc == _HOST_RETURN_ADDRESS else _NO_CODE
        state.step, step = index, steps[index]
        registers[isa.IMMEDIATE] = step.immediate

        fetching = state.repeating != _REPEAT_FETCHED  # RPTS fetches its instruction once
        if state.repeating == _REPEAT_FIRST:
            state.repeating = _REPEAT_FETCHED
        if fetching and _get_region(pc) != _ON_CHIP and not _access_cache(state, pc):
            stall = _acquire_bus(state, rules, pc, False)
            stalls[_FETCH] += stall
            state.now += stall
        if step.uses:
            group = step.uses >> 1
            stall = max(state.group_ready_cycle[group] - state.now, 0)
            stalls[_REGISTER] += stall
            state.now += stall

        stores = 0
        if step.accesses:
            first_access, second_access, has_two_accesses = (
                accesses[2 * index],
                accesses[2 * index + 1],
                step.accesses == 2,
            )
            first_address, first_base = _compute_address(state, first_access)
            second_address = first_address
            if has_two_accesses:
                second_address, second_base = _compute_address(state, second_access)
            if first_access.kind != isa.NO_ACCESS:
                if _get_region(first_address) == _UNMAPPED or _get_region(second_address) == _UNMAPPED:
                    state.address = (
                        first_address if _get_region(first_address) == _UNMAPPED else second_address
                    )
                    return _NO_MEMORY
                stores = (first_access.kind >= isa.WRITE_INTEGER) + (
                    has_two_accesses and second_access.kind >= isa.WRITE_INTEGER
                )
                reads = step.accesses - stores
                stall = rules.store_then_reads if state.now == start_cycle and state.stores + reads > 2 else 0
                if (
                    reads == 2
                    and _get_region(first_address) != _ON_CHIP
                    and _get_region(second_address) == _ON_CHIP
                ):
                    stall += rules.external_first
                if (
                    has_two_accesses
                    and fetching
                    and _get_region(pc) == _ON_CHIP
                    and pc >> 10 == first_address >> 10 == second_address >> 10
                ):
                    stall += rules.fetch_conflict
                stalls[_CONFLICT] += stall
                state.now += stall
                stalls[_BUS] += _move_data(
                    state, rules, first_access, first_address, memory, isa.MEMORY_OPERAND
                )
                if has_two_accesses:
                    stalls[_BUS] += _move_data(
                        state, rules, second_access, second_address, memory, isa.MEMORY_OPERAND + 1
                    )
                    if second_access.updates:
                        registers[second_access.base] = second_base
            if first_access.updates:
                registers[first_access.base] = first_base
        state.stores = stores

        condition_met = (registers[isa.ST] & step.condition & 0x7F != 0) != (step.condition >= isa.INVERTED)
        if step.operations and condition_met:
            operation = operations[2 * index]
            value, status = _execute_operation(state, operation)
            if step.operations == 2:
                second_operation = operations[2 * index + 1]
                registers[second_operation.destination], other_status = _execute_operation(
                    state, second_operation
                )
                status = (status | other_status) & ~(isa.N | isa.Z)
            if step.flags and (operation.destination < 8 or operation.destination == isa.DISCARD):
                registers[isa.ST] = status
            registers[operation.destination] = value

        state.now += 1
        if step.writes or step.reads:
            for group in range(3):
                delay = rules.stack_read if 1 << group == isa.STACK_GROUP else rules.register_read
                delay = (
                    rules.register_write if step.writes >> group & 1 else delay * (step.reads >> group & 1)
                )
                state.group_ready_cycle[group] = max(state.group_ready_cycle[group], state.now + delay)
        state.pc = pc + 1 & _ADDRESS_MASK
        if step.control:
            stall = _execute_control(state, rules, step, condition_met, memory)
            stalls[_REPEAT if step.control >= isa.REPEAT_SINGLE else _BRANCH] += stall
            state.now += stall
        elif registers[isa.ST] & isa.RM and pc == registers[isa.RE]:
            registers[isa.RC] = registers[isa.RC] - 1 & _WORD_MASK
            if registers[isa.RC] < 1 << 31:
                state.pc = registers[isa.RS] & _ADDRESS_MASK
            else:
                registers[isa.ST] &= ~isa.RM
                state.repeating = _NOT_REPEATING
        if state.delay_slots:
            state.delay_slots -= 1
            if state.delay_slots == 0:
                state.pc = state.branch_target
        cycles[index] += state.now - start_cycle
        counts[index] += 1
    return RUNNING


class C30(Machine):
    """A TMS320C30 with a listing loaded. `call(AR0=...)` presets registers; the stack is the top of RAM1."""

    STALLS = _STALLS
    FAULTS: Mapping[int, str] = {  # type: ignore[misc]
        _NO_MEMORY: "there is no memory at address {:06X}h",
        _NO_CODE: "execution went on to {:06X}h, which holds no instruction (end with RETS)",
    }

    def __init__(self, source: str, timing: Timing = Timing()) -> None:  # noqa: B008
        super().__init__(assemble(source), timing)
        self.step_indices = np.zeros(MEMORY_WORDS, np.int32)
        self.step_indices[[step.address for step in self.image.steps]] = np.arange(len(self.image.steps)) + 1

    def encode(self, values: Floats) -> Words:
        return (encode_words(values) >> 8).astype(np.uint32)

    def decode(self, words: Words) -> Floats:
        return decode_words(words.astype(np.int64) << 8)

    def register(self, name: str) -> int:
        """Return a register's value after a call: 40 bits for R0 to R7, else 32."""
        return int(self.state.registers[self._get_register_index(name)])

    def _get_register_index(self, name: str) -> int:
        if name not in isa.REGISTERS:
            raise InputError(f"{name!r} is not a register: use one of {', '.join(isa.REGISTERS)}.")
        return isa.REGISTERS.index(name)

    def _create_state(self, registers: Mapping[str, int]) -> Any:
        state = np.zeros(1, _STATE)[0]
        state.pc = self.image.steps[0].address
        state.tags[:] = state.write_end_cycle[:] = -1
        state.registers[isa.SP], self.memory[isa.STACK] = isa.STACK, _HOST_RETURN_ADDRESS
        for name, value in registers.items():
            index = self._get_register_index(name)
            state.registers[index] = value % (1 << (40 if index < 8 else 32))
        return state

    def _run_steps(self, max_steps: int) -> int:
        steps, operations, accesses = self.image.tables
        counters = self.step_cycles, self.step_counts, self.stall_cycles
        return _simulate_steps(
            self.state,
            self.rules,
            steps,
            operations,
            accesses,
            self.step_indices,
            self.memory,
            *counters,
            max_steps,
        )
