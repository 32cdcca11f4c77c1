"""Timing constraints for a core's top module, as SDC and XDC."""

from hwlwr.artifacts.rendering import load_text_template
from hwlwr.design.base_design import BaseDesign
from hwlwr.design.interface.ports import get_top_ports
from hwlwr.gateware.verilog import get_core_name, get_top_name

__all__ = ["generate_constraints"]


def generate_constraints(design: BaseDesign, clock_mhz: float) -> dict[str, str]:
    """Return the SDC and the XDC for a clock of `clock_mhz`, by file name."""
    inputs: list[str] = ["rst"]
    outputs: list[str] = []
    for name, port in get_top_ports(design).items():
        (inputs if port.is_input else outputs).append(f"{name}[*]" if port.bits > 1 else name)
    template = load_text_template("constraints.j2")
    return {
        f"{get_core_name(design)}.{suffix}": template.render(
            top=get_top_name(design),
            mhz=clock_mhz,
            period=1000 / clock_mhz,
            inputs=inputs,
            outputs=outputs,
            with_delays=suffix == "xdc",
        )
        for suffix in ("sdc", "xdc")
    }
