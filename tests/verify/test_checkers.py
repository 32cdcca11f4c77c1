"""The protocol monitor and the timing checker detect each kind of violation."""

import pytest

from hwlwr.design.serialisation import read_design
from hwlwr.verify.simulation.runner import run_stimulus
from hwlwr.verify.simulation.sources import read_sources
from hwlwr.verify.stimulus.generator import generate_stimulus
from tests.support.simulation import needs_icarus

pytestmark = needs_icarus


@pytest.fixture
def stimulus(directory):
    return generate_stimulus(*read_design(directory))


def find_mismatches(directory, stimulus):
    design, _ = read_design(directory)
    return run_stimulus("icarus", read_sources(directory, design), stimulus).mismatches


@pytest.mark.parametrize(
    "port, expression, message",
    [
        ("answer_y", "answer_valid ? original : 'bx", "answer_y has unknown bits"),
        ("answer_y", "answer_ready ? original : ~original", "the answer changed while answer_ready was low"),
        ("answer_valid", "0", "control_ready is 1, not 0"),
        ("answer_valid", "original | control_address == 3", "answer_valid is 1, not 0"),
        ("query_ready", "original | rst", "query_ready is 1, not 0"),
    ],
)
def test_monitor_names_protocol_violation(directory, stimulus, inject_port_fault, port, expression, message):
    inject_port_fault(port, expression)
    assert message in find_mismatches(directory, stimulus)[-1]


def test_one_extra_cycle_is_a_mismatch_and_ten_stop_the_run(directory, stimulus):
    for item in stimulus.items:
        for index, request in enumerate(item.requests):
            if cycles := request.expected.cycles:
                item.requests[index] = request._replace(expected=request.expected._replace(cycles=cycles - 1))
    mismatches = find_mismatches(directory, stimulus)
    assert len(mismatches) == 10 and all("the latency is" in mismatch for mismatch in mismatches)


def test_lookup_beyond_its_bound_stops_the_run(directory, stimulus):
    stimulus.timing.max_cycles["query"] = 5
    assert "not finished after 5 cycles" in find_mismatches(directory, stimulus)[0]


def test_wait_beyond_worst_case_is_a_mismatch(directory, stimulus):
    timing = stimulus.timing._replace(worst_case_cycles=stimulus.timing.worst_case_cycles - 1)
    assert "beyond the worst case" in find_mismatches(directory, stimulus._replace(timing=timing))[0]
