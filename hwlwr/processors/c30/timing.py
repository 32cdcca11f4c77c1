"""The TMS320C30's timing rules. Those marked recalled have not been checked against TI's documents."""

from dataclasses import dataclass

from hwlwr.processors.machine import TimingRules

__all__ = ["Timing"]


@dataclass(frozen=True, kw_only=True)
class Timing(TimingRules):
    """A 33.3 MHz part on a board with no wait states. Every count is in instruction cycles."""

    clock_mhz: float = 50 / 3  # recalled: instruction cycles per microsecond, half the input clock
    wait_states: int = 0  # the board's, on the primary bus
    expansion_wait_states: int = 0

    external_write: int = 2  # cycles that a store holds its bus
    read_after_write: int = 1  # extra, on the same bus
    branch: int = 3  # extra, for Bcond
    repeat: int = 3  # extra, once, for RPTS and RPTB
    register_write: int = 2  # from writing an address register, DP or SP to addressing with its group
    register_read: int = 1  # from reading an AR as data to indirect addressing

    # Recalled
    jump: int = 3  # extra, for BR, DBcond, CALL and RETScond
    conditional_call: int = 4  # extra
    stack_read: int = 1  # from reading SP as data to using the stack
    store_then_reads: int = 1  # a store and the next instruction's reads make more than two accesses
    external_first: int = 1  # two reads, of which only src1 is external
    fetch_conflict: int = 1  # two data accesses to the RAM block that holds the code
    bank_switch: int = 0  # a primary-bus read in a new bank; 1 with bank switching on
    bank_words: int = 1 << 16
