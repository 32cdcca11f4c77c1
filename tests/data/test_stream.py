import csv
import subprocess
import sys

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from hwlwr.data import stream_queries, write_csv
from hwlwr.errors import InputError


def read_queries(path, names):
    return np.vstack([np.empty((0, len(names))), *stream_queries(path, names)])


@pytest.mark.parametrize(
    "text, names, expected",
    [
        ("b,note,a\n1,x,?\n,y,2\ninf,z,3\n", "ab", [[nan, 1], [2, nan], [3, nan]]),
        ("a,b\n1,2\n" + ",\n" * 9 + "3,4\n" + ",\n" * 9, "ab", [[1, 2], *[[nan, nan]] * 9, [3, 4]]),
        ("a,b\n,\n1,2\nNaN,nan\n", "ab", [[nan, nan], [1, 2], [nan, nan]]),
        ("a b\n1 nan\n2 3\n", "ab", [[1, nan], [2, 3]]),
        ("a;b\n?;?\n", "ab", [[nan, nan]]),
        ("a\n1\n\n2\n", "a", [[1], [nan], [2]]),
        ("a\n\n\n\n\n2\n", "a", [[nan]] * 4 + [[2]]),
        ("sensor 1\n1,5\n2\n", ["sensor 1"], [[1.5], [2]]),
        ("a,b\n", "ab", np.empty((0, 2))),
        ("1,2\n", "ab", [[1, 2]]),
        ("7,8,9\n", "32", [[9, 8]]),
        ("8,9\n", "23", [[8, 9]]),
    ],
)
def test_rows_stay_aligned(write_file, small_chunks, text, names, expected):
    assert_array_equal(read_queries(write_file(text), list(names)), np.array(expected, float), strict=True)


@pytest.mark.parametrize("text, message", [("a,c\n1,2\n", "no column 'b'"), ("1,2,3\n", "no header")])
def test_missing_columns_are_rejected_before_any_chunk(write_file, text, message):
    with pytest.raises(InputError, match=message):
        stream_queries(write_file(text), ["a", "b"])


def test_chunks_arrive_before_the_rest_is_read(write_file, small_chunks):
    stream = stream_queries(write_file("a,b\n" + "1,2\n" * 10 + "3,oops\n"), ["a", "b"])
    assert next(stream).shape == (3, 2)
    with pytest.raises(InputError, match="row 12, column 'b': 'oops'"):
        list(stream)


def test_a_text_file_needs_no_other_heavy_library(write_file):
    script = (
        "import sys; from hwlwr.data import stream_queries; list(stream_queries(sys.argv[1], ['a']));"
        "sys.exit(sorted({'scipy', 'openpyxl', 'pyarrow.parquet', 'numba'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script, write_file("a\n1\n")], check=True)


def test_floats_round_trip_exactly(tmp_path):
    values = np.random.default_rng(0).integers(0, 1 << 64, (5000, 2), np.uint64).view(float)
    values[0], values[1] = [nan, 5e-324], [0.1, 1e22]
    path = tmp_path / "out.csv"
    assert write_csv(path, ["a", "b"], (list(part.T) for part in np.split(values, 5))) == 5000
    assert_array_equal(np.loadtxt(path, delimiter=",", skiprows=1), values)
    assert_array_equal(read_queries(path, ["a", "b"]), values)


SPECIAL_NAMES = [
    "a*/b",
    "<script>",
    "=1+1",
    "-x",
    "@y",
    "+1",
    "module",
    "温度",
    "T",
    "t",
    'a,"b";c',
    "1",
    "# n",
    "NA",
]


@pytest.mark.parametrize("names", [SPECIAL_NAMES, ["1", "2"], *([name] for name in SPECIAL_NAMES)])
def test_special_names_are_escaped_and_round_trip(tmp_path, names):
    path = tmp_path / "out.csv"
    values = np.arange(2.0 * len(names)).reshape(2, -1)
    write_csv(path, [*names, "flags"], [[*values.T, np.array(["", "=cmd"])]])
    rows = list(csv.reader(path.read_text("utf-8").splitlines()))
    assert not any(cell.startswith(("=", "+", "-", "@")) for row in rows for cell in row)
    assert [cell.lstrip("'") for cell in rows[0]] == [*names, "flags"]
    assert_array_equal(read_queries(path, names), values)


def test_results_go_to_standard_output(capsys):
    write_csv(None, ["y", "flags"], [[np.array([0.5]), np.array([3])]])
    assert capsys.readouterr().out == "y,flags\n0.5,3\n"


def test_failed_write_preserves_the_existing_file(write_file, small_chunks):
    source, output_path = write_file("a\n" + "1\n" * 10 + "oops\n"), write_file("precious", "out.csv")
    with pytest.raises(InputError, match="oops"):
        write_csv(output_path, ["a"], (list(chunk.T) for chunk in stream_queries(source, ["a"])))
    assert output_path.read_text() == "precious"
    assert set(output_path.parent.iterdir()) == {source, output_path}


@pytest.mark.parametrize("name", [".", "absent/out.csv"])
def test_unwritable_path_is_rejected(tmp_path, name):
    with pytest.raises(InputError, match="Cannot write"):
        write_csv(tmp_path / name, ["a"], [])
