from benchmarks.rtl import RTL, generate_core_files
from hwlwr.design.serialisation import read_design


def test_checked_in_rtl_matches_generator():
    design, samples = read_design(RTL)
    assert (design.capacity, len(design.inputs), len(design.outputs), len(samples.x)) == (1000, 10, 5, 0)
    files = generate_core_files(design)
    assert {path.name for path in RTL.iterdir()} == {*files, "README.md"}
    stale = [name for name, content in files.items() if (RTL / name).read_bytes() != content]
    assert not stale, "run: python -m benchmarks.rtl"
