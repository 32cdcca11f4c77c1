"""A local driver for each constant input of an ECP5 multiplier or carry chain.

nextpnr drives every multiplier's control pins and every carry chain's carry-in from one LUT for 0 and one
for 1. It routes those two nets last, when the routing is congested, and searches the whole chip for each
pin. In a large core that can take over an hour.
"""

from typing import Any

from hwlwr.synth.netlist import generate_unused_nets

__all__ = ["localise_constants"]

# nextpnr ties off a multiplier's data pins itself.
_CONTROL_PORTS = ("CE0", "RST0", "SIGNEDA", "SIGNEDB", "SOURCEA", "SOURCEB")


def _create_cell(
    cell_type: str, parameters: dict[str, str], inputs: list[str], output: str, net: int
) -> dict[str, Any]:
    return {
        "type": cell_type,
        "parameters": parameters,
        "attributes": {},
        "port_directions": dict.fromkeys(inputs, "input") | {output: "output"},
        "connections": {port: ["1"] for port in inputs} | {output: [net]},
    }


def _create_constant_lut(level: str, net: int) -> dict[str, Any]:
    return _create_cell("LUT4", {"INIT": level * 16}, list("ABCD"), "Z", net)


def _create_carry_in(level: str, net: int) -> dict[str, Any]:
    """Return a carry-in cell like that of nextpnr: one half generates `level`, the other propagates it."""
    halves = {"INIT0": "0" * 12 + level * 4, "INJECT1_0": "NO", "INIT1": "1" * 16, "INJECT1_1": "YES"}
    cell = _create_cell(
        "CCU2C", halves, ["CIN", *(pin + half for pin in "ABCD" for half in "01")], "COUT", net
    )
    cell["connections"]["CIN"] = ["x"]  # unconnected, or nextpnr would add a driver for it
    return cell


def localise_constants(module: Any) -> None:
    """Add the drivers to the flattened top module of Yosys's JSON, at up to two LUTs per multiplier."""
    drivers_by_type = {
        "MULT18X18D": (_CONTROL_PORTS, _create_constant_lut),
        "CCU2C": (("CIN",), _create_carry_in),
    }
    cells, unused_nets = module["cells"], generate_unused_nets(module)
    for name, cell in [(name, cell) for name, cell in cells.items() if cell["type"] in drivers_by_type]:
        (ports, create_driver), connections = drivers_by_type[cell["type"]], cell["connections"]
        for level in "01":
            if tied_ports := [port for port in ports if connections.get(port) == [level]]:
                net = next(unused_nets)
                cells[f"{name}$level_{level}"] = create_driver(level, net)
                connections.update({port: [net] for port in tied_ports})
