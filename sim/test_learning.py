"""The learning rules: the hold timer's expiry, which `verify` is too short for, and injected faults."""

import pytest

from hwlwr.design.learning import Learning
from hwlwr.gateware.control import controller, error_limiter, sample_filter, serial_errors
from hwlwr.gateware.verilog import generate_verilog
from hwlwr.verify.stimulus.generator import generate_stimulus
from hwlwr.verify.stimulus.transaction_builder import TransactionBuilder
from sim.formal.prover import inject_fault
from tests.support.designs import create_full_learning, create_nearest_design
from tests.support.simulation import needs_icarus, simulate_files

pytestmark = needs_icarus


def test_latest_sample_is_replaced_by_every_256th_near_sample():
    design, samples = create_nearest_design(1, 1, 2, learning=Learning(policy="hybrid"))
    builder, codes = TransactionBuilder(design, samples), samples.to_codes(design)[1]
    slots = [builder.add_store(codes) for _ in range(300)]
    builder.add_read("stored")
    assert [index for index, slot in enumerate(slots) if slot is not None] == [0, 256]
    assert simulate_files(design, generate_verilog(design, samples), builder.stimulus).mismatches == []


def find_mismatches():
    design, samples = create_nearest_design(2, 2, learning=create_full_learning(2, 2))
    stimulus = generate_stimulus(design, samples)._replace(max_mismatches=1)
    return simulate_files(design, generate_verilog(design, samples), stimulus).mismatches


def test_core_without_injected_fault_matches_model():
    assert find_mismatches() == []


@pytest.mark.parametrize(
    "module, original, replacement",
    [
        (serial_errors, "Cat(~negative, Mux", "Cat(Const(1), Mux"),
        (error_limiter, "Cat(negative, addend)", "Cat(Const(0), addend)"),
        (error_limiter, " & ~overflows", ""),
        (error_limiter, " & ~repeats", ""),
        (error_limiter, "self.limit.any() & ", ""),
        (error_limiter, " & self.repeat_mask", ""),
        (error_limiter, "any_over_stuck_limit & repeats", "any_over_limit & repeats"),
        (sample_filter, "(limiter.index == index) & ~request.empty", "limiter.index == index"),
        (sample_filter, " & ~errors.discard", ""),
        (sample_filter, "request.full & ", ""),
        (controller, "self._slot >= settings.protected", "self._slot > settings.protected"),
        (controller, " & hold_count.any()", ""),
    ],
)
def test_testbench_detects_injected_fault(monkeypatch, module, original, replacement):
    inject_fault(monkeypatch, module, original, replacement)
    assert find_mismatches()
