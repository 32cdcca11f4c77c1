"""The catalogue of FPGAs that a core can be planned for."""

from hwlwr.design.limits import Part
from hwlwr.errors import InputError

__all__ = ["DEFAULT_PART", "PARTS", "RESOURCES", "find_part"]

RESOURCES = {"luts": "LUTs", "ffs": "flip-flops", "multipliers": "multipliers", "brams": "block RAMs"}

_CATALOGUE = (
    Part(
        "ecp5-25f",
        "ecp5",
        luts=24_288,
        ffs=24_288,
        multipliers=28,
        brams=56,
        planning_mhz=100,
        device=("--25k", "--package", "CABGA381"),
    ),
    Part(
        "ecp5-45f",
        "ecp5",
        luts=43_848,
        ffs=43_848,
        multipliers=72,
        brams=108,
        planning_mhz=100,
        device=("--45k", "--package", "CABGA381"),
        multiplier_rows=(22, 46),
        multiplier_columns=(*range(4, 32, 9), *range(42, 79, 9)),
    ),
    Part(
        "ecp5-85f",
        "ecp5",
        luts=83_640,
        ffs=83_640,
        multipliers=156,
        brams=208,
        planning_mhz=100,
        device=("--85k", "--package", "CABGA381"),
        multiplier_rows=(10, 34, 58),
        multiplier_columns=(*range(4, 59, 9), *range(69, 115, 9)),
    ),
    Part(
        "ice40-up5k",
        "ice40",
        luts=5280,
        ffs=5280,
        multipliers=8,
        brams=30,
        planning_mhz=20,
        fill=0.96,
        device=("--up5k", "--package", "sg48"),
        pins=39,
    ),
    Part("xc7a35t", "xc7", luts=20_800, ffs=41_600, multipliers=90, brams=100, planning_mhz=100),
    Part("xc7a100t", "xc7", luts=63_400, ffs=126_800, multipliers=240, brams=270, planning_mhz=100),
    Part("xc7a200t", "xc7", luts=134_600, ffs=269_200, multipliers=740, brams=730, planning_mhz=100),
    Part("xc7z020", "xc7", luts=53_200, ffs=106_400, multipliers=220, brams=280, planning_mhz=100),
)
PARTS = {part.name: part for part in _CATALOGUE}
DEFAULT_PART = PARTS["ecp5-85f"]
_SHORT_NAMES = {"up5k": "ice40-up5k", "xc7": "xc7a100t"}


def find_part(part: Part | str | None) -> Part:
    """Resolve a case-insensitive part name, or None for `DEFAULT_PART`. Raises `InputError` if unknown."""
    if not isinstance(part, str):
        return part or DEFAULT_PART
    name = _SHORT_NAMES.get(part.lower(), part.lower())
    if name not in PARTS:
        raise InputError(f"there is no part called {part!r}; choose from {', '.join(PARTS)}")
    return PARTS[name]
