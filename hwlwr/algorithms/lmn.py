"""The local model network (LMN) as an `hwlwr.design.algorithm.Algorithm`."""

from typing import TYPE_CHECKING

from hwlwr.algorithms.lmn_timing import PARAMETER_ACCESS_CYCLES, get_sample_cycles
from hwlwr.design.algorithm import Cycles, PipelinedAlgorithm, PipelineTiming
from hwlwr.design.limits import Family
from hwlwr.design.lmn import latency
from hwlwr.design.lmn.design import LmnDesign
from hwlwr.design.lmn.memory_map import MemoryMap
from hwlwr.design.lmn.registers import list_lmn_register_widths, list_lmn_registers
from hwlwr.design.register_spec import Register

if TYPE_CHECKING:
    from amaranth.lib.wiring import Component

    from hwlwr.gateware.lib.resource_count import ResourceCount

__all__ = ["LmnAlgorithm"]


class LmnAlgorithm(PipelinedAlgorithm):
    """Blends a fixed number of linear models, which learning updates in place."""

    def __init__(self, design: LmnDesign) -> None:
        self._design = design
        self._dimensions = design.dimensions

    @property
    def description(self) -> str:
        return "local model network"

    @property
    def multiplier_count(self) -> int:
        return self._dimensions.multiplier_count

    @property
    def overlaps(self) -> bool:
        return latency.get_max_in_flight(self._dimensions) > 1

    def count_multiplications(self, sample_count: int) -> int:
        dimensions = self._dimensions
        inputs, outputs = dimensions.input_count, dimensions.output_count
        per_model = inputs * (2 + outputs) + outputs
        return dimensions.probe_count * (dimensions.model_count * per_model + 2 * outputs)

    def list_registers(self) -> list[Register]:
        design = self._design
        return list_lmn_registers(
            self._dimensions, far=design.far, clamps=design.clamps, learning_rate=design.learning.rate
        )

    def list_register_widths(self) -> list[int]:
        return list_lmn_register_widths(self._dimensions)

    def create_core(self) -> Component:
        from hwlwr.gateware.lmn.core import LmnCore

        return LmnCore(self._design)

    def count_core_resources(self, family: Family) -> dict[str, ResourceCount]:
        from hwlwr.gateware.lmn.controller import count_lmn_controller_resources
        from hwlwr.gateware.lmn.datapath import count_lmn_resources

        stages = count_lmn_resources(self._dimensions, family)
        count_lmn_controller_resources(stages["control"], self._design)
        return stages

    def get_timing(self) -> PipelineTiming:
        dimensions = self._dimensions
        return PipelineTiming(
            lookup=Cycles(sieve=0, solve=0, **latency.get_stage_cycles(dimensions)),
            interval=latency.get_initiation_interval(dimensions),
            max_in_flight=latency.get_max_in_flight(dimensions),
            store=get_sample_cycles(self._design),
            control=PARAMETER_ACCESS_CYCLES,
        )

    def get_parameter_words(self) -> dict[int, int]:
        addresses = MemoryMap.from_dimensions(self._dimensions).list_addresses()
        return dict(zip(addresses, self._design.words.ravel().tolist(), strict=True))

    def get_hardware_parameters(self) -> dict[str, int | str]:
        design, dimensions = self._design, self._dimensions
        return {
            "--algorithm": "lmn",
            "input count": dimensions.input_count,
            "output count": dimensions.output_count,
            "--models": dimensions.model_count,
            "--slopes": design.slopes,
            "--bus": design.bus,
            "--no-learning": design.learning.read_only,
            "use of --error-limit": design.learning.error_limit is not None,
            **{f"formats.{name}": bits for name, bits in design.formats},
        }
