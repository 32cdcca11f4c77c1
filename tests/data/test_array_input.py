import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

from hwlwr.data import convert_queries, table_from_arrays
from hwlwr.errors import InputError


def test_arrays_get_default_names_and_lose_incomplete_rows():
    x = np.array([[1, 2], [nan, 3], [4, 5], [6, 7]])
    table = table_from_arrays(x, np.ma.masked_equal([1, 2, -9, 4], -9))
    assert (table.inputs, table.outputs) == (("x1", "x2"), ("y1",))
    assert (table.x.tolist(), table.y.tolist()) == ([[1, 2], [6, 7]], [[1], [4]])
    assert table.account.missing_cells == {"x1": 1, "y1": 1}


def test_frames_keep_their_names():
    x = pd.DataFrame({" a ": pd.array([1, None, 3]), "site": "Oslo", "b": ["1.5", "2", "3"]}, index=[7, 7, 1])
    table = table_from_arrays(x, pd.Series([4, 5, 6], name="torque"))
    assert (table.inputs, table.outputs) == (("a", "b"), ("torque",))
    assert table.x.tolist() == [[1, 1.5], [3, 3]]
    assert table.account.columns_left_out == {"site": "text, such as 'Oslo'"}


@pytest.mark.parametrize(
    "x, y, message",
    [
        ([1, 2, 3], [1, 2], "X has 3 rows and Y has 2"),
        ([[1, 2], [3]], [1, 2], "differ in length"),
        (np.ones((2, 2, 2)), [1, 2], r"shape \(2, 2, 2\)"),
        ([1j, 2], [1, 2], "complex"),
        (None, [1], "NoneType"),
        ([], [], "no rows"),
        ([[1, 2], [3, "oops"], [5, 6]], [1, 2, 3], "X, row 1, column 'x2': 'oops'"),
        ([1, 2], ["left", "right"], "Y, row 0, column 'y1': 'left'"),
        (np.ones((2, 65)), [1, 2], "65 inputs"),
        ([1, 2], pd.DataFrame(np.ones((2, 33))), "33 outputs"),
        (pd.Series([1], name="a"), pd.Series([1], name="a"), "more than one column called 'a'"),
    ],
)
def test_bad_samples_are_rejected(x, y, message):
    with pytest.raises(InputError, match=message):
        table_from_arrays(x, y)


@pytest.mark.parametrize(
    "queries, names, expected",
    [
        ([1, 2], ["a", "b"], [[1, 2]]),
        ([1, 2], ["a"], [[1], [2]]),
        (3, ["a"], [[3]]),
        ([[None, 2], [inf, 4]], ["a", "b"], [[nan, 2], [nan, 4]]),
        (np.array([[-inf, 1], [2, 3]]).T, ["a", "b"], [[nan, 2], [1, 3]]),
        (pd.DataFrame({"B": [1, nan], "note": "x", "a": [3, 4]}), ["a", "b"], [[3, 1], [4, nan]]),
        (pd.DataFrame({"a": []}), ["a"], np.empty((0, 1))),
        (pd.DataFrame([[1, 2]]), ["a", "b"], [[1, 2]]),
        (pd.DataFrame({"p": [1], "q": [2]}), ["x1", "x2"], [[1, 2]]),
        (pd.DataFrame({"x2": [1], "x1": [2]}), ["x1", "x2"], [[2, 1]]),
        (pd.Series({"b": 1, "note": "x", "a": 2}), ["a", "b"], [[2, 1]]),
        (pd.Series({"y": 1, "a": 2}), ["a"], [[2]]),
        (pd.Series([1, 2]), ["a"], [[1], [2]]),
        (pd.Series([5, 6], index=[1, 2]), ["1"], [[5], [6]]),
        (pd.DataFrame({"torque": [5, 6]}), ["y1"], [[5], [6]]),
    ],
)
def test_queries_are_converted_to_a_matrix(queries, names, expected):
    array = convert_queries(queries, names)
    assert_array_equal(array, np.array(expected, float), strict=True)
    assert array.flags.c_contiguous


@pytest.mark.parametrize(
    "queries, message",
    [
        ([1, 2, 3], "3 columns, but there are 2 inputs"),
        (pd.DataFrame({"angle": [1], "sped": [2]}), "Did you mean 'sped'"),
        ([[1, 2], [3, "oops"]], "row 1, column 'speed': 'oops'"),
    ],
)
def test_bad_queries_are_rejected(queries, message):
    with pytest.raises(InputError, match=message):
        convert_queries(queries, ["angle", "speed"])


def test_plain_arrays_do_not_import_pandas():
    script = (
        "import sys; from hwlwr import data; from hwlwr.data import arm; arm.generate_samples();"
        "data.table_from_arrays([1], [2]); data.convert_queries([1], ['a']);"
        "sys.exit('pandas' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_arrow_tables_are_matched_by_name():
    table = pa.table({"b": [0.0, 3.0], "a": [1.0, 2.0]})
    assert convert_queries(table, ["a", "b"]).tolist() == [[1, 0], [2, 3]]
    assert table_from_arrays(table, pa.array([1.0, 2.0])).inputs == ("b", "a")


def test_rows_in_different_orders_are_rejected():
    x, y = pd.DataFrame({"a": [3, 1, 2]}), pd.Series([30, 10, 20])
    with pytest.raises(InputError, match="different orders"):
        table_from_arrays(x.sort_values("a"), y)
    assert table_from_arrays(x.set_axis([7, 8, 9]), y).y.tolist() == [[30], [10], [20]]


def test_rows_are_described_by_their_position_in_the_array():
    table = table_from_arrays([1, nan, 3], [4, 5, 6])
    assert (table.row_indices.tolist(), table.describe_row(1)) == ([0, 2], "row 2")
