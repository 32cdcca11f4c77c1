"""An estimate of a core's area from its design alone, in under a millisecond.

Flip-flops, multipliers and RAMs are counted. LUTs are counted by kind of logic, and `weights.json` has the
LUTs that a bit of each kind takes, by family and stage; `python -m benchmarks.area --fit` refits it.
"""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from operator import attrgetter, mul
from typing import Any

from hwlwr.design.base_design import BaseDesign
from hwlwr.design.limits import Family, Part
from hwlwr.gateware.lib.resource_count import LOGIC_KINDS
from hwlwr.gateware.resources import count_core_resources
from hwlwr.synth.parts import RESOURCES, find_part

__all__ = ["Area", "estimate"]

_UNFITTED_WEIGHTS = (1.0, 1.0, 0.85, 0.675)  # of a local model network's stages: typical of the fitted ones
_get_logic_counts = attrgetter(*LOGIC_KINDS)


@dataclass(frozen=True)
class Area:
    """Resource usage on `part`. `luts` include those used as carry chains and as RAM.

    `cells` are the logic cells in use. On an iCE40 a flip-flop that no LUT drives also uses one.
    """

    part: Part
    luts: int
    ffs: int
    multipliers: int
    brams: int
    cells: int

    @property
    def counts(self) -> dict[str, int]:
        return {resource: getattr(self, resource) for resource in RESOURCES}

    @property
    def cost(self) -> float:
        """The sum of the utilisations of the part's four resources, expressed in LUTs.

        On an ECP5-85F a flip-flop costs 1, a multiplier 536 and a RAM 402.
        """
        part = self.part
        return part.luts * sum(count / int(getattr(part, name)) for name, count in self.counts.items())

    def list_overflows(self, fill: float = 1) -> list[str]:
        """Describe each resource that exceeds the part, if the fraction `fill` of its logic may be used."""
        part = self.part
        usage = [
            ("logic cells" if part.family == "ice40" else "LUTs", self.cells, int(fill * part.luts)),
            (RESOURCES["ffs"], self.ffs, int(fill * part.ffs)),
            (RESOURCES["multipliers"], self.multipliers, part.multipliers),
            (RESOURCES["brams"], self.brams, part.brams),
        ]
        return [f"{used:,} {name} of {limit:,}" for name, used, limit in usage if used > limit]


@cache
def _load_weights(family: Family) -> Any:
    """Return the LUTs per bit of each of `LOGIC_KINDS` by stage, and "bare": cells per unpacked flip-flop."""
    return json.loads(files("hwlwr.synth").joinpath("weights.json").read_text())[family]


def estimate(design: BaseDesign, part: Part | str | None = None) -> Area:
    """Estimate Yosys's result for the core and its bus wrapper on `part`, by default an ECP5-85F."""
    part = find_part(part)
    weights, stages = _load_weights(part.family), count_core_resources(design, part.family)
    luts = ffs = unpacked_ffs = 0.0
    multipliers = brams = 0
    for name, count in stages.items():
        luts += count.ram_luts + sum(
            map(mul, weights.get(name, _UNFITTED_WEIGHTS), _get_logic_counts(count), strict=True)
        )
        ffs += count.ffs
        unpacked_ffs += count.unpacked_ffs
        multipliers += count.multipliers
        brams += count.brams
    cells = luts + weights["bare"] * unpacked_ffs
    return Area(part, round(luts), round(ffs), multipliers, brams, round(cells))
