"""The i860's caches and bus. The caches store only tags: they affect timing, never values."""

from typing import Any

from hwlwr.jit import compiled
from hwlwr.processors.i860 import isa
from hwlwr.processors.i860.state import BUS, FETCH, HAZARD, MISALIGNED, MISS, NO_MEMORY
from hwlwr.processors.machine import RUNNING, Words

__all__ = ["access_memory", "fetch_instruction", "stall_until"]

_TRANSFERS = isa.LINE_BYTES // 8


@compiled(_nrt=False)
def stall_until(state: Any, ready_cycle: int, restart_cycles: int, cause: int) -> None:
    """If `ready_cycle` is in the future, stall until `restart_cycles` after it and charge that to `cause`."""
    if ready_cycle > state.now:
        state.stalls[cause] += ready_cycle + restart_cycles - state.now
        state.now = ready_cycle + restart_cycles


@compiled(_nrt=False)
def _request_transfers(
    state: Any, rules: Any, address: int, transfer_count: int, transfer_cycles: int
) -> int:
    """Queue bus transfers, and return the cycle at which the first ends.

    Three requests can be outstanding and a fourth queued.
    """
    stall_until(state, state.request_done[state.requests & 3], 0, BUS)
    page = address // max(rules.page_bytes, 1)
    start: int = max(state.now, state.bus_free_cycle) + (rules.page_change if page != state.page else 0)
    state.page = page
    state.bus_free_cycle = state.request_done[state.requests & 3] = start + transfer_count * transfer_cycles
    state.requests += 1
    return start + transfer_cycles


@compiled(_nrt=False)
def _buffer_write(state: Any, rules: Any, address: int, transfer_count: int) -> None:
    """Queue a write in one of the two write buffers. Stalls while both are full."""
    stall_until(state, state.write_done[state.writes & 1], rules.bus_restart, BUS)
    _request_transfers(state, rules, address, transfer_count, rules.write_transfer)
    state.write_done[state.writes & 1] = state.bus_free_cycle
    state.writes += 1


@compiled(_nrt=False)
def _select_victim(state: Any, set_start: int) -> int:
    """Return the way to replace in the set at `set_start`: an empty way, else a pseudo-random one."""
    if state.lines[set_start + 1] == 0:
        return set_start + int(state.lines[set_start] != 0)
    state.random = state.random * 1103515245 + 12345 & 0x7FFFFFFF
    return set_start + int(state.random >> 30)


@compiled(_nrt=False)
def fetch_instruction(state: Any, rules: Any, address: int) -> None:
    """Access the instruction cache at `address`. A miss stalls until the whole line is filled."""
    line = state.code_line = address // isa.LINE_BYTES
    set_start = isa.DATA_LINES + 2 * line % isa.CODE_LINES
    if state.lines[set_start] != line + 1 and state.lines[set_start + 1] != line + 1:
        state.lines[_select_victim(state, set_start)] = line + 1
        _request_transfers(state, rules, address, _TRANSFERS, rules.read_transfer)
        stall_until(state, state.bus_free_cycle, 0, FETCH)


@compiled(_nrt=False)
def access_memory(state: Any, rules: Any, step: Any, address: int, memory: Words) -> int:
    """Execute the load or store of `step` at `address`, and return `RUNNING` or a fault."""
    op, words, register = step.core_op, step.words, step.destination
    state.address = address
    if address & 4 * words - 1:
        return MISALIGNED
    if address >= isa.MEMORY_BYTES:
        return NO_MEMORY
    stall_until(state, state.fill_cycle, rules.bus_restart, MISS)
    line, word_index = address // isa.LINE_BYTES, address >> 2
    set_start = 2 * line % isa.DATA_LINES
    way = (
        set_start
        if state.lines[set_start] == line + 1
        else set_start + 1
        if state.lines[set_start + 1] == line + 1
        else -1
    )

    if op >= isa.ST:
        for k in range(words):
            memory[word_index + k] = state.f[register + k] if op == isa.FST else state.r[register]
        if way >= 0:
            state.dirty[way], state.store_hit_cycle = 1, state.now
        else:  # a store that misses allocates nothing
            _buffer_write(state, rules, address, (words + 1) // 2)
        if op == isa.FST:
            state.stored, state.stored_words, state.store_cycle = register, words, state.now
        return RUNNING

    if op == isa.PFLD:  # allocates nothing either, and delivers the data of the third pfld before it
        slot = state.loads = (state.loads + 1) % 3
        stall_until(state, state.load_done[slot], rules.bus_restart, BUS)
        if way >= 0:
            stall_until(state, max(state.now, state.bus_free_cycle) + rules.pfld_hit, 0, BUS)
        else:
            state.load_done[slot] = _request_transfers(state, rules, address, 1, rules.read_transfer)
        for k in range(words):
            state.f[register + k], state.load_words[2 * slot + k] = (
                state.load_words[2 * slot + k],
                memory[word_index + k],
            )
    else:
        stall_until(state, state.store_hit_cycle + 1 + rules.load_after_store, 0, HAZARD)
        if way < 0:
            way = _select_victim(state, set_start)
            state.first_word_cycle = _request_transfers(
                state, rules, address, _TRANSFERS, rules.read_transfer
            )
            state.fill_cycle = state.bus_free_cycle
            if state.dirty[way]:
                _buffer_write(state, rules, (state.lines[way] - 1) * isa.LINE_BYTES, _TRANSFERS)
            state.lines[way], state.dirty[way] = line + 1, 0
            if op == isa.FLD:
                stall_until(
                    state,
                    state.first_word_cycle + rules.read_transfer * (words // 4),
                    rules.bus_restart,
                    MISS,
                )
            else:  # an integer load stalls only the instructions that use its result
                state.r_missed[register] = state.first_word_cycle + 1 + rules.bus_restart
        if op == isa.LD:
            state.r[register], state.r_ready[register] = (
                memory[word_index],
                state.now + 1 + rules.integer_load_use,
            )
            return RUNNING
        for k in range(words):
            state.f[register + k] = memory[word_index + k]
    for k in range(words):
        state.f_ready[register + k] = state.now + 1 + rules.float_load_use
    return RUNNING
