"""The whole lookup as i860 assembly text. `hwlwr.processors.kernel_spec` describes the algorithm.

The plain kernel is scalar code around a pipelined update of the full matrix, sample by sample. The tuned one
is pipelined in dual-instruction mode, forms half the matrix, and works on blocks that stay in the cache.
"""

import math
from collections.abc import Iterable

from hwlwr.processors.i860.accumulate import LOAD_NEXT_COLUMN, generate_accumulate, get_block_size
from hwlwr.processors.i860.codegen import (
    format_listing,
    generate_loop,
    generate_paired_loop,
    load_address,
    pair_with_fnops,
    wrap_dual_mode,
)
from hwlwr.processors.i860.schedule import Pair, schedule_pairs
from hwlwr.processors.i860.weights import CONSTANTS, LANES, generate_weight
from hwlwr.processors.kernel_spec import KernelSpec, round_up

__all__ = ["generate_kernel", "get_matrix_width", "schedule_distance_pairs"]


def get_matrix_width(spec: KernelSpec) -> int:
    """Return the words per matrix row: the columns, u, and padding for updates past the last column."""
    return round_up(spec.column_count + 2, 4)


def _declare_floats(name: str, values: Iterable[float]) -> str:
    return f"{name}: .float {', '.join(f'{value:.9g}' for value in values)}"


def _generate_data(spec: KernelSpec) -> list[str]:
    sizes = dict(
        INPUTS=spec.input_count,
        OUTPUTS=spec.output_count,
        SLOPES=spec.slope_count,
        CAPACITY=spec.sample_count,
    )
    constants = {
        **spec.get_constants(),
        **CONSTANTS,
        "one": 1.0,
        "two": 2.0,
        "e_star": 0,
        "v_star": 0,
    }
    return [
        f"// {spec.format_title('i860 XR')}.",
        "// The host fills count, query, sample_x and sample_y, calls lookup, and reads prediction.",
        "// Samples lie in tiles of LANES, each tile column by column. No register is preserved.",
        *(f"{name} = {value}" for name, value in sizes.items()),
        f"LANES = {LANES if spec.tuned else 1}",
        "TERMS = 1+SLOPES",
        "COLUMNS = TERMS+OUTPUTS // of a weighted row: 1, x - x*, y - y*",
        f"WIDTH = {get_matrix_width(spec)} // of the matrix: u = (1, q - x*) follows the columns",
        f"BLOCK = {get_block_size(spec) if spec.tuned else 1} // samples in `rows`",
        "",
        ".data",
        "work:",
        "zeros: .space 16",
        "count: .long 0",
        *(_declare_floats(name, [value]) for name, value in constants.items()),
        "query: .space 4*INPUTS",
        _declare_floats("root_metric", map(math.sqrt, spec.fit.metric)),
        "x_star: .space 4*INPUTS",
        "prediction: .space 4*OUTPUTS // y*, until the solve",
        ".align 32",
        f"rows: .space {'4*BLOCK*(COLUMNS+2)+32' if spec.tuned else '4*WIDTH'}",
        ".align 32",
        _declare_floats("ridge", spec.fit.ridge),
        "floors: .space 4*TERMS",
        ".align 32",
        "matrix: .space 4*TERMS*WIDTH",
        ".lcomm weights, 4*CAPACITY+128",
        ".lcomm sample_x, 4*(CAPACITY+LANES)*INPUTS",
        ".lcomm sample_y, 4*(CAPACITY+LANES)*OUTPUTS",
    ]


def schedule_distance_pairs() -> tuple[Pair, ...]:
    """Return the pairs that add one input's term to a tile's distances and load the next input."""
    lanes = range(LANES)
    return schedule_pairs(
        *(f"fsub.ss f{8 + n},f2,f{16 + n}" for n in lanes),
        *LOAD_NEXT_COLUMN,
        "fld.l 4(r13)++,f2",
        *(f"fmul.ss f3,f{16 + n},f{16 + n}" for n in lanes),
        "fld.l 4*INPUTS(r13),f3",
        *(f"fmul.ss f{16 + n},f{16 + n},f{16 + n}" for n in lanes),
        *(f"fadd.ss f{24 + n},f{16 + n},f{24 + n}" for n in lanes),
    )


def _generate_distances(spec: KernelSpec) -> list[str]:
    if not spec.tuned:
        body = ["fld.l 4(r10)++,f8", "fld.l 4(r13)++,f2", "fld.l 4*INPUTS(r13),f3", "fsub.ss f8,f2,f8"]
        body += ["fmul.ss f3,f8,f8", "fmul.ss f8,f8,f8", "fadd.ss f24,f8,f24"]
        return [
            *load_address("sample_x-4", "r10"),
            *load_address("weights-4", "r11"),
            "mov r4,r15",
            "sample: adds query-4-work,r3,r13",
            "adds INPUTS-1,r0,r12",
            "fmov.ss f0,f24",
            *generate_loop("term", "r12", body),
            "adds -1,r15,r15",
            "fst.l f24,4(r11)++",
            "btne r0,r15,sample",
        ]
    return [
        "adds LANES-1,r4,r9",
        "shr 3,r9,r9 // tiles",
        "mov r9,r15",
        *load_address("sample_x-8", "r10"),
        *load_address("weights-16", "r11"),
        *["pfld.d 8(r10)++,f0"] * 3,
        *LOAD_NEXT_COLUMN,
        *wrap_dual_mode(
            *pair_with_fnops("tile:", "adds query-work,r3,r13", "fld.l 0(r13),f2", "fld.l 4*INPUTS(r13),f3"),
            *pair_with_fnops("fld.q 0(r3),f24", "fld.q 0(r3),f28", "adds INPUTS-1,r0,r12"),
            *generate_paired_loop("term", "r12", schedule_distance_pairs()),
            *pair_with_fnops(
                "fst.q f24,16(r11)++", "fst.q f28,16(r11)++", "adds -1,r15,r15", "btne r0,r15,tile"
            ),
        ),
    ]


def _generate_nearest_copy(prefix: str, column_count: int, destination: str) -> list[str]:
    """Return code that copies the nearest sample's `prefix` columns to the label `destination`.

    r5 is the byte offset of its tile in each column, and r6 that of its lane in the tile.
    """
    lines = [*load_address(f"sample_{prefix}-4*LANES", "r10"), "addu r6,r10,r10"]
    for bit in (bit for bit in range(column_count.bit_length()) if column_count >> bit & 1):
        lines += [f"shl {bit},r5,r11", "addu r11,r10,r10"]
    lines += [
        *["pfld.l 4*LANES(r10)++,f0"] * 3,
        f"adds {destination}-4-work,r3,r11",
        f"adds {column_count - 1},r0,r12",
    ]
    body = [
        "pfld.l 4*LANES(r10)++,f9",
        "fld.l 4(r11)++,f0",
        "fst.l f9,0(r11)",
    ]  # the fld keeps it in the cache
    return [*lines, *generate_loop(f"nearest_{prefix}", "r12", body)]


def _generate_scan(spec: KernelSpec) -> list[str]:
    return [
        "",
        ".text",
        "lookup:",
        "scan: adds -1,r0,r31",
        *load_address("work", "r3"),
        "ld.l count-work(r3),r4",
        "btne r0,r4,distances",
        "adds prediction-4-work,r3,r11 // an empty memory answers zero",
        "adds OUTPUTS-1,r0,r12",
        *generate_loop("zero", "r12", ["fst.l f0,4(r11)++"]),
        "bri r1",
        "nop",
        "nearer: fmov.ss f10,f8",
        "br compared",
        "subs r4,r12,r5",
        "distances:",
        *_generate_distances(spec),
        *load_address("weights-4", "r10"),
        "fld.l far-work(r3),f8 // the least distance, and in r5 its slot plus 2",
        *["pfld.l 4(r10)++,f9"] * 4,
        "adds -1,r4,r12",
        *generate_loop(
            "compare",
            "r12",
            ["pfgt.ss f8,f9,f0", "fmov.ss f9,f10", "bc nearer", "compared: pfld.l 4(r10)++,f9", "nop"],
        ),
        "adds -2,r5,r5",
        "shl 2,r5,r5",
        "and 4*LANES-1,r5,r6",
        "subs r5,r6,r5",
        *_generate_nearest_copy("x", spec.input_count, "x_star"),
        *_generate_nearest_copy("y", spec.output_count, "prediction"),
    ]


def _generate_solve(spec: KernelSpec) -> list[str]:
    prepare = [
        "fld.l 4(r13)++,f8",
        "fld.l 4*WIDTH+4(r16)++,f9",
        "fld.l 4(r14)++,f10",
        "fmul.ss f6,f8,f8 // the ridge is relative to the sum of squared weights",
        "fld.l x_star-query(r14),f11",
        "fadd.ss f9,f8,f8",
        "fst.l f8,0(r16)",
        "fmul.ss f4,f8,f8",
        "fadd.ss f5,f8,f8",
        "fst.l f8,4(r18)++",
        "fsub.ss f10,f11,f10",
        "fst.l f10,4*WIDTH(r17)++",
    ]
    ridge = [
        "adds ridge-4-work,r3,r13",
        "adds query-4-work,r3,r14",
        "adds SLOPES-1,r0,r12",
        *generate_loop("prepare", "r12", prepare),
    ]

    def generate_row_operation(name: str, op: str) -> list[str]:
        """Add or subtract f7 times the pivot row, from the entry in f8 and at r10, to the row after r11."""
        body = [
            "fmul.ss f7,f8,f10",
            "fld.l 4(r11)++,f9",
            "fld.l 4(r10)++,f8",
            f"{op}.ss f9,f10,f10",
            "fst.l f10,0(r11)",
        ]
        return generate_loop(name, "r12", body)

    return [
        "",
        "solve: adds matrix-work,r3,r16",
        "adds 4*COLUMNS,r16,r17",
        "adds floors-work,r3,r18",
        *(
            f"fld.l {name}-work(r3),f{2 + n}"
            for n, name in enumerate(("one", "two", "pivot_floor", "least_pivot"))
        ),
        "fld.l 0(r16),f6",
        "fst.l f2,0(r17)",
        "fst.l f5,0(r18)",
        *(ridge if spec.slope_count else []),
        "adds matrix-work,r3,r16 // the pivot",
        "adds floors-4-work,r3,r18",
        "adds SLOPES,r0,r19 // rows below it",
        "pivot: fld.l 0(r16),f8",
        "fld.l 4(r18)++,f9",
        "mov r16,r17 // the pivot row's entry above the next diagonal",
        "pfgt.ss f9,f8,f0",
        "fld.l far-work(r3),f9 // below its floor, a pivot drops its term",
        "mov r19,r20",
        "bnc.t invert",
        "fmov.ss f8,f9",
        "invert: frcp.ss f9,f6",
        *["fmul.ss f9,f6,f8", "fsub.ss f3,f8,f8", "fmul.ss f6,f8,f6"] * 2,
        "adds -4,r16,r21",
        "bte r0,r20,predict",
        "update: fld.l 4(r17)++,f8",
        "adds 4*WIDTH+4,r21,r21",
        "mov r21,r11",
        "fmul.ss f6,f8,f7",
        "mov r17,r10",
        "adds OUTPUTS,r20,r12",
        *generate_row_operation("updated", "fsub"),
        "adds -1,r20,r20",
        "btne r0,r20,update",
        "predict: fld.l 4*OUTPUTS+4(r17),f7",
        "adds 4,r17,r10",
        "fld.l 0(r10),f8",
        "fmul.ss f6,f7,f7 // u over the pivot",
        "adds prediction-4-work,r3,r11",
        "adds OUTPUTS-1,r0,r12",
        *generate_row_operation("predicted", "fadd"),
        "adds -1,r19,r19",
        "bnc.t pivot",
        "adds 4*WIDTH+4,r16,r16",
    ]


def generate_kernel(spec: KernelSpec) -> str:
    """Return the assembly text of the whole lookup."""
    regression = (
        []
        if spec.is_nearest_model
        else [*generate_weight(spec), *generate_accumulate(spec), *_generate_solve(spec)]
    )
    return format_listing([*_generate_data(spec), *_generate_scan(spec), *regression, "bri r1", "nop"])
