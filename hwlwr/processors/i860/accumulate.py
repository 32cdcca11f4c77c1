"""The i860 kernels' accumulate stage. r4 holds the count of samples and r9 that of tiles."""

from typing import NamedTuple

from hwlwr.processors.i860 import isa
from hwlwr.processors.i860.codegen import (
    flatten_pairs,
    generate_loop,
    generate_paired_loop,
    load_address,
    pair_with_fnops,
    wrap_dual_mode,
)
from hwlwr.processors.i860.schedule import Pair, schedule_pairs
from hwlwr.processors.i860.weights import LANES
from hwlwr.processors.kernel_spec import KernelSpec, round_up

__all__ = ["LOAD_NEXT_COLUMN", "generate_accumulate", "get_block_size", "schedule_row_pairs"]

LOAD_NEXT_COLUMN = [f"pfld.d 8(r10)++,f{8 + n}" for n in range(0, LANES, 2)]  # the next column of a tile

_SCALAR_WORDS = 56  # words of the cache for the constants and for alignment


def get_block_size(spec: KernelSpec) -> int:
    """Return the number of samples whose weighted rows fit the data cache with the rest of `work`."""
    free_words = (
        isa.DATA_LINES * isa.LINE_BYTES // 4 - _SCALAR_WORDS - 3 * spec.input_count - spec.output_count
    )
    return min(
        free_words // (spec.column_count + 2) // LANES * LANES, round_up(max(spec.sample_count, 1), LANES)
    )


class _ColumnGroup(NamedTuple):
    """The input or the output columns of the samples, as names in the listing."""

    name: str
    pointer: str  # the register that addresses the samples
    centre: str  # the label of the nearest sample's values
    count_symbol: str


def _get_column_groups(spec: KernelSpec) -> list[_ColumnGroup]:
    """Return the groups in a weighted row: the inputs, if the model has slopes, and the outputs."""
    outputs = _ColumnGroup("y", "r8", "prediction", "OUTPUTS")
    return [_ColumnGroup("x", "r7", "x_star", "INPUTS"), outputs] if spec.slope_count else [outputs]


def _generate_row_update(quad_count: int) -> list[str]:
    """Return code that adds KR times `rows` to the matrix row at r17.

    r2p1 reads src1 3 steps late and delivers its result after 6.
    """
    count, lines = 4 * quad_count, ["fld.q 0(r16),f8"]
    for step in range(count + 6):
        quad, phase = divmod(step, 4)
        if step == 0:
            lines.append("r2pt.ss f2,f0,f0 // KR = this row's entry")
        if phase == 1 and quad < quad_count:
            lines.append(f"fld.q {16 * quad}(r17),f{16 + 4 * (quad % 2)}")
        if phase == 2 and quad + 1 < quad_count:
            lines.append(f"fld.q {16 * quad + 16}(r16),f{8 + 4 * ((quad + 1) % 2)}")
        new, old, out = (
            f"f{base + k % 8 if 0 <= k < count else 0}"
            for base, k in ((8, step), (16, step - 3), (24, step - 6))
        )
        lines.append(f"r2p1.ss {old},{new},{out}")
        if phase == 1 and quad >= 2:
            lines.append(f"fst.q f{24 + 4 * (quad % 2)},{16 * (quad - 2)}(r17)")
    return lines


def _generate_plain(spec: KernelSpec) -> list[str]:
    """Return a loop that weights each sample in scalar code and adds its outer product to the matrix."""
    lines = [
        *load_address("weights-4", "r6"),
        *load_address("sample_x-4", "r7"),
        *load_address("sample_y-4", "r8"),
        "mov r4,r5",
    ]
    lines += [
        "adds rows-work,r3,r16",
        "next_sample: fld.l 4(r6)++,f3",
        "mov r16,r11",
        "adds -1,r5,r5",
        "fst.l f3,0(r11)",
    ]
    for name, pointer, centre, count_symbol in _get_column_groups(spec):
        body = [f"fld.l 4({pointer})++,f8", "fld.l 4(r13)++,f9", "fsub.ss f8,f9,f8", "fmul.ss f3,f8,f8"]
        lines += [f"adds {centre}-4-work,r3,r13", f"adds {count_symbol}-1,r0,r12"]
        lines += generate_loop(f"{name}_entry", "r12", [*body, "fst.l f8,4(r11)++"])
    body = [
        "fld.l 4(r11)++,f2",
        *_generate_row_update(round_up(spec.column_count, 4) // 4),
        "adds 4*WIDTH,r17,r17",
    ]
    lines += [
        "adds -4,r16,r11",
        "adds matrix-work,r3,r17",
        "adds SLOPES,r0,r12",
        *generate_loop("matrix_row", "r12", body),
    ]
    return [*lines, "btne r0,r5,next_sample"]


def schedule_row_pairs() -> tuple[Pair, ...]:
    """Return the pairs that compute w (x − x*) for one column of a tile and load the next column."""
    return schedule_pairs(
        *(f"fsub.ss f{8 + n},f2,f{16 + n}" for n in range(LANES)),
        *LOAD_NEXT_COLUMN,
        "fld.l 4(r13)++,f2",
        *(f"fmul.ss f{24 + n},f{16 + n},f{16 + n}" for n in range(LANES)),
        "fst.q f16,4*BLOCK(r11)++",
        "fst.q f20,16(r11)",
    )


def _generate_rows(spec: KernelSpec) -> list[str]:
    """Return code that fills `rows` for the r5 tiles of a block. pfld keeps samples out of the cache."""
    lines = pair_with_fnops(
        "mov r6,r10", *["pfld.d 8(r10)++,f0"] * 3, "adds rows-16-work,r3,r11", "adds -1,r5,r12"
    )
    copy = [
        Pair("fnop", line) for line in (*LOAD_NEXT_COLUMN, "fst.q f8,16(r11)++", "nop", "fst.q f12,16(r11)++")
    ]
    lines += [*generate_paired_loop("copy", "r12", copy), *pair_with_fnops("adds -24,r10,r6")]
    for name, pointer, centre, count_symbol in _get_column_groups(spec):
        row_offset = "0" if name == "x" else "4*BLOCK*SLOPES"
        lines += pair_with_fnops(
            f"mov {pointer},r10", *["pfld.d 8(r10)++,f0"] * 3, *LOAD_NEXT_COLUMN, "adds rows-work,r3,r14"
        )
        lines += pair_with_fnops("mov r5,r15", f"{name}_tile:", "fld.q 0(r14),f24", "fld.q 16(r14),f28")
        lines += pair_with_fnops(
            f"adds {centre}-work,r3,r13", "fld.l 0(r13),f2", f"adds {row_offset},r14,r11"
        )
        lines += pair_with_fnops("adds 32,r14,r14", "adds -1,r15,r15", f"adds {count_symbol}-1,r0,r12")
        lines += generate_paired_loop(f"{name}_column", "r12", schedule_row_pairs())
        lines += pair_with_fnops(f"btne r0,r15,{name}_tile", f"adds -56,r10,{pointer}")
    return lines


def _generate_products() -> list[str]:
    """Return code that accumulates half the matrix, three entries at a time, in m12apm's adder pipeline.

    r16 advances down one column, and r17 to r19 are the offsets from it to three more. The matrix is read
    with pfld and its stores miss, so it never enters the cache. Both pipelines hold zeros on entry.
    """

    def generate_loads(bank: int, step: str) -> list[str]:
        return [f"fld.d {step},f{bank}", *(f"fld.d r{17 + k}(r16),f{bank + 2 + 2 * k}" for k in range(3))]

    def generate_multiplies(bank: int) -> list[str]:
        return [f"m12apm.ss f{bank + n},f{bank + 2 + 2 * k + n},f0" for n in range(2) for k in range(3)]

    fetches = [*generate_loads(16, "8(r16)++"), "nop", "nop", *generate_loads(8, "8(r16)++"), "nop", "nop"]
    body = list(map(Pair, generate_multiplies(8) + generate_multiplies(16), fetches, strict=True))
    readout = [
        *(Pair("m12apm.ss f0,f0,f0", f"pfld.l {12 + 4 * k}(r21),f{4 + k}") for k in range(3)),
        Pair("pfadd.ss f4,f24,f24", "adds 12*BLOCK,r17,r17"),
        Pair("pfadd.ss f5,f25,f25", "adds 12,r21,r21"),
        Pair("pfadd.ss f6,f26,f26", "subs r17,r22,r0"),
        *(Pair(f"pfadd.ss f0,f0,f{24 + k}", f"fst.l f{24 + k},{4 * k - 12}(r21)") for k in range(3)),
        Pair("fnop", "bc three"),
    ]
    return [
        *pair_with_fnops("adds rows-work,r3,r23", "adds matrix-work,r3,r24", "adds 4*BLOCK*COLUMNS,r0,r22"),
        *pair_with_fnops("shl 1,r5,r25", "adds TERMS,r0,r26", "matrix_row:", "mov r24,r21", "mov r0,r17"),
        *pair_with_fnops(*(f"pfld.l {4 * k}(r21),f0" for k in range(3)), "three:", "mov r23,r16"),
        *pair_with_fnops(
            "adds 4*BLOCK,r17,r18", "adds 8*BLOCK,r17,r19", *generate_loads(8, "0(r16)"), "adds -1,r25,r12"
        ),
        *generate_paired_loop("dot", "r12", body),
        *flatten_pairs(readout),
        *pair_with_fnops("adds 4*BLOCK,r23,r23", "adds -4*BLOCK,r22,r22", "adds 4*WIDTH+4,r24,r24"),
        *pair_with_fnops("adds -1,r26,r26", "btne r0,r26,matrix_row"),
    ]


def _generate_tuned(spec: KernelSpec) -> list[str]:
    return [
        "adds rows-32-work,r3,r11 // a store allocates nothing, so read `rows` into the cache",
        "adds BLOCK*(COLUMNS+2)/8-1,r0,r12",
        *generate_loop("touch", "r12", ["fld.l 32(r11)++,f0"]),
        *load_address("weights-8", "r6"),
        *load_address("sample_x-8", "r7"),
        *load_address("sample_y-8", "r8"),
        *wrap_dual_mode(
            *pair_with_fnops(
                "next_block:", "adds BLOCK/8,r0,r5", "subs r9,r5,r0", "bnc whole", "mov r9,r5", "whole:"
            ),
            *_generate_rows(spec),
            *_generate_products(),
            *pair_with_fnops("subs r9,r5,r9", "btne r0,r9,next_block"),
        ),
    ]


def generate_accumulate(spec: KernelSpec) -> list[str]:
    """Return the accumulate stage, which clears the matrix and forms the normal equations in it."""
    clear = ["", "accumulate: adds matrix-8-work,r3,r11", "adds TERMS*WIDTH/2-1,r0,r12"]
    return [
        *clear,
        *generate_loop("clear", "r12", ["fst.d f0,8(r11)++"]),
        *(_generate_tuned(spec) if spec.tuned else _generate_plain(spec)),
    ]
