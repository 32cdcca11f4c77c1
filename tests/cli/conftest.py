import shutil

import pytest

from tests.support.cli import generate_plant_table, run_cli


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "rig.csv"
    generate_plant_table().to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def built(table, tmp_path_factory):
    """The directory of a verified build, which tests must leave as it is, and what the command printed."""
    directory = tmp_path_factory.mktemp("built") / "core"
    options = "--outputs", "torque,heat", "--capacity", 32, "--slopes", "--confidence", "--json"
    return directory, run_cli("build", table, *options, "-o", directory)


@pytest.fixture
def core(built, tmp_path):
    return shutil.copytree(built[0], tmp_path / "core")


@pytest.fixture
def save(tmp_path):
    def write_table(frame, name="queries.csv"):
        frame.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return write_table
