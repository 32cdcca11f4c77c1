import pytest


@pytest.fixture
def write_file(tmp_path):
    """Writes text or bytes to a file, exactly as given."""

    def write_content(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


@pytest.fixture
def small_chunks(monkeypatch):
    """Three rows to a chunk, so that short tables cross chunk boundaries."""
    monkeypatch.setattr("hwlwr.data.source.CHUNK_CELLS", 24)
