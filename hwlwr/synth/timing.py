"""The parser of nextpnr's JSON report: logic utilisation, clock rate and path delays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from hwlwr.errors import ToolError
from hwlwr.synth.netlist import Location

__all__ = ["CriticalPath", "Endpoint", "Timing", "read_logic_cell_count", "read_timing"]

type _Locator = Callable[[str], Location | None]


@dataclass(frozen=True)
class CriticalPath:
    start: str
    end: str
    logic_ns: float
    routing_ns: float
    stages: dict[str, float]  # the delay in ns within each stage, in path order


class Endpoint(NamedTuple):
    arrival_ns: float
    register: str


@dataclass(frozen=True)
class Timing:
    fmax_mhz: float
    critical_path: CriticalPath
    slowest_endpoints: dict[str, Endpoint]  # by stage


def read_logic_cell_count(report: Mapping[str, Any]) -> int:
    """Return the number of logic cells in use after packing."""
    utilisation = report["utilization"]
    return int((utilisation.get("TRELLIS_COMB") or utilisation["ICESTORM_LC"])["used"])


def _summarise_path(segments: list[Any], locate_cell: _Locator) -> CriticalPath:
    location, delays, locations = Location("control", "port"), dict[str, float](), []
    for segment in segments:
        location = locate_cell(segment["to"]["cell"]) or location  # nextpnr adds cells to carry chains
        delays[location.stage] = delays.get(location.stage, 0) + segment["delay"]
        locations.append(location)
    routing_ns = sum(segment["delay"] for segment in segments if segment["type"] == "routing")
    return CriticalPath(
        start=str(locations[0]),
        end=str(locations[-1]),
        logic_ns=round(sum(delays.values()) - routing_ns, 2),
        routing_ns=round(routing_ns, 2),
        stages={stage: round(delay, 2) for stage, delay in delays.items()},
    )


def read_timing(report: Mapping[str, Any], locate_cell: _Locator) -> Timing:
    """Return the timing of register-to-register paths. Paths through ports depend on the enclosing design."""
    if not report.get("fmax"):
        raise ToolError("nextpnr found no clocked path in the core")
    fmax_mhz, clock = min((rate["achieved"], clock) for clock, rate in report["fmax"].items())
    edge = f"posedge {clock}"
    segments = next(path["path"] for path in report["critical_paths"] if path["from"] == path["to"] == edge)
    slowest: dict[str, Endpoint] = {}
    for net in report.get("detailed_net_timings", ()):
        for sink in net["endpoints"]:
            if net["event"] == sink["event"] == edge and (location := locate_cell(sink["cell"])):
                endpoint = Endpoint(round(max(sink["delay"]), 2), location.name)
                slowest[location.stage] = max(endpoint, slowest.get(location.stage, endpoint))
    return Timing(round(fmax_mhz, 2), _summarise_path(segments, locate_cell), slowest)
