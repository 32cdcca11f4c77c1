"""The copy of `bench.py` that goes into a design directory."""

from importlib.resources import files

__all__ = ["generate_bench_files"]


def generate_bench_files() -> dict[str, str]:
    """Return the bench's text by file name. It reads the design beside it, so it suits every design."""
    return {"bench.py": files(__package__).joinpath("bench.py").read_text(encoding="utf-8")}
