"""The i860 kernels' cycles in closed form: each loop's length times its trip count, plus cache misses."""

import math

import numpy as np

from hwlwr.arrays import Floats
from hwlwr.processors.i860 import isa
from hwlwr.processors.i860.accumulate import get_block_size, schedule_row_pairs
from hwlwr.processors.i860.kernel import get_matrix_width, schedule_distance_pairs
from hwlwr.processors.i860.timing import Timing
from hwlwr.processors.i860.weights import LANES, schedule_weight_pairs
from hwlwr.processors.kernel_spec import EXP_DEGREE, LOG_DEGREE, KernelSpec, round_up
from hwlwr.processors.results import STAGES, Cycles

__all__ = ["estimate_cycles"]

_LINE_WORDS = isa.LINE_BYTES // 4  # words
_SET_COUNT = isa.DATA_LINES // 2
_QUERY_OFFSET = 28  # words of constants in `work` before the query


def _estimate_set_misses(lines: Floats) -> Floats:
    """Return the misses per sweep of a two-way set with random replacement, for each count in `lines`.

    Of m lines accessed in turn, 1 in 2^(m − 1) − 1 hits.
    """
    return np.asarray(lines * (1 - 1 / (2 ** np.maximum(lines - 1, 1) - 1)))


def _estimate_sweep_misses(lines: float) -> float:
    """Return the misses per sweep over `lines` cache lines that are spread evenly over the sets."""
    lines_per_set, fraction = divmod(lines / _SET_COUNT, 1)
    return _SET_COUNT * float(
        _estimate_set_misses(np.array([lines_per_set, lines_per_set + 1])) @ [1 - fraction, fraction]
    )


class _CycleModel:
    """Each `estimate_` method returns the cycles of one part of a lookup."""

    def __init__(self, spec: KernelSpec, timing: Timing) -> None:
        self.spec, self.timing = spec, timing
        self.sample_count, self.tile_count = spec.scanned_count, math.ceil(spec.scanned_count / LANES)
        self.page_cycles, self.fill_cycles = timing.page_change, 4 * timing.read_transfer
        self.miss_cycles = (
            self.page_cycles + self.fill_cycles + timing.bus_restart
        )  # when the next access follows closely
        self.scalar_cycles = 1 + timing.scalar_busy
        self.load_cycles = 1 + timing.float_load_use
        self.loop_overhead = 2 + 2 * timing.delayed_not_taken  # priming a bla loop, and leaving it
        self.branch_cycles = 1 + timing.compare_branch_taken
        self.matrix_lines = spec.term_count * get_matrix_width(spec) / _LINE_WORDS

    def estimate_code_fetch(self, words: float, interleaved_fraction: float) -> float:
        """Return the cycles to fetch `words` of uncached code.

        Data accesses change the DRAM page between `interleaved_fraction` of its lines.
        """
        return words / _LINE_WORDS * (self.fill_cycles + interleaved_fraction * 2 * self.page_cycles)

    def estimate_scan(self) -> float:
        spec, sample_count, input_count = self.spec, self.sample_count, self.spec.input_count
        if sample_count == 0:
            return (
                8
                + self.estimate_code_fetch(16, 0.5)
                + self.miss_cycles
                + spec.output_count * max(2, self.timing.write_transfer)
            )
        # The minimum distance changes about ln n times; the nearest sample is copied through pfld.
        words, shifts = (
            input_count + spec.output_count,
            input_count.bit_count() + spec.output_count.bit_count(),
        )
        nearest_cycles = (
            6 * sample_count
            + 7 * math.log(sample_count)
            + words * (4 + max(0, self.timing.read_transfer - 2))
        )
        nearest_cycles += 2 * shifts + self.estimate_code_fetch(2 * shifts, 0.5)
        query_lines = (
            math.ceil((_QUERY_OFFSET + 2 * input_count) / _LINE_WORDS) - _QUERY_OFFSET // _LINE_WORDS
        )
        prediction_lines = math.ceil((_QUERY_OFFSET + 2 * input_count + words) / _LINE_WORDS) - math.ceil(
            (_QUERY_OFFSET + 2 * input_count) / _LINE_WORDS
        )
        # Storing a distance changes the page, except among the first samples, which share the distances'.
        page_change_rate = 1 - min(
            max((self.timing.page_bytes - 4 * sample_count - 128) / (4 * sample_count * input_count), 0), 1
        )
        if spec.tuned:
            tile_cycles = (
                5
                + self.loop_overhead
                + self.branch_cycles
                + input_count * len(schedule_distance_pairs())
                + self.fill_cycles / 2
            )
            cold_miss_cycles = (
                7 * self.fill_cycles
                + query_lines * (self.miss_cycles + self.page_cycles / 2 - 5)
                + prediction_lines * 0.8 * self.miss_cycles
            )
            code = self.estimate_code_fetch(110 + 2 * len(schedule_distance_pairs()), 0.6)
            return (
                39
                + nearest_cycles
                + cold_miss_cycles
                + code
                + self.tile_count * (tile_cycles + 1.6 * self.page_cycles * page_change_rate)
            )
        sample_cycles = (
            5
            + self.loop_overhead
            + self.branch_cycles
            + input_count * (2 + self.load_cycles + 3 * self.scalar_cycles)
        )
        stream = (
            math.ceil(sample_count * input_count / _LINE_WORDS) * self.fill_cycles
            + sample_count * min(1, input_count / _LINE_WORDS) * self.page_cycles * page_change_rate
        )
        cold_miss_cycles = (
            5 * self.fill_cycles
            + query_lines * (8 + self.page_cycles / 2)
            + prediction_lines * (8 + 1.6 * self.page_cycles)
        )
        return (
            32
            + input_count
            + nearest_cycles
            + cold_miss_cycles
            + self.estimate_code_fetch(87, 0.6)
            + sample_count * sample_cycles
            + stream
        )

    def estimate_weight(self) -> float:
        spec = self.spec
        log_cost = 0
        if spec.has_power_kernel:
            log_cost = 17 + (2 * LOG_DEGREE + 1) * self.scalar_cycles + 2 * self.load_cycles
        if spec.tuned:
            pairs = len(schedule_weight_pairs(spec.has_power_kernel))
            tile_cycles = pairs + 2 + max(0, 4 * self.timing.write_transfer + self.fill_cycles - 14)
            return (
                50
                + log_cost
                + self.tile_count * tile_cycles
                + self.estimate_code_fetch(2 * pairs + (68 if spec.has_power_kernel else 36), 0)
                + 18 * self.page_cycles
            )
        operations = 2 * EXP_DEGREE + 6 + (3 if spec.has_power_kernel else 1)
        sample_cycles = (
            log_cost
            + 15
            + (0 if spec.has_power_kernel else 4)
            + operations * self.scalar_cycles
            + self.miss_cycles / _LINE_WORDS
        )
        return (
            10
            + log_cost
            + self.sample_count * sample_cycles
            + self.estimate_code_fetch(116 if spec.has_power_kernel else 48, 0.15)
        )

    def estimate_accumulate(self) -> float:
        spec, timing = self.spec, self.timing
        clear = 10 + self.matrix_lines * 4 * max(2, timing.write_transfer)
        return clear + (self.estimate_blocked_products() if spec.tuned else self.estimate_outer_products())

    def estimate_blocked_products(self) -> float:
        spec, block, group_count = self.spec, get_block_size(self.spec), 2 if self.spec.slope_count else 1
        block_count = math.ceil(self.sample_count / block)
        triple_count = sum(math.ceil((spec.column_count - row) / 3) for row in range(spec.term_count))
        triple_cycles = (
            13
            + self.loop_overhead
            + self.timing.branch_taken
            + 2 * self.timing.write_transfer
            + self.fill_cycles / 4
        )
        tile_cycles = (
            8
            + group_count * (9 + self.loop_overhead + self.branch_cycles)
            + (spec.column_count - 1) * len(schedule_row_pairs())
            + 24 * triple_count
        )
        per_block = (
            26
            + group_count * (12 + self.page_cycles)
            + triple_count * triple_cycles
            + spec.term_count * (9 + self.branch_cycles)
        )
        prefetch_cycles = (
            block * (spec.column_count + 2) / _LINE_WORDS * (self.fill_cycles + self.timing.bus_restart)
        )
        return (
            prefetch_cycles
            + self.tile_count * tile_cycles
            + block_count * per_block
            + self.estimate_code_fetch(190 + 92 * group_count, 0.35)
        )

    def estimate_outer_products(self) -> float:
        spec, timing, group_count = self.spec, self.timing, 2 if self.spec.slope_count else 1
        quad_count = round_up(spec.column_count, 4) // 4
        row = 12 + 7 * quad_count + max(quad_count - 3, 0) * timing.load_after_store
        entry_cycles = 2 + self.load_cycles + 2 * self.scalar_cycles + timing.load_after_store - 1
        sample_cycles: float = (
            5
            + self.branch_cycles
            + self.loop_overhead
            + group_count * self.loop_overhead
            + (spec.column_count - 1) * entry_cycles
            + spec.term_count * row
        )
        # The samples stream through the cache, and each line of them may evict one that is in use.
        resident = self.matrix_lines + (2 * spec.column_count) / _LINE_WORDS
        occupancy = min(resident / _SET_COUNT, 2)
        # A matrix too large for the cache costs a fill and a write-back a line, minus 14 cycles of work.
        eviction_cycles = max(
            self.fill_cycles + 4 * timing.write_transfer + 1.6 * self.page_cycles - 14, self.fill_cycles
        )
        reloads = 0.5 * occupancy if occupancy <= 1 else 0.5 + 1.5 * (occupancy - 1)
        # A small memory's inputs are still cached from the scan.
        cached_fraction = max(
            1 - self.sample_count * (1 + spec.input_count) / _LINE_WORDS / isa.DATA_LINES, 0
        ) * max(1 - occupancy, 0)
        sample_cycles += (
            (spec.column_count - cached_fraction * spec.slope_count)
            / _LINE_WORDS
            * (self.miss_cycles + reloads * self.miss_cycles)
        )
        sample_cycles += _estimate_sweep_misses(resident) * eviction_cycles
        cold_miss_cycles = (self.matrix_lines - _estimate_sweep_misses(resident)) * self.fill_cycles
        return (
            self.sample_count * sample_cycles
            + cold_miss_cycles
            + self.estimate_code_fetch(50 + 7 * quad_count + 10 * group_count, 0.6)
        )

    def estimate_solve(self) -> float:
        spec, term_count = self.spec, self.spec.term_count
        entry_cycles = 2 + self.load_cycles + self.scalar_cycles
        pivot_cycles = 20 + 6 * self.scalar_cycles + self.loop_overhead + 2 * self.load_cycles
        work = (
            spec.entry_update_count + term_count * spec.output_count
        ) * entry_cycles + term_count * pivot_cycles
        work += spec.row_update_count * (7 + self.loop_overhead + self.branch_cycles) + spec.slope_count * (
            9 + 4 * self.scalar_cycles
        )
        # Each pivot sweeps the triangle below it. Its rows can map to a few sets, so count each set.
        width, sets, misses = get_matrix_width(spec), np.zeros(_SET_COUNT), 0.0
        for row in reversed(range(term_count)):
            first, last = row * (width + 1) // _LINE_WORDS, (row * width + spec.column_count) // _LINE_WORDS
            sets[np.arange(first, last + 1) % _SET_COUNT] += 1
            misses += float(_estimate_set_misses(sets).sum())
        if spec.tuned:
            misses += float(sets.sum())
        return (
            20
            + work
            + misses * self.miss_cycles
            + self.estimate_code_fetch(82 if spec.slope_count else 64, 0.2)
        )

    def count_flops(self) -> float:
        spec, sample_count = self.spec, self.tile_count * LANES if self.spec.tuned else self.sample_count
        if spec.is_nearest_model or sample_count == 0:
            return 4 * sample_count * spec.input_count
        log_cost = 2 * LOG_DEGREE + 1 if spec.has_power_kernel else 0
        entries = spec.term_count * round_up(spec.column_count, 4)
        if spec.tuned:
            entries = sum(round_up(spec.column_count - row, 3) for row in range(spec.term_count))
        sample_cycles = (
            4 * spec.input_count
            + log_cost
            + (2 if spec.has_power_kernel else 0)
            + 2 * EXP_DEGREE
            + 6
            + 2 * (spec.column_count - 1 + entries)
        )
        block_count = math.ceil(sample_count / get_block_size(spec)) if spec.tuned else 0
        return sample_count * sample_cycles + block_count * entries + log_cost + spec.solve_flops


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
