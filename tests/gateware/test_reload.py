"""Which designs a built core can load over its bus. `sim/test_buses.py` simulates a load."""

import re
from pathlib import Path

import pytest

from hwlwr.design.design import Architecture, Learning
from hwlwr.design.formats import Formats
from hwlwr.design.registers import create_register_map
from hwlwr.design.samples import compute_build_hash
from hwlwr.design.serialisation import read_design
from hwlwr.errors import InputError
from hwlwr.gateware.reload import compute_wiring_hash, reload_writes
from tests.support.designs import create_design, create_full_learning

RELEASED_DIRECTORIES = Path(__file__).parents[1] / "flow" / "released" / "v1-directories"
BUILT, _ = create_design(capacity=12, bus="axi")


@pytest.mark.parametrize(
    "change, message",
    [
        (dict(inputs=3), "input count is fixed at 2"),
        (dict(stored=13, capacity=13), "13 samples do not fit a capacity of 12"),
        (dict(formats=Formats(row=16)), "--bits is fixed at sample=18,"),
        (dict(fit=dict(kernel="gaussian")), "--kernel"),
        (dict(fit=dict(cutoff=2.0)), "--cutoff"),
        (dict(learning=Learning(policy="oldest")), "--policy"),
        (dict(learning=Learning(horizon=100_000)), "horizon register"),
        (dict(learning=Learning(error_limit=16)), "--error-limit"),
        (dict(learning=Learning.create_read_only()), "--no-learning"),
        (dict(slopes=True), "--slopes"),
    ],
)
def test_reload_rejects_design_with_other_hardware(change, message):
    design, samples = create_design(**dict(capacity=12, bus="axi") | change)
    assert compute_wiring_hash(design) != compute_wiring_hash(BUILT)
    with pytest.raises(InputError, match=message):
        reload_writes(BUILT, design, samples)


def test_reload_accepts_other_samples_name_and_architecture():
    design, samples = create_design(
        capacity=12, bus="axi", seed=1, name="other", architecture=Architecture(banks=2)
    )
    assert compute_wiring_hash(design) == compute_wiring_hash(BUILT)
    assert reload_writes(BUILT, design, samples) == reload_writes(design, design, samples)


def test_reload_sets_learning_settings_and_state():
    built, _ = create_design(bus="axi", learning=create_full_learning())
    learning = create_full_learning(error_limit=5, error_scales=(0.3,), repeat_mask=2, replace_radius=1)
    design, samples = create_design(bus="axi", seed=1, learning=learning)
    registers, words = create_register_map(design), dict(reload_writes(built, design, samples))
    names = ["error_limit", "error_scale_0", "repeat_mask", "change_threshold_0", "change_score", "adapting"]
    assert [words[registers[name].address] for name in names] == [registers[name].value for name in names]
    with pytest.raises(InputError, match="change detector"):
        reload_writes(built, design.replace(learning=learning.replace(change_thresholds=None)), samples)


def test_reload_rejects_core_without_bus():
    design, samples = create_design()
    with pytest.raises(InputError, match="build it with a bus"):
        reload_writes(design, design, samples)


@pytest.mark.parametrize("name", ["stream", "axi", "byte", "survivors"])
def test_hashes_match_released_header(name):
    design, samples = read_design(RELEASED_DIRECTORIES / name)
    header = (RELEASED_DIRECTORIES / name / "hwlwr_core.h").read_text()
    macros = re.findall(r"#define HWLWR_(BUILD|WIRING) 0x(\w{8})u", header)
    actual = {"BUILD": compute_build_hash(design, samples), "WIRING": compute_wiring_hash(design)}
    assert actual == {macro: int(digits, 16) for macro, digits in macros}
