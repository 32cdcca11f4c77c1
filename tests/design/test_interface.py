"""Bit packing, and the algorithm interface."""

import itertools
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hwlwr.design.algorithm import get_algorithm
from hwlwr.design.interface.bit_packing import pack_fields, pack_register, unpack_fields, unpack_register
from hwlwr.design.registers import Register
from tests.support.designs import create_design


@given(st.lists(st.text("01", min_size=1, max_size=70), min_size=1, max_size=6))
def test_packing_matches_string_concatenation(fields):
    widths, unsigned = [len(field) for field in fields], [int(field, 2) for field in fields]
    signed = [int(field, 2) - int(field[0]) * 2 ** len(field) for field in fields]
    expected = int("".join(reversed(fields)), 2)
    assert pack_fields(signed, widths) == pack_fields(unsigned, widths) == expected
    assert unpack_fields(expected, widths) == signed
    assert unpack_fields(expected, widths, signed=False) == unsigned


def test_wide_register_packs_low_word_first():
    register = Register("wide", 40, 0, "a signed register of two words", signed=True, address=7)
    assert pack_register(register, -2) == {7: 0xFFFF_FFFE, 8: 0xFFFF_FFFF}
    assert unpack_register(register, [1, 0xFFFF_FF80]) == 1 - 2**39


@pytest.mark.parametrize(
    "local_model, kernel, cutoff",
    list(itertools.product(["linear", "average", "nearest"], ["power", "gaussian"], [None, 2.0])),
)
def test_register_widths_match_registers(local_model, kernel, cutoff):
    design, _ = create_design(3, 2, fit=dict(local_model=local_model, kernel=kernel, cutoff=cutoff))
    algorithm = get_algorithm(design)
    assert algorithm.list_register_widths() == [register.bits for register in algorithm.list_registers()]


def test_algorithm_and_interface_do_not_import_amaranth():
    imports = "import sys, hwlwr.algorithms.lwr, hwlwr.design.interface.packets, hwlwr.design.interface.ports"
    subprocess.run([sys.executable, "-c", f"{imports}; assert 'amaranth' not in sys.modules"], check=True)
