"""The i860's mnemonics, with the operation and operand fields that each encodes to."""

from typing import NamedTuple

from hwlwr.processors.i860 import isa
from hwlwr.processors.i860.isa import KI, KR, SRC1, SRC2, A, M, T

ARITHMETIC = {"adds": isa.ADDS, "addu": isa.ADDU, "subs": isa.SUBS, "subu": isa.SUBU}
LOGIC = {"and": isa.AND, "andnot": isa.ANDNOT, "or": isa.OR, "xor": isa.XOR}
SHIFTS = {"shl": isa.SHL, "shr": isa.SHR, "shra": isa.SHRA}
MEMORY = {
    "ld.l": (isa.LD, 1), "st.l": (isa.ST, 1), "pfld.l": (isa.PFLD, 1), "pfld.d": (isa.PFLD, 2),
    "fld.l": (isa.FLD, 1), "fld.d": (isa.FLD, 2), "fld.q": (isa.FLD, 4),
    "fst.l": (isa.FST, 1), "fst.d": (isa.FST, 2), "fst.q": (isa.FST, 4),
}  # fmt: skip
JUMPS = {"bc": isa.BC, "bnc": isa.BNC, "bc.t": isa.BC_T, "bnc.t": isa.BNC_T, "br": isa.BR, "call": isa.CALL}
COMPARE_BRANCHES = {"bte": isa.BTE, "btne": isa.BTNE, "bla": isa.BLA}


class FloatSignature(NamedTuple):
    op: int
    sources: tuple[str, ...]
    precisions: str


TWO_SOURCES = ("src1", "src2")
_SCALAR_OR_PIPELINED = {  # scalar, or pipelined with a p in front
    "fadd": FloatSignature(isa.ADD, TWO_SOURCES, "ss sd dd"),
    "fsub": FloatSignature(isa.SUBTRACT, TWO_SOURCES, "ss sd dd"),
    "fmul": FloatSignature(isa.MULTIPLY, TWO_SOURCES, "ss sd dd"),
    "famov": FloatSignature(isa.MOVE, ("src1",), "ss sd ds dd"),
    "fix": FloatSignature(isa.FIX, ("src1",), "sd dd"),
    "ftrunc": FloatSignature(isa.TRUNCATE, ("src1",), "sd dd"),
}
FLOAT = {
    **_SCALAR_OR_PIPELINED,
    **{f"p{name}": signature for name, signature in _SCALAR_OR_PIPELINED.items()},
    "pfgt": FloatSignature(isa.GREATER, TWO_SOURCES, "ss dd"),
    "pfle": FloatSignature(isa.NOT_GREATER, TWO_SOURCES, "ss dd"),
    "pfeq": FloatSignature(isa.EQUAL, TWO_SOURCES, "ss dd"),
    "frcp": FloatSignature(isa.RECIPROCAL, ("src2",), "ss dd"),
    "frsqr": FloatSignature(isa.ROOT, ("src2",), "ss dd"),
    "fiadd": FloatSignature(isa.BITS_ADD, TWO_SOURCES, "ss dd"),
    "fisub": FloatSignature(isa.BITS_SUBTRACT, TWO_SOURCES, "ss dd"),
    "fmov": FloatSignature(isa.BITS_ADD, ("src1",), "ss dd"),
}

# The pfam name, the pfmam name, the factors, the terms, and whether T and K are loaded.
_DATA_PATHS = [
    *(
        path
        for k, register in (("r", KR), ("i", KI))
        for path in (
            (f"{k}2p1", f"m{k}2p1", register, SRC2, SRC1, M, False, False),
            (f"{k}2pt", f"m{k}2pt", register, SRC2, T, M, False, True),
            (f"{k}2ap1", f"m{k}2mp1", register, SRC2, SRC1, A, True, False),
            (f"{k}2apt", f"m{k}2mpt", register, SRC2, T, A, True, True),
            (f"{k}at1p2", f"m{k}mt1p2", register, A, SRC1, SRC2, True, False),
            (f"{k}a1p2", f"m{k}m1p2", register, A, SRC1, SRC2, False, False),
        )
    ),
    ("m12apm", "mm12mpm", SRC1, SRC2, A, M, False, False),
    ("m12ttpa", "mm12ttpm", SRC1, SRC2, T, A, True, False),
    ("m12tpm", "mm12tpm", SRC1, SRC2, T, M, False, False),
    ("m12tpa", "", SRC1, SRC2, T, A, False, False),
]
DUAL: dict[str, dict[str, int]] = {
    name.replace("p", sign): {
        **{
            role: delivers if source == A else source
            for role, source in zip(("factor1", "factor2", "term1", "term2"), sources, strict=True)
        },
        **dict(subtracts=sign == "s", loads_t=loads_t, loads_k=loads_k, delivers=delivers),
    }
    for pfam, pfmam, *sources, loads_t, loads_k in _DATA_PATHS
    for name, delivers in ((pfam, A), (pfmam, M))
    for sign in "ps"
    if name
}
