"""A model of Yosys's technology mapping of multipliers and memories to a family's hard blocks."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from hwlwr.design.integer_math import ceil_div, ceil_log2
from hwlwr.design.limits import Family

__all__ = ["MappedResources", "map_memory", "map_product"]


class MappedResources(NamedTuple):
    """A number of hard blocks, and their glue logic in the units of `ResourceCount`."""

    blocks: int = 0
    ram_luts: int = 0
    ffs: int = 0
    adders: int = 0
    selects: int = 0
    gates: int = 0


class _Multiplier(NamedTuple):
    long_operand_bits: int
    short_operand_bits: int
    limb_bits: int  # the width into which a wider operand is split
    min_product_bits: int  # a narrower product is mapped to logic


_MULTIPLIERS: dict[Family, _Multiplier] = {
    "ecp5": _Multiplier(18, 18, 18, 0),
    "ice40": _Multiplier(16, 16, 16, 11),
    "xc7": _Multiplier(25, 18, 17, 9),
}


def _split_operand(bits: int, max_bits: int, limb_bits: int) -> list[int]:
    full_limbs = max(ceil_div(bits - max_bits, limb_bits), 0)
    return [limb_bits] * full_limbs + [bits - full_limbs * limb_bits]


@cache
def map_product(family: Family, a_bits: int, b_bits: int) -> MappedResources:
    """Map a signed product. A 1-bit limb is mapped to logic, so one excess bit takes no extra block."""
    block = _MULTIPLIERS[family]
    pairs = [
        (left, right)
        for left in _split_operand(max(a_bits, b_bits), block.long_operand_bits, block.limb_bits)
        for right in _split_operand(min(a_bits, b_bits), block.short_operand_bits, block.limb_bits)
    ]
    soft = [
        (left, right)
        for left, right in pairs
        if min(left, right) < 2 or left + right < block.min_product_bits
    ]
    return MappedResources(
        blocks=len(pairs) - len(soft),
        adders=0 if family == "xc7" else sum(left + right for left, right in pairs[1:]),
        gates=sum(2 * left * right for left, right in soft),
    )


class _RamConfiguration(NamedTuple):
    """One configuration of a RAM primitive, with its cost in Yosys's memory library."""

    depth: int
    width: int
    byte_bits: int  # the bits that share a write enable
    cost: int
    blocks: int = 0
    luts: int = 0
    width_cost: int = 0  # the part of the cost that scales with the width in use


def _generate_configurations(
    words: int, widths: tuple[int, ...], byte_bits: int, cost: int, blocks: int
) -> Iterator[_RamConfiguration]:
    for halvings, width in enumerate(widths):
        yield _RamConfiguration(words >> halvings, width, min(byte_bits, width), cost, blocks)


_RAMS: dict[Family, tuple[_RamConfiguration, ...]] = {
    "ecp5": (
        _RamConfiguration(16, 4, 4, 4, luts=6),
        *_generate_configurations(16384, (1, 2, 4, 9, 18, 36), 9, 128, 1),
    ),
    "ice40": (*_generate_configurations(2048, (2, 4, 8), 8, 64, 1), _RamConfiguration(256, 16, 1, 64, 1)),
    "xc7": (
        _RamConfiguration(32, 6, 6, 8, luts=4, width_cost=7),
        _RamConfiguration(64, 3, 3, 8, luts=4, width_cost=7),
        *_generate_configurations(16384, (1, 2, 4, 9, 18, 36), 9, 129, 1),
        *_generate_configurations(32768, (1, 2, 4, 9, 18, 36, 72), 9, 257, 2),
        _RamConfiguration(65536, 1, 1, 513, 4),
    ),
}
_ROM_BITS_PER_LUT = {"ecp5": 16, "ice40": 16, "xc7": 64}
_PORT_COST = 2  # of a read port that shares nothing with the write port


@cache
def map_memory(family: Family, width: int, depth: int, *, writable: bool = True) -> MappedResources:
    """Map a memory to logic, LUT RAM or block RAM, whichever costs least in Yosys's `memory_libmap`."""
    if writable:
        min_cost = float(width * depth)
        best = MappedResources(ffs=width * (depth + 1), selects=width * (depth - 1), gates=depth)
    else:
        min_cost = width * depth / _ROM_BITS_PER_LUT[family]
        best = MappedResources(ffs=width, gates=round(min_cost))
    for ram in _RAMS[family]:
        if not (writable or ram.blocks):
            continue
        rows, byte_bits = ceil_div(depth, ram.depth), ram.byte_bits if writable else 1
        count = ceil_div(rows * ceil_div(width, byte_bits) * byte_bits, ram.width)
        decoding = rows if writable and rows > 1 else 0
        cost = (ram.cost - ram.width_cost) * count + ram.width_cost * rows * width / ram.width
        cost += ((rows - 1) * width + decoding) / 2 + _PORT_COST
        if cost < min_cost:
            min_cost = cost
            best = MappedResources(
                blocks=count * ram.blocks,
                ram_luts=count * ram.luts,
                ffs=ceil_log2(rows) if ram.blocks else width,
                selects=(rows - 1) * width,
                gates=decoding,
            )
    return best
