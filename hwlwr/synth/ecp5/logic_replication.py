"""Replication of each LUT that drives both a wide register and other logic.

The register's bits are spread over the chip, and the placer moves the LUT towards them. The control loop
through that LUT then crosses the chip twice, and becomes the critical path.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from hwlwr.synth.netlist import Location, generate_unused_nets

__all__ = ["replicate_shared_luts"]

_MIN_FANOUT = 64  # loads in one register


def replicate_shared_luts(module: Any, locations: Mapping[str, Location]) -> None:
    """Give each wide register a copy of the LUTs that it shares, in the top module of Yosys's JSON.

    `locations` is keyed by cell name.
    """
    cells, unused_nets, loads_by_net = module["cells"], generate_unused_nets(module), defaultdict(list)
    for name, cell in cells.items():
        for port, nets in cell["connections"].items():
            if cell["port_directions"][port] == "input" and len(nets) == 1:
                loads_by_net[nets[0]].append((locations.get(name), nets))
    for name, lut in [(name, cell) for name, cell in cells.items() if cell["type"] == "LUT4"]:
        loads = loads_by_net[lut["connections"]["Z"][0]]
        for register, fanout in Counter(location for location, _ in loads).most_common(1):
            if _MIN_FANOUT <= fanout < len(loads):
                net = next(unused_nets)
                cells[f"{name}$copy"] = lut | {"connections": lut["connections"] | {"Z": [net]}}
                for nets in (nets for location, nets in loads if location == register):
                    nets[0] = net
