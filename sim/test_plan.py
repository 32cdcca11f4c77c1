"""The test plan names tests that exist, every bench, and exactly the coverage points of a run."""

import re
import tomllib
from pathlib import Path

from hwlwr.design.design import Architecture, Learning
from hwlwr.verify.stimulus.coverage import get_required_coverage
from tests.support.designs import create_full_learning, create_tiny_design
from tests.support.lmn_designs import create_lmn_design

ROOT = Path(__file__).parents[1]
PLAN = tomllib.loads((ROOT / "sim" / "plan.toml").read_text())
PLANNED_TESTS = {test for point in PLAN.values() for test in point["tests"]}


def list_tests(file):
    return {f"{file}::{name}" for name in re.findall(r"(?m)^def (test_\w+)", (ROOT / file).read_text())}


def test_every_point_names_tests_that_exist():
    assert all(point["claim"] and point["tests"] for point in PLAN.values())
    for test in PLANNED_TESTS:
        file, _, name = test.partition("::")
        assert test in list_tests(file) if name else list_tests(file), test


def test_every_bench_is_in_the_plan():
    files = {path.relative_to(ROOT).as_posix() for path in (ROOT / "sim").glob("test_*.py")}
    assert {
        test for file in files - PLANNED_TESTS - {"sim/test_plan.py"} for test in list_tests(file)
    } <= PLANNED_TESTS


def test_the_plan_has_every_coverage_counter_once():
    options = dict(learning=create_full_learning(surprise=(0.1,)), architecture=Architecture(overlap=True))
    design, _ = create_tiny_design(fit=dict(survivors=4), slopes=True, **options)
    planned = [counter for point in PLAN.values() for counter in point.get("coverage", [])]
    read_only = design.replace(learning=Learning.create_read_only())
    assert sorted(planned) == sorted(get_required_coverage(design) | get_required_coverage(read_only))


def test_the_plan_has_every_coverage_counter_of_a_network():
    shared = {counter for point in PLAN.values() for counter in point.get("coverage", [])}
    required = set(get_required_coverage(create_lmn_design()[0]))
    assert required - shared == set(PLAN["network"]["network_coverage"])
