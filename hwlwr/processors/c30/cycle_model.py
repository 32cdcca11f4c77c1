"""The TMS320C30 kernels' cycles in closed form: each loop's length times its trip count, plus bus stalls."""

import math

from hwlwr.processors.c30.kernel import get_block_size
from hwlwr.processors.c30.timing import Timing
from hwlwr.processors.kernel_spec import EXP_DEGREE, LOG_DEGREE, KernelSpec
from hwlwr.processors.results import STAGES, Cycles

__all__ = ["estimate_cycles"]


class _CycleModel:
    """Each `estimate_` method returns the cycles of one stage of a lookup."""

    def __init__(self, spec: KernelSpec, timing: Timing) -> None:
        self.spec, self.timing, self.sample_count = spec, timing, spec.scanned_count
        self.wait = timing.wait_states
        self.repeat_cycles, self.branch_cycles = 1 + timing.repeat, 1 + timing.branch
        self.write_cycles = timing.external_write + self.wait
        self.scalar_wait = 0 if spec.tuned else self.wait  # extra cycles to read a constant or a pointer
        self.store_stall = self.get_store_stall(1)
        self.block_count = math.ceil(self.sample_count / get_block_size(spec))
        self.entry_count = spec.term_count * spec.column_count - (spec.row_update_count if spec.tuned else 0)

    def get_store_stall(self, distance: float) -> float:
        """Return the stall of an external read issued `distance` cycles after an external store."""
        busy_cycles = 1 + self.write_cycles
        return busy_cycles - distance + self.timing.read_after_write if distance <= busy_cycles else 0

    def get_cold_stall(self, word_count: int, read_count: int, store_count: int) -> float:
        """Return the extra cycles of the first pass over code, whose fetches share the bus with its data."""
        return word_count * self.wait + read_count + store_count * self.store_stall

    def estimate_scan(self) -> float:
        spec, timing, wait = self.spec, self.timing, self.wait
        cycles: float = 8 + self.repeat_cycles + timing.jump + (spec.output_count - 1) * self.write_cycles
        cycles += 2 * self.scalar_wait + self.get_cold_stall(9, 0 if spec.tuned else 2, 1)
        cycles += max(0, timing.register_write - (1 if spec.tuned else 2) - 2 * wait)  # for the data page
        if not self.sample_count:
            return cycles
        if spec.tuned:
            sample_cycles: float = 14 + spec.input_count * (3 + wait)
            cycles += self.get_cold_stall(36, 1, 1)
        else:
            sample_cycles = 10 + spec.input_count * (5 + 3 * wait) + 2 * wait + self.get_store_stall(6)
            cycles += self.get_cold_stall(33, 12, 3)
        cycles += self.sample_count * (sample_cycles + self.repeat_cycles) + 14 + self.repeat_cycles
        cycles += spec.output_count * (2 + wait + self.store_stall) + 7 * self.scalar_wait
        if spec.is_nearest_model:
            cycles += 1 + timing.jump + wait + self.store_stall
        return cycles

    def estimate_weight(self) -> float:
        log_cycles, log_reads = (9 + 2 * LOG_DEGREE, 2 + LOG_DEGREE) if self.spec.has_power_kernel else (0, 0)
        loop_cycles = log_cycles + 15 + 2 * EXP_DEGREE
        sample_cycles = (
            loop_cycles + self.wait + self.store_stall + self.scalar_wait * (log_reads + 2 + EXP_DEGREE)
        )
        setup_cycles = (
            7 + self.timing.jump + self.repeat_cycles + log_cycles + self.scalar_wait * (log_reads + 2)
        )
        cold_reads = 1 if self.spec.tuned else 2 * log_reads + 9
        cold_stall = self.get_cold_stall(loop_cycles + log_cycles + 8, cold_reads, 0)
        return self.sample_count * sample_cycles + setup_cycles + cold_stall

    def estimate_accumulate(self) -> float:
        spec, wait, repeat_cycles = self.spec, self.wait, self.repeat_cycles
        group_count = 2 if spec.slope_count else 1  # the input columns and the output columns
        if spec.tuned:
            sample_cycles: float = spec.column_count * (2 + wait) + self.entry_count
            column_cycles: float = 8 + repeat_cycles + wait
            entry_stall = self.get_store_stall(4 + repeat_cycles + self.sample_count / self.block_count)
            row_cycles = 8 + self.timing.register_write
            block_stall = self.get_cold_stall(39 + 17 * group_count, 3 + group_count, 1)
            setup_stall = self.get_cold_stall(10, 0, 1)
        else:
            sample_cycles = 2 + wait + self.store_stall + self.entry_count * 2 * (1 + wait)
            sample_cycles += (spec.column_count - 1) * (4 + 2 * wait + self.store_stall)
            column_cycles = 8 + repeat_cycles + 2 * wait + self.get_store_stall(5) - self.store_stall
            entry_stall = self.get_store_stall(4 + repeat_cycles)
            row_cycles = 8 + wait
            block_stall = self.get_cold_stall(39 + 18 * group_count, 9 + 6 * group_count, 2 + 2 * group_count)
            setup_stall = self.get_cold_stall(10, 5, 3)
        block_cycles = 19 + repeat_cycles + self.branch_cycles + 6 * group_count + block_stall
        block_cycles += (spec.column_count - 1) * column_cycles + spec.term_count * row_cycles
        block_cycles += self.entry_count * (8 + repeat_cycles + wait + entry_stall)
        block_cycles += self.scalar_wait * (4 + 2 * group_count)
        clear_cycles = spec.term_count * (spec.column_count + 1) * self.write_cycles
        setup_cycles = clear_cycles + 7 + repeat_cycles + 5 * self.scalar_wait + setup_stall
        return self.sample_count * sample_cycles + self.block_count * block_cycles + setup_cycles

    def estimate_solve(self) -> float:
        spec, timing, wait, store_stall = self.spec, self.timing, self.wait, self.store_stall
        entry_cycles = 4 + 2 * wait + store_stall
        row_cycles = 8 + self.repeat_cycles + self.branch_cycles + wait - store_stall
        row_cycles += self.get_store_stall(2 + self.branch_cycles)
        pivot_cycles = 28 + self.repeat_cycles + 2 * self.branch_cycles + timing.register_write - store_stall
        pivot_cycles += 3 * wait
        slope_cycles = 10 + 3 * wait + 2 * store_stall
        if spec.tuned:
            setup_stall, ridge_stall = self.get_cold_stall(49, 9, 3), self.get_cold_stall(29, 5, 3)
        else:
            setup_stall, ridge_stall = self.get_cold_stall(49, 15, 4), self.get_cold_stall(29, 11, 3)
            pivot_cycles += 1 + 2 * wait
            slope_cycles += 1 + 4 * wait + store_stall
        cycles = (spec.entry_update_count + spec.term_count * spec.output_count) * entry_cycles
        cycles += spec.row_update_count * row_cycles + spec.term_count * pivot_cycles
        cycles += 10 + 2 * timing.jump + setup_stall
        if spec.slope_count:
            cycles += spec.slope_count * slope_cycles + 4 + self.repeat_cycles + ridge_stall
        return cycles

    def count_flops(self) -> int:
        spec, sample_count = self.spec, self.sample_count
        flops = sample_count * (4 * spec.input_count + (2 if spec.tuned else 0))
        if spec.is_nearest_model or not sample_count:
            return flops
        if spec.has_power_kernel:
            flops += (sample_count + 1) * (3 + 2 * LOG_DEGREE)
        flops += sample_count * (5 + 2 * EXP_DEGREE)
        flops += 2 * sample_count * (spec.column_count - 1 + self.entry_count)
        return flops + 2 * self.block_count * self.entry_count + spec.solve_flops + 3 * spec.term_count


def estimate_cycles(spec: KernelSpec, timing: Timing) -> Cycles:
    """Return the estimated cycles and float operations of one lookup."""
    model = _CycleModel(spec, timing)
    stages = dict.fromkeys(STAGES, 0.0) | {"scan": model.estimate_scan()}
    if spec.scanned_count and not spec.is_nearest_model:
        stages.update(
            weight=model.estimate_weight(),
            accumulate=model.estimate_accumulate(),
            solve=model.estimate_solve(),
        )
    return Cycles(clock_mhz=timing.clock_mhz, stages=stages, flops=model.count_flops(), basis="estimated")
