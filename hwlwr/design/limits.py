"""The limits that an architecture must meet: an FPGA's resources, a multiplier budget and a deadline."""

from dataclasses import dataclass
from typing import Literal

__all__ = ["Family", "Limits", "Part"]

Family = Literal["ecp5", "ice40", "xc7"]


@dataclass(frozen=True)
class Part:
    """An FPGA and its resources. `brams` are blocks of 18 kbit, or of 4 kbit on an iCE40.

    `planning_mhz` is the assumed clock rate that converts a deadline to cycles before routing. `fill` is the
    maximum planned logic utilisation; the remainder is margin for routing and for estimation error.
    """

    name: str
    family: Family
    luts: int
    ffs: int
    multipliers: int
    brams: int
    planning_mhz: float
    fill: float = 0.85
    device: tuple[str, ...] = ()  # nextpnr's device options; empty if nextpnr does not support the part
    pins: int | None = None  # set if the core is placed with its ports on pins
    multiplier_rows: tuple[int, ...] = ()  # nextpnr's coordinates of the DSP blocks, for the floorplan
    multiplier_columns: tuple[int, ...] = ()

    @property
    def routes(self) -> bool:
        """Whether nextpnr can place and route for this part."""
        return bool(self.device)

    @property
    def slow(self) -> bool:
        """Whether the clock is slow enough for a compact architecture, with fewer pipeline registers."""
        return self.family == "ice40"


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Constraints on the choice of an architecture. A field that is None does not constrain it."""

    part: Part | None = None  # if None, costs are those of the default part and any area is allowed
    multipliers: int | None = None  # the maximum number of the part's hard multipliers
    banks: int | None = None  # the exact number of accumulator banks
    overlap: bool | None = None  # whether a scan runs during the previous query's solve
    deadline_us: float | None = None  # the maximum lookup latency at the part's planning clock rate
