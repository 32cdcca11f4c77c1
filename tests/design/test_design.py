"""Scaling, validation, tables and the design file."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hwlwr.design.columns import Column, Scaling
from hwlwr.design.formats import Formats
from hwlwr.design.lwr.pwl_tables import create_exp_table, create_log_table
from hwlwr.design.registers import ADDRESS_BITS, create_register_map
from hwlwr.design.serialisation import read_design, serialise_design
from hwlwr.errors import InputError
from tests.support.designs import create_design


def save_design(directory, design, samples):
    for name, content in serialise_design(design, samples).items():
        (directory / name).write_bytes(content)


def test_codes_round_ties_to_even_and_mark_values_out_of_range():
    scaling = Scaling([Column(name="x", mean=0, spread=1, low=-124, high=124)], 8)
    values = np.array([-1.5, -0.5, 0.5, 1.5, 124, 124.001, -np.inf])[:, None]
    assert scaling.encode(values).ravel().tolist() == [-2, 0, 0, 2, 124, 125, -125]


@pytest.mark.parametrize("values", [[1e-200, 3e-200], [1e200, 3e200], [1e9, 1e9 + 1], [7.0, 7.0], [0.0, 0.0]])
def test_encode_and_decode_round_trip_at_any_scale(values):
    column = Column.from_values("x", np.array(values))
    scaling, table = Scaling([column], 18), np.array(values)[:, None]
    assert abs(scaling.decode(scaling.encode(table)) - table).max() <= column.spread * 1e-4


@pytest.mark.parametrize("log_bits", [8, 13, 18, 24])
def test_tables_are_accurate_and_monotonic(log_bits):
    formats = Formats(log=log_bits, weight=min(log_bits - 4, 24))
    for table, function, fraction in (
        (create_log_table(formats), lambda v: np.log2(1 + v), formats.log_fraction),
        (create_exp_table(formats), lambda v: 2**-v, formats.weight_fraction),
    ):
        exact = function(np.arange(len(table.values)) / len(table.values)) * 2**fraction
        assert abs(table.values - exact).max() < 1.6
        assert len(set(np.sign(np.diff(table.values))) - {0}) == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (dict(capacity=65537), "capacity.*65536, not 65537"),
        (dict(fit={"p": 40}), "p must be from 0.01 to 15.9, not 40"),
        (dict(fit={"local_model": "average"}, slopes=True), "the average model has no slopes"),
        (dict(fit={"survivors": 0}), "survivors must be positive"),
        (dict(name="a b"), "name"),
        (dict(clamps=((-99, 0),)), "must lie within its range"),
    ],
)
def test_invalid_design_error_names_the_field(fields, message):
    with pytest.raises(InputError, match=message):
        create_design(**fields)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (dict(row=25), "row takes 4 to 24 bits, not 25"),
        (dict(log=10, log_table=6), "log_table=6 clashes with log=10"),
    ],
)
def test_invalid_formats_error_names_the_field(fields, message):
    with pytest.raises(InputError, match=message):
        Formats(**fields)


def test_largest_register_map_fits_address_and_value_widths():
    design, _ = create_design(
        64, 32, bus="axi", fit={"cutoff": 1e300, "epsilon": 1e12}, formats=Formats.uniform(24)
    )
    for register in create_register_map(design).values():
        low = -(2 ** (register.bits - 1)) if register.signed else 0
        assert low <= register.value < low + 2**register.bits
        assert register.address + register.words <= 2**ADDRESS_BITS


def test_saved_design_round_trips(tmp_path):
    design, samples = create_design(3, 2, slopes=True, fit={"survivors": 5})
    save_design(tmp_path, design, samples)
    loaded, loaded_samples = read_design(tmp_path)
    assert loaded == design
    assert (np.hstack(loaded_samples) == np.hstack(samples)).all()


def test_newer_or_corrupt_design_raises_input_error(tmp_path):
    save_design(tmp_path, *create_design())
    path = tmp_path / "design.json"
    document = json.loads(path.read_text())
    for change, message in (
        ({"version": 99}, "upgrade hwlwr"),
        ({"samples_sha256": ""}, "samples.npy is damaged"),
    ):
        path.write_text(json.dumps(document | change))
        with pytest.raises(InputError, match=message):
            read_design(tmp_path)


@given(
    position=st.floats(0, 1),
    deleted_length=st.integers(0, 12),
    text=st.text('0123456789-e.,:"[]{}nul', max_size=6),
)
def test_edited_design_file_loads_or_raises_input_error(tmp_path_factory, position, deleted_length, text):
    directory = tmp_path_factory.mktemp("edited")
    save_design(directory, *create_design())
    original = (directory / "design.json").read_text()
    start = int(position * len(original))
    (directory / "design.json").write_text(original[:start] + text + original[start + deleted_length :])
    try:
        design, _ = read_design(directory)
    except InputError as error:
        assert "design.json" in str(error)
    else:
        assert create_register_map(design)["count"].value == 0
