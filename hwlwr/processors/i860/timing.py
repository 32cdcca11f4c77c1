"""The i860 XR's timing rules. All but the clock are recalled, not checked against Intel's manual."""

from dataclasses import dataclass

from hwlwr.processors.machine import TimingRules

__all__ = ["Timing"]


@dataclass(frozen=True, kw_only=True)
class Timing(TimingRules):
    """Atkeson's clock, with page-mode DRAM like an iPSC/860 node's. Every count is in cycles."""

    clock_mhz: float = 33.0

    # The board. A transfer is 8 bytes, so a cache line takes four.
    read_transfer: int = 2
    write_transfer: int = 3
    page_change: int = 8  # extra, before a transfer in another DRAM page
    page_bytes: int = 4096

    # Stall cycles when the second instruction immediately follows the first.
    float_load_use: int = 2  # fld, pfld or ixfr, then a use of its destination
    integer_load_use: int = 1  # ld, fxfr or a call, then a use of its destination
    multiplier_source: int = 1  # a float result, then its use as the multiplier's src1
    scalar_busy: int = 2  # a scalar add or multiply, then any float operation or fst
    scalar_then_pipelined: int = 1  # more, if that operation is pipelined and writes a result
    double_multiply: int = 1  # a double multiply, then another multiply; also added to a scalar one
    graphics_use: int = 1  # fmov, fiadd or fisub, then a use of its result
    store_overwrite: int = 1  # fst, then a pipelined operation that overwrites the stored register
    load_after_store: int = 1  # a store that hit, then a load
    condition_use: int = 1  # an integer add or a float compare, then a branch on CC
    branch_taken: int = 1  # bc and bnc
    compare_branch_taken: int = 2  # bte and btne
    delayed_not_taken: int = 1  # bla, bc.t and bnc.t
    indirect_branch: int = 1  # bri and calli
    bus_restart: int = 1  # added to every wait for the bus
    pfld_hit: int = 2  # a pfld that finds its data in the cache
