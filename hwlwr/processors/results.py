"""The results of a simulated or estimated lookup."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from hwlwr.arrays import Floats, Ints

__all__ = ["STAGES", "Cycles", "Run"]

STAGES = ("scan", "weight", "accumulate", "solve")


@dataclass(frozen=True, kw_only=True)
class Cycles:
    """The cost of one lookup. `stages` sums to `total`; `stalls` holds the stall cycles in it, by cause.

    A simulation reports the mean over its queries. An estimate leaves `stalls` empty.
    """

    clock_mhz: float  # cycles per microsecond: on a TMS320C30, half the input clock
    stages: Mapping[str, float]
    flops: float  # float adds and multiplies executed
    basis: Literal["simulated", "estimated"]
    stalls: Mapping[str, float] = field(default_factory=dict)

    @property
    def total(self) -> float:
        return sum(self.stages.values())

    @property
    def latency_us(self) -> float:
        return self.total / self.clock_mhz

    @property
    def mflops(self) -> float:
        return self.flops / self.latency_us if self.total else 0.0


@dataclass(frozen=True, kw_only=True)
class Run:
    """The predictions and cycle counts of a simulation. Every lookup starts with empty caches."""

    predictions: Floats  # (queries, outputs), standardised, not clamped
    cycles: Cycles
    lookup_cycles: Ints  # (queries,)
    source: str  # the listing that ran
    line_cycles: Mapping[int, float]  # mean cycles per lookup, by line number in `source`

    def format_profile(self) -> str:
        """Return the listing with each line's mean cycle count in the left margin."""
        return "\n".join(
            f"{self.line_cycles[number]:10.0f}  {line}" if number in self.line_cycles else f"{'':12}{line}"
            for number, line in enumerate(self.source.split("\n"), 1)
        )
