"""The coverage points of a local model network's core."""

from hwlwr.design.flags import Flag
from hwlwr.design.lmn.design import LmnDesign
from hwlwr.design.lmn.latency import get_max_in_flight

__all__ = ["list_lmn_points", "list_lmn_reset_stages"]


def list_lmn_reset_stages(design: LmnDesign) -> list[str]:
    """Return the states of the core in which a run resets it."""
    stages = ["lookup", "delivery", "full pipeline", "control", "idle"]
    return [*stages, "store", "update"] if design.dimensions.learning else stages


def list_lmn_points(design: LmnDesign) -> list[str]:
    """Return the points that the core of `design` must reach, besides those of the handshakes."""
    flags = Flag.INPUT_CLIPPED | Flag.OUTPUT_CLAMPED | Flag.LITTLE_SUPPORT
    points = [f"flag {flag.name}" for flag in flags]
    points += ["memory as built", "worst case", "pipeline full", "local output saturated"]
    points += ["parameter read", "parameter loaded"]
    if get_max_in_flight(design.dimensions) > 1:
        points += ["lookup overlapped", "minimum interval"]
    if design.slopes:
        points.append("slope stalled")
    if design.dimensions.learning:
        points += ["sample learnt", "sample clipped", "learning off", "parameter saturated"]
        points.append("learning between queries")
    if design.learning.error_limit is not None:
        points += ["error limited", "repeat discarded"]
    return points + [f"reset in {stage}" for stage in list_lmn_reset_stages(design)]
