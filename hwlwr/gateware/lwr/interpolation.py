"""Evaluation of a piecewise-linear table, for the scan's log2 and the row weighting's exp2."""

from amaranth import Value

from hwlwr.design.lwr.pwl_tables import PwlTable
from hwlwr.design.primitive_latency import MULTIPLY_LATENCY
from hwlwr.gateware.lib.pipeline import Pipeline
from hwlwr.gateware.lib.primitives import logic_rom
from hwlwr.gateware.lib.resource_count import ResourceCount
from hwlwr.gateware.lwr.multiplier_pool import Multiply, ProductWidths

__all__ = ["count_interpolator", "get_interpolator_product", "interpolate_table"]


def interpolate_table(pipe: Pipeline, multiply: Multiply, table: PwlTable, argument: Value) -> Value:
    """Return `table.values[argument]` after 1 + `MULTIPLY_LATENCY` cycles, from an unregistered adder."""
    segment = pipe.add_tap("segment", argument[table.rest_bits :])
    slope, offset = pipe.add_stage(
        slope=logic_rom(pipe[segment], table.slopes), segment_offset=argument[: table.rest_bits]
    )
    base_pipe = pipe.branch_at(pipe.depth + MULTIPLY_LATENCY - 1)
    increment = multiply(pipe, slope, offset)
    base = base_pipe.add_stage(base=logic_rom(base_pipe[segment], table.bases))
    total = base + increment.shift_right(table.rest_bits)
    return total[table.result_shift - table.rest_bits :][: int(table.values.max()).bit_length()]


def _get_signed_slope_bits(table: PwlTable) -> int:
    return max(max(table.slopes), -1 - min(table.slopes)).bit_length() + 1


def get_interpolator_product(table: PwlTable) -> ProductWidths:
    """Return the widths of the multiplication in `interpolate_table`."""
    slope_bits = _get_signed_slope_bits(table)
    return ProductWidths(slope_bits, table.rest_bits + 1, slope_bits)


def count_interpolator(count: ResourceCount, table: PwlTable, copies: int) -> None:
    """Add `copies` of `interpolate_table`, without its multiplier, to `count`. The table is monotonic."""
    base_bits = (table.bases[0] if table.slopes[0] < 0 else table.bases[-1]).bit_length()
    count.add_logic_rom(copies * (_get_signed_slope_bits(table) - 1 + base_bits), len(table.bases))
    count.add_register(copies * (table.rest_bits + MULTIPLY_LATENCY * table.index_bits))
    count.adders += copies * base_bits
