"""The TMS320C30's registers, memory map and decoded instructions."""

from hwlwr.processors.assembly import create_record_type

REGISTERS = (
    *(f"R{n}" for n in range(8)),
    *(f"AR{n}" for n in range(8)),
    *("DP", "IR0", "IR1", "BK", "SP", "ST", "IE", "IF", "IOF", "RS", "RE", "RC"),
)
AR0, DP, IR0, IR1, BK, SP, ST, RS, RE, RC = map(REGISTERS.index, "AR0 DP IR0 IR1 BK SP ST RS RE RC".split())  # noqa: SIM905
# Operands that are not registers use four extra slots of the register file.
MEMORY_OPERAND, IMMEDIATE, DISCARD = 28, 30, 31

C, V, Z, N, UF, LV, LUF, OVM, RM = (1 << bit for bit in range(9))
CACHE_FREEZE, CACHE_ENABLE = 1 << 10, 1 << 11

EXPANSION, EXPANSION_END, RAM, RAM_END = 0x800000, 0x802000, 0x809800, 0x80A000
STACK = RAM_END - 32
SECTIONS = {
    ".text": range(0x000100, 0x010000),
    ".data": range(0x010000, 0x020000),
    ".bss": range(0x020000, EXPANSION),
    "expansion": range(EXPANSION, EXPANSION_END),
    "ram": range(RAM, STACK),
    "high": range(RAM_END, 1 << 24),
}

FLOAT_OPS = (
    "LDF",
    "ADDF",
    "SUBF",
    "CMPF",
    "MPYF",
    "NEGF",
    "ABSF",
    "RND",
    "FIX",
    "FLOAT",
    "NORM",
    "LDE",
    "LDM",
)
INTEGER_OPS = (
    *("LDI", "ADDI", "SUBI", "CMPI", "MPYI", "NEGI", "ABSI"),
    *("AND", "TSTB", "ANDN", "OR", "XOR", "NOT", "ASH", "LSH"),
)
OPS = (*FLOAT_OPS, *INTEGER_OPS)
LDF, ADDF, SUBF, CMPF, MPYF, NEGF, ABSF, RND, FIX, FLOAT, NORM, LDE, LDM = range(len(FLOAT_OPS))
LDI, ADDI, SUBI, CMPI, MPYI, NEGI, ABSI, AND, TSTB, ANDN, OR, XOR, NOT, ASH, LSH = range(LDM + 1, len(OPS))

_WHEN_SET = {
    "LO C": C, "LS": C | Z, "EQ Z": Z, "LT N": N, "LE": N | Z,
    "V": V, "UF": UF, "LV": LV, "LUF": LUF, "ZUF": Z | UF,
}  # fmt: skip
_WHEN_CLEAR = {
    "U": 0, "HS NC": C, "HI": C | Z, "NE NZ": Z, "GE NN": N, "GT P": N | Z,
    "NV": V, "NUF": UF, "NLV": LV, "NLUF": LUF,
}  # fmt: skip
# A condition is true if any flag of its mask is set; with INVERTED, if none is.
INVERTED = 1 << 7
CONDITIONS = {
    name: mask | sense
    for sense, table in ((0, _WHEN_SET), (INVERTED, _WHEN_CLEAR))
    for names, mask in table.items()
    for name in names.split()
}
ALWAYS = CONDITIONS["U"]

COMPUTE, BRANCH, JUMP, CALL, CONDITIONAL_CALL, RETURN, REPEAT_SINGLE, REPEAT_BLOCK = range(8)
NO_FLAGS, OWN_FLAGS, PAIR_FLAGS = range(3)
# Bits of the register groups that decode uses.
ADDRESS_GROUP, PAGE_GROUP, STACK_GROUP = 1, 2, 4
INDEXED, DIRECT, CIRCULAR, REVERSED = range(4)
READ_INTEGER, READ_FLOAT, WRITE_INTEGER, WRITE_FLOAT, NO_ACCESS = range(5)

STEP = create_record_type(
    "control condition delayed target counter immediate operations accesses flags uses writes reads"
)
OPERATION = create_record_type("op a b destination")  # destination = a op b; a unary operation takes b
ACCESS = create_record_type("kind mode base index displacement sign before updates source")
