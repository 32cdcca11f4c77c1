import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hwlwr
from hwlwr.design.samples import compute_build_hash
from hwlwr.design.serialisation import read_design

RELEASED = Path(__file__).parent / "released"
VERSION_1 = RELEASED / "v1"
FILES = "design.json", "samples.npy", "trial.json", "held_out.npy"


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(VERSION_1, tmp_path / "core")


@pytest.mark.parametrize("release", sorted(RELEASED.glob("v?")), ids=lambda path: path.name)
def test_a_released_design_opens_and_answers_as_it_did(release):
    """Never regenerate these directories: they stand for designs that users hold."""
    build, expected = hwlwr.load(release), pd.read_csv(release / "expected.csv")
    for engine in ("fixed", "float"):
        actual = build.answer(expected, engine)
        assert np.allclose(actual.outputs, expected.filter(like=engine), rtol=0, atol=1e-9)
        assert actual.flags.tolist() == expected["flags"].tolist()
    assert build.judgement.passed


def test_a_released_design_keeps_the_hash_that_its_bitstream_reports():
    assert compute_build_hash(*read_design(VERSION_1)) == 0x4F61C6D3


def test_the_design_and_its_samples_are_enough_to_predict_and_save(directory, tmp_path):
    (directory / "trial.json").unlink()
    build = hwlwr.load(directory)
    assert np.array_equal(build.predict([50, 1]), hwlwr.load(VERSION_1).predict([50, 1]))
    assert build.save(tmp_path / "again").summary["nrmse"] is None
    assert hwlwr.load(tmp_path / "again").design == build.design


def test_a_newer_design_asks_for_an_upgrade(directory):
    path = directory / "design.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    with pytest.raises(hwlwr.InputError, match="upgrade hwlwr"):
        hwlwr.load(directory)


@pytest.mark.parametrize("name", ["samples.npy", "held_out.npy"])
def test_a_pickle_is_not_run(directory, name):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(directory / "ran"),)

    np.save(directory / name, np.array([Marker()]))
    with pytest.raises(hwlwr.InputError, match="damaged"):
        hwlwr.load(directory)
    assert not (directory / "ran").exists()


def assert_predicts_or_raises(directory):
    try:
        build = hwlwr.load(directory)
        actual = [build.predict([50, 1], engine) for engine in ("fixed", "float")]
        build.summary()
    except hwlwr.InputError as error:
        assert str(error)
    else:
        assert np.isfinite(actual).all()


@settings(max_examples=150)
@given(st.sampled_from(FILES), st.integers(0, 2000), st.integers(0, 2000), st.binary(max_size=6))
def test_any_damage_gives_an_answer_or_a_refusal(
    tmp_path_factory, name, offset, deleted_length, inserted_bytes
):
    directory = shutil.copytree(VERSION_1, tmp_path_factory.getbasetemp() / "damaged", dirs_exist_ok=True)
    content = (directory / name).read_bytes()
    offset %= len(content)
    (directory / name).write_bytes(content[:offset] + inserted_bytes + content[offset + deleted_length :])
    assert_predicts_or_raises(directory)


def iterate_fields(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in list(keys):
        yield value, key
        yield from iterate_fields(value[key])


def test_the_manual_names_every_field_of_the_design_file():
    manual = (Path(__file__).parents[2] / "docs" / "design-file.md").read_text()
    document = json.loads(hwlwr.load(VERSION_1).serialise_files()["design.json"])
    fields = {key for _, key in iterate_fields(document) if isinstance(key, str)}
    assert [field for field in fields if f"`{field}`" not in manual] == []


@pytest.mark.parametrize("name", ["design.json", "trial.json"])
def test_any_value_in_any_field_gives_an_answer_or_a_refusal(directory, name):
    document = json.loads((directory / name).read_text())
    for container, key in iterate_fields(document):
        original = container[key]
        for container[key] in (None, -1, 0, 10**30, 1e308, -1e308, 5e-324, float("nan"), "x", [], {}):
            (directory / name).write_text(json.dumps(document))
            assert_predicts_or_raises(directory)
        container[key] = original


def test_an_install_that_cannot_be_written_keeps_its_compiled_code_in_the_users_cache(tmp_path):
    package = shutil.copytree(
        Path(hwlwr.__file__).parent, tmp_path / "site" / "hwlwr", ignore=shutil.ignore_patterns("__pycache__")
    )
    for source in package.rglob("__init__.py"):
        (source.parent / "__pycache__").touch()  # a file of that name stops even root, as permissions do not
    environment = os.environ | {"PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    environment.pop("NUMBA_CACHE_DIR", None)
    command = [
        sys.executable,
        "-m",
        "hwlwr",
        "predict",
        VERSION_1,
        VERSION_1 / "expected.csv",
        "-o",
        "out.csv",
    ]
    subprocess.run(command, env=environment, cwd=tmp_path, check=True)
    actual, expected = pd.read_csv(tmp_path / "out.csv"), pd.read_csv(VERSION_1 / "expected.csv")
    assert np.allclose(actual.torque, expected.fixed_torque, rtol=0, atol=1e-9)
    assert list((tmp_path / "cache").rglob("*.nbi"))
