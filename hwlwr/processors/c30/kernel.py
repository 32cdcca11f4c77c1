"""The whole lookup as TMS320C30 assembly text. `hwlwr.processors.kernel_spec` describes the algorithm.

The plain kernel keeps everything in external memory and forms the full matrix from dot products of whole
columns. The tuned one pairs instructions, forms half the matrix, and works on blocks in on-chip RAM.
"""

from hwlwr.processors.c30 import isa
from hwlwr.processors.kernel_spec import EXP_DEGREE, LOG_DEGREE, KernelSpec

__all__ = ["generate_kernel", "get_block_size"]

_SCALAR_WORDS = 36  # words of on-chip RAM for the constants and pointers


def get_block_size(spec: KernelSpec) -> int:
    """Return the number of samples whose weighted rows are formed at a time."""
    if not spec.tuned:
        return max(spec.sample_count, 1)
    return (len(isa.SECTIONS["ram"]) - _SCALAR_WORDS - 2 * spec.input_count) // spec.column_count


def _generate_data(spec: KernelSpec) -> str:
    constants = "\n".join(f"{name:<15} .float  {value:.9g}" for name, value in spec.get_constants().items())
    pointers = "query metric ridge sample_x sample_y prediction weights rows matrix floors".split()  # noqa: SIM905
    return f"""\
; {spec.format_title("TMS320C30")}.
; The host fills count, query, sample_x and sample_y (row by row), calls lookup, and reads prediction.
INPUTS          .set    {spec.input_count}
OUTPUTS         .set    {spec.output_count}
SLOPES          .set    {spec.slope_count}
TERMS           .set    1+SLOPES
COLUMNS         .set    TERMS+OUTPUTS           ; of a weighted row: 1, x - x*, y - y*
WIDTH           .set    COLUMNS+1               ; of the matrix: u = (1, q - x*) comes last
CAPACITY        .set    {spec.sample_count}
BLOCK           .set    {get_block_size(spec)}

                {'.sect   "ram"' if spec.tuned else ".data"}
count           .word   0
block           .word   BLOCK
seed_bits       .word   0FF7FFFFFh              ; all but a float's sign
x_star          .word   0                       ; addresses of the nearest sample
y_star          .word   0
x_block         .word   0                       ; and of the block in hand
y_block         .word   0
{constants}
{chr(10).join(f"{'to_' + name:<15} .word   {name}" for name in pointers)}
query           .space  INPUTS
metric          .float  {", ".join(f"{value:.9g}" for value in spec.fit.metric)}
rows            .usect  "{"ram" if spec.tuned else "high"}", BLOCK*COLUMNS
                .data
ridge           .float  {", ".join(f"{value:.9g}" for value in spec.fit.ridge)}
                .bss    prediction, OUTPUTS
                .bss    floors, TERMS
                .bss    matrix, TERMS*WIDTH
                .bss    weights, CAPACITY
                .bss    sample_x, CAPACITY*INPUTS
                .bss    sample_y, CAPACITY*OUTPUTS
"""


def _generate_scan(spec: KernelSpec) -> str:
    tuned = """\
                LDF     0.0, R2
                LDF     0.0, R4
                RPTB    term
                MPYF3   R2, R4, R0              ; the previous input's term
        ||      SUBF3   *AR0++, *AR1++, R2
                MPYF3   *AR2++, R2, R4
term            ADDF    R0, R3
                MPYF3   R2, R4, R0
                ADDF    R0, R3"""
    plain = """\
                RPTB    term
                SUBF3   *AR0++, *AR1++, R2
                MPYF3   *AR2++, R2, R0
                MPYF    R2, R0
term            ADDF    R0, R3"""
    return f"""
                .text
lookup
scan            LDP     count
                OR      800h, ST                ; turn the instruction cache on
                LDI     @to_prediction, AR1
                LDI     @count, R6
                LDF     0.0, R0
                RPTS    OUTPUTS-1
                STF     R0, *AR1++
                CMPI    0, R6
                RETSZ                           ; an empty memory answers zero
                LDI     @to_sample_x, AR0
                LDI     @to_weights, AR3
                LDI     R6, AR7
                SUBI    1, AR7
                LDF     @far, R7                ; the least distance; R5 is R6 when it was seen
                LDI     R6, R5                  ; R6 counts the samples left
sample          LDI     @to_query, AR1
                LDI     @to_metric, AR2
                LDI     INPUTS-1, RC
                LDF     0.0, R3
{tuned if spec.tuned else plain}
                STF     R3, *AR3++
                CMPF    R7, R3
                DBUD    AR7, sample
                LDFLT   R3, R7
                LDILT   R6, R5
                SUBI    1, R6

                SUBRI   @count, R5              ; the nearest sample's slot
                LDI     R5, AR0
                MPYI    OUTPUTS, AR0
                ADDI    @to_sample_y, AR0
                STI     AR0, @y_star
                LDI     @to_prediction, AR1
                MPYI    INPUTS, R5
                ADDI    @to_sample_x, R5
                STI     R5, @x_star
                LDI     OUTPUTS-1, RC
                RPTB    answer
                LDF     *AR0++, R0
answer          STF     R0, *AR1++              ; the prediction starts as y*
"""


def _generate_horner(name: str, degree: int, argument: str, result: str) -> str:
    lines = [f"LDF     @{name}{degree}, {result}"]
    for k in reversed(range(degree)):
        lines += [f"MPYF    {argument}, {result}", f"ADDF    @{name}{k}, {result}"]
    return "\n".join(f"{'':16}{line}" for line in lines)


def _generate_weight(spec: KernelSpec) -> str:
    logarithm = f"""\
                ADDF    @epsilon, R0            ; R0 = log2(epsilon + R0)
                PUSHF   R0
                POP     R1
                ASH     -24, R1
                FLOAT   R1, R1
                LDE     1.0, R0
                SUBF    1.5, R0
{_generate_horner("log", LOG_DEGREE, "R0", "R2")}
                ADDF3   R1, R2, R0
""" if spec.has_power_kernel else ""  # fmt: skip
    return f"""
weight          PUSHF   R7                      ; the least distance, cut as the stored ones were
                POPF    R0
{logarithm}\
                LDF     R0, R7
                LDI     @to_weights, AR0
                LDI     @count, RC
                SUBI    1, RC
                BR      weigh
                .align                          ; the loop must stay within the cache's two segments
weigh           RPTB    weighed
                LDF     *AR0, R0
{logarithm}\
                SUBF    R7, R0
                MPYF    @slope, R0
                CMPF    -127.0, R0
                LDFLT   -127.0, R0
                FIX     R0, R1                  ; w = 2^R1 * 2^R0, a factor of sqrt 2 too small for all alike
                FLOAT   R1, R2
                SUBF    R2, R0
                SUBF    0.5, R0
{_generate_horner("exp", EXP_DEGREE, "R0", "R2")}
                ASH     24, R1
                PUSH    R1
                POPF    R0
                MPYF    R2, R0
weighed         STF     R0, *AR0++
"""


def _generate_rows(spec: KernelSpec, prefix: str, count_symbol: str) -> str:
    """Return the code that weights one block's input (`prefix` "x") or output ("y") columns."""
    tuned = f"""\
                SUBF3   R7, *AR0++(IR0), R0
{prefix}_row           MPYF3   *AR1++, R0, R1
        ||      STF     R1, *AR2++              ; the previous product"""
    plain = f"""\
                SUBF3   R7, *AR0++(IR0), R0
                MPYF    *AR1++, R0
                RND     R0, R1
{prefix}_row           STF     R1, *++AR2"""
    return f"""\
                LDI     {count_symbol}, IR0
                LDI     @{prefix}_star, AR5
                LDI     {count_symbol}-1, AR7
                LDI     @{prefix}_block, R4
{prefix}_column        LDF     *AR5++, R7
                LDI     R4, AR0
                LDI     @to_rows, AR1
                LDI     R5, RC
                RPTB    {prefix}_row
{tuned if spec.tuned else plain}
                DBUD    AR7, {prefix}_column
                ADDI    1, R4
                NOP
                NOP
                SUBI    {count_symbol}-1, AR0
                STI     AR0, @{prefix}_block
"""


def _generate_accumulate(spec: KernelSpec) -> str:
    return f"""
accumulate      LDI     @to_matrix, AR3
                LDI     @to_sample_x, R0
                STI     R0, @x_block
                LDI     @to_sample_y, R0
                STI     R0, @y_block
                LDF     0.0, R0
                RPTS    TERMS*WIDTH-1
                STF     R0, *AR3++
                LDI     @to_weights, AR4
                LDI     @count, R6              ; samples left
next_block      LDI     R6, R5
                CMPI    @block, R5
                LDIGT   @block, R5
                LDI     R5, IR1                 ; samples in this block: its columns lie end to end
                LDI     @to_rows, AR2
                SUBI    1, R5
                LDI     R5, RC
                RPTB    copied
                LDF     *AR4++, R1
copied          STF     R1, *AR2++              ; the constant's column is the weights
                NOP     *--AR2
{_generate_rows(spec, "x", "INPUTS") if spec.slope_count else ""}\
{_generate_rows(spec, "y", "OUTPUTS")}\
                STF     R1, *AR2

                LDI     @to_rows, AR0
                LDI     @to_matrix, AR3
                LDI     SLOPES, AR6
                LDI     0, IR0                  ; entries left out at the start of the matrix row
matrix_row      LDI     {"AR0" if spec.tuned else "@to_rows"}, AR1
                LDI     COLUMNS-1, AR7
                SUBI    IR0, AR7
entry           LDF     0.0, R0
                LDF     0.0, R2
                RPTS    R5
                MPYF3   *AR0++, *AR1++, R0
        ||      ADDF3   R0, R2, R2
                ADDF    *AR3, R2
                ADDF    R0, R2
                DBUD    AR7, entry
                RND     R2, R2
                STF     R2, *AR3++
                NOP     *AR0--(IR1)
                {"ADDI    1, IR0" if spec.tuned else "NOP"}
                DBUD    AR6, matrix_row
                NOP     *AR0++(IR1)
                NOP     *AR3++(IR0)
                NOP     *AR3++
                SUBI    IR1, R6
                BP      next_block
"""


def _generate_solve(spec: KernelSpec) -> str:
    newton = """\
                MPYF3   R0, R7, R1
                SUBRF   2.0, R1
                MPYF    R1, R7
"""
    ridge = """\
                LDI     @to_ridge, AR1
                LDI     @to_query, AR4
                LDI     @x_star, AR5
                LDI     SLOPES-1, RC
                RPTB    prepared
                MPYF3   *AR1++, R7, R0          ; the ridge is relative to the sum of squared weights
                ADDF    *++AR0(WIDTH+1), R0
                RND     R0, R0
                STF     R0, *AR0
                MPYF    @pivot_floor, R0
                ADDF    @least_pivot, R0
                STF     R0, *++AR2
                SUBF3   *AR5++, *AR4++, R0
                RND     R0, R0
prepared        STF     R0, *++AR3(WIDTH)
"""
    return f"""
solve           LDI     @to_matrix, AR0
                LDI     @to_floors, AR2
                LDI     AR0, AR3
                LDF     1.0, R0
                LDF     @least_pivot, R1
                LDF     *AR0, R7
                STF     R0, *++AR3(COLUMNS)
                STF     R1, *AR2
{ridge if spec.slope_count else ""}\
                LDI     @to_matrix, AR4         ; the pivot
                LDI     @to_floors, AR5
                LDI     SLOPES, R6              ; rows below it
                BR      pivot
                .align
pivot           LDF     *AR4, R0
                CMPF    *AR5++, R0
                LDFLT   @far, R0                ; below its floor, a pivot drops its term
                PUSHF   R0                      ; R7 = 1 / R0: complementing the bits is good to an eighth
                POP     R1
                XOR     @seed_bits, R1
                PUSH    R1
                POPF    R7
{newton * 2}\
                RND     R7, R7
                MPYF3   R0, R7, R1
                SUBRF   1.0, R1
                MPYF    R7, R1
                ADDF    R1, R7
                RND     R7, R7
                LDI     AR4, AR2                ; the pivot row's entry above the next diagonal
                LDI     AR4, AR3
                LDI     R6, R5
                BZ      predict
update          MPYF3   *++AR2, R7, R4
                NOP     *++AR3(WIDTH+1)
                LDI     AR2, AR0
                LDI     AR3, AR1
                LDI     R5, RC
                ADDI    OUTPUTS, RC
                RND     R4, R4
                RPTB    updated
                MPYF3   *AR0++, R4, R0
                SUBRF   *AR1, R0
                RND     R0, R0
updated         STF     R0, *AR1++
                SUBI    1, R5
                BP      update
predict         LDI     @to_prediction, AR1
                MPYF    *+AR2(OUTPUTS+1), R7    ; u over the pivot
                RND     R7, R7
                LDI     OUTPUTS-1, RC
                RPTB    predicted
                MPYF3   *++AR2, R7, R0
                ADDF    *AR1, R0
                RND     R0, R0
predicted       STF     R0, *AR1++
                NOP     *++AR4(WIDTH+1)
                SUBI    1, R6
                BNN     pivot
"""


def generate_kernel(spec: KernelSpec) -> str:
    """Return the assembly text of the whole lookup."""
    regression = (
        ""
        if spec.is_nearest_model
        else _generate_weight(spec) + _generate_accumulate(spec) + _generate_solve(spec)
    )
    return f"{_generate_data(spec)}{_generate_scan(spec)}{regression}                RETS\n"
