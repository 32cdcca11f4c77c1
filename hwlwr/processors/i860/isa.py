"""The i860's memory map and decoded instructions."""

from hwlwr.processors.assembly import create_record_type

TEXT, STACK, MEMORY_BYTES = 0x10000, 0x10000, 1 << 26
SECTIONS = {
    ".text": range(TEXT, 0x100000),
    ".data": range(0x100000, 0x200000),
    ".bss": range(0x200000, MEMORY_BYTES),
}
LINE_BYTES, DATA_LINES, CODE_LINES = 32, 256, 128  # both caches have two ways

# The float half of a step. ADD to EQUAL use the adder.
NO_FLOAT, ADD, SUBTRACT, MOVE, FIX, TRUNCATE, GREATER, NOT_GREATER, EQUAL = range(9)
MULTIPLY, DUAL, RECIPROCAL, ROOT, BITS_ADD, BITS_SUBTRACT, TO_INTEGER = range(9, 16)
# What a dual operation can feed to a unit: its sources, the special registers and the two results leaving.
SRC1, SRC2, KR, KI, T, A, M = range(7)

# The core half.
NO_CORE, ADDS, ADDU, SUBS, SUBU, AND, ANDNOT, OR, XOR, SHL, SHR, SHRA, IXFR = range(13)
LD, FLD, PFLD, ST, FST = range(13, 18)
BC, BNC, BTE, BTNE, BC_T, BNC_T, BLA, BR, CALL, BRI, CALLI = range(18, 29)  # delayed from BC_T on
IMMEDIATE = 32  # one more slot of the integer registers

# Dual-instruction mode changes a step late, so it has two passing states.
SINGLE, ENTERING, PAIRED, LEAVING = range(4)

STEP = create_record_type(
    "address mode next_mode "
    "float_op pipelined src1 src2 result double_source double_result "
    "factor1 factor2 term1 term2 subtracts loads_t loads_k delivers "
    "core_op a b destination immediate words increments target"
)
