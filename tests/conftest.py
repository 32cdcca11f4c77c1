import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The directory of outside data: `data/` holds public tables and `truth/` results from other tools."""
    directory = os.environ.get("HWLWR_DATA")
    if not directory:
        pytest.skip("set HWLWR_DATA to the directory that holds data/ and truth/")
    return Path(directory).resolve()
