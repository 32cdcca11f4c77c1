"""The data sheet's timing diagram and latency bound, against the gateware in Amaranth's simulator."""

import itertools
from typing import NamedTuple

import pytest
from amaranth.sim import Simulator

from hwlwr.design.cycles import get_control_cycles, get_store_cycles
from hwlwr.design.design import Learning
from hwlwr.design.formats import Formats
from hwlwr.design.interface.packets import create_packets, get_bus_latency
from hwlwr.design.registers import create_register_map
from hwlwr.gateware.bus.axi import AxiBus
from hwlwr.gateware.bus.byte import ByteBus
from hwlwr.gateware.control.core import Core
from hwlwr.report.waveform import create_waveform
from tests.support.designs import create_design

BUSES = ["stream", "axi", "byte"]
NARROW_FORMATS = Formats(sample=9, output=9, distance=6, log=9, weight=6, row=6, solver=12, slope=12)


class Request(NamedTuple):
    start_cycle: int
    kind: str  # "query", "sample" or "control"


class Transfer(NamedTuple):
    request: Request
    port_values: dict


def get_port_prefix(design, kind):
    """Return the prefix of the `valid` and `ready` ports of a request or answer."""
    if design.bus == "stream":
        return f"{kind}_"
    if design.bus == "axi" and kind == "control":
        return "s_axil_ar"
    role = "m" if kind == "answer" else "s"
    return f"{role}_axis_{kind}_t" if design.bus == "axi" else f"{role}_axis_t"


def list_port_values(design, kind):
    """Return the port values of each transfer of a request. All codes are 0."""
    registers, prefix = create_register_map(design), get_port_prefix(design, kind)
    address = registers.get("sample_0", registers["count"]).address
    if design.bus == "stream":
        return [{"control_address": address}]
    if design.bus == "axi" and kind == "control":
        return [{"s_axil_araddr": 4 * address}]
    packet = create_packets(design)["write" if kind == "control" else kind]
    words = packet.pack(x=[0] * len(design.inputs), y=[0] * len(design.outputs), address=[address], data=[0])
    transfers = [{f"{prefix}data": word} for word in words]
    if design.bus == "axi":
        transfers[-1][f"{prefix}last"] = 1
    return transfers


def drive_transfers(context, dut, queues, cycle):
    """Drive the first due transfer of each queue, and return the kinds of those that `dut` accepts."""
    due = {
        prefix: queue[0]
        for prefix, queue in queues.items()
        if queue and queue[0].request.start_cycle <= cycle
    }
    for prefix in queues:
        context.set(getattr(dut, f"{prefix}valid"), prefix in due)
        if hasattr(dut, f"{prefix}last"):
            context.set(getattr(dut, f"{prefix}last"), 0)
    for transfer in due.values():
        for name, value in transfer.port_values.items():
            context.set(getattr(dut, name), value)
    return [
        queues[prefix].pop(0).request.kind for prefix in due if context.get(getattr(dut, f"{prefix}ready"))
    ]


def simulate_sequences(design, samples, sequences, cycle_count, traced_ports):
    """Run each sequence of requests for `cycle_count` cycles, and return a trace for each.

    A trace has, for each cycle, the values of `traced_ports` and the request kinds that were "accepted".
    """
    core, traces = Core(design, samples), []
    dut = core if design.bus == "stream" else {"axi": AxiBus, "byte": ByteBus}[design.bus](design, core)

    async def run_testbench(context):
        for name in (f"{get_port_prefix(design, 'answer')}ready", "slope_ready", "s_axil_rready"):
            if hasattr(dut, name):
                context.set(getattr(dut, name), 1)
        await context.tick()
        for sequence in sequences:
            queues, trace = {}, []
            for request in sequence:
                queue = queues.setdefault(get_port_prefix(design, request.kind), [])
                queue += [Transfer(request, values) for values in list_port_values(design, request.kind)]
            for cycle in range(cycle_count):
                accepted = drive_transfers(context, dut, queues, cycle)
                trace.append(
                    {name: context.get(getattr(dut, name)) for name in traced_ports} | {"accepted": accepted}
                )
                await context.tick()
            traces.append(trace)

    simulator = Simulator(dut)
    simulator.add_clock(1e-8)
    simulator.add_testbench(run_testbench)
    simulator.run()
    return traces


@pytest.mark.parametrize("bus", BUSES)
@pytest.mark.parametrize(
    "options", [dict(slopes=True, confidence=True), dict(fit=dict(local_model="nearest"))]
)
def test_timing_diagram_matches_simulation(bus, options):
    design, samples = create_design(2, 1, 3, 3, bus=bus, formats=NARROW_FORMATS, **options)
    diagram = create_waveform(design)
    expected = {name: levels for name, levels in diagram.lanes.items() if isinstance(levels[0], bool)}
    (trace,) = simulate_sequences(design, samples, [[Request(1, "query")]], diagram.edges[-1] + 2, expected)
    assert {name: [trace[edge + 1][name] for edge in diagram.edges] for name in expected} == expected
    assert len(expected) >= 4


@pytest.mark.parametrize("bus", BUSES)
def test_latency_is_within_worst_case_for_any_arrival_order(bus):
    """A full memory, with two stores and two register accesses around the query."""
    options = dict(fit=dict(local_model="nearest"), learning=Learning(policy="nearest"))
    design, samples = create_design(1, 1, 3, 3, bus=bus, formats=NARROW_FORMATS, **options)
    worst_case, valid = (
        get_bus_latency(design, behind_others=True),
        f"{get_port_prefix(design, 'answer')}valid",
    )
    max_stall = get_control_cycles(design) + get_store_cycles(design)
    query_cycles = [*range(8), *range(8, max_stall, 5)]
    if bus == "byte":
        earlier = [Request(0, "control"), Request(0, "sample")]
        sequences = [
            earlier + [Request(cycle, kind) for kind in ("query", "sample", "control")]
            for cycle in query_cycles
        ]
    else:
        sequences = [
            sorted(
                [Request(0, "control"), Request(sample_cycle, "sample")] * 2 + [Request(query_cycle, "query")]
            )
            for sample_cycle, query_cycle in itertools.product([0, 3], query_cycles)
        ]
    traces = simulate_sequences(design, samples, sequences, worst_case + 2 * max_stall + 20, [valid])
    latencies = []
    for sequence, trace in zip(sequences, traces, strict=True):
        valid_cycle = next(request.start_cycle for request in sequence if request.kind == "query")
        accept_cycle = next(cycle for cycle, values in enumerate(trace) if "query" in values["accepted"])
        end_cycle = max(cycle for cycle, values in enumerate(trace) if values[valid])
        latencies.append(end_cycle - (valid_cycle if bus == "stream" else accept_cycle))
    assert get_bus_latency(design) + get_store_cycles(design) // 2 < max(latencies) <= worst_case
