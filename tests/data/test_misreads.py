"""Files that a reader could misread without an error."""

import bz2
import gzip
import lzma
import pickle
import re
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.io

from hwlwr.data import read_table, stream_queries
from hwlwr.errors import InputError

INTEGER_ROWS = "".join(f"{700 + index};{index}\n" for index in range(250))
X, Y = [[1.5, 7], [0.25, 3], [4, 5.5]], [[2], [9], [6]]


@pytest.mark.parametrize(
    "name, output, inputs, expected_inputs, first_row",
    [
        ("logger_toa5.dat", "Power_Avg", None, ("Wind_Avg", "AirT"), [3.72, 24.1]),
        ("numbered_channels.csv", "2", ["1"], ("1",), [3.72]),
        ("numbered_channels.csv", "2", None, ("x-axis", "1"), [0, 3.72]),
        ("cp1252_header.txt", "Drop (bar)", None, ("Flow (l/min)", "Oil (°C)"), [3.72, 24.1]),
        ("pump.arff", "drop", None, ("flow", "oil"), [3.72, 24.1]),
        ("unnamed_time.csv", "CH2", ["1", "CH1"], ("1", "CH1"), [0, 3.72]),
        ("r_write_table.txt", "drop", None, ("flow", "oil"), [3.72, 24.1]),
        ("struct.mat", "drop", None, ("flow", "oil"), [3.72, 24.1]),
        ("savetxt_footer.txt", "drop", None, ("flow", "oil"), [3.72, 24.1]),
        ("comma_name.txt", ["V(p", "n)"], None, ("V(in)",), [3.72]),
    ],
)
def test_reads_instrument_files(shared, name, output, inputs, expected_inputs, first_row):
    table = read_table(shared / "tables" / name, output, inputs)
    assert (table.inputs, table.account.rows_read) == (expected_inputs, 30)
    assert (table.x[0].tolist(), table.y[0].tolist()) == (first_row, [6.74])


@pytest.mark.parametrize(
    "name, output, inputs, message",
    [
        ("settings_rows.csv", "CH 2", ["CH 1"], "rows 2 to 4 appear to be settings"),
        ("ltspice_step.txt", "Id(M1)", None, "Vg must become a column"),
    ],
)
def test_settings_among_samples_are_rejected(shared, name, output, inputs, message):
    with pytest.raises(InputError, match=message):
        read_table(shared / "tables" / name, output, inputs)


@pytest.mark.parametrize(
    "text, message",
    [
        ("a;y\n" + INTEGER_ROWS + "1.000;3\n1.250;6\n", "row 252, column 'a': '1.000' could be"),
        ("a\ty\n900\t2\n1.200\t3\n2.400\t6\n", "row 3, column 'a': '1.200' could be"),
        ("a;y\n" + "1.200;1\n" * 6 + "900;2\n", "row 2, column 'a': '1.200' could be"),
        ("day;a;y\n01.03;1,250;3,125\n15.03;2,500;4,375\n", "'3,125' could be"),
        ('a,y,note\n1,3,warm\n4,6,"\n7,9,"\n2,2,"\n3,3,"\n', "row 3 opens a quote that encloses"),
        ('a,note,y\n1,warm,3\n4,",6\n7,",9\n', "row 3 opens a quote that encloses"),
        ("run,a,y\nr1,1,3\nr2,4,6\nSubtotal,5,9\n" + "r,2,2\n" * 9, "row 4: 'Subtotal' marks a summary"),
        ("run,a,y\n" + "r,1,3\nr,4,6\nTotal,5,9\n" * 3, "row 4: 'Total' marks a summary"),
        ("run,a,y\nr1,1,3\nr2,4,6\nMin,1,2\nMax,4,6\nStdDev,1.5,2.1\n", "row 4: 'Min' marks a summary"),
        ("a,y\n1,2\ny,a\n3,4\n", "row 3, column 'y': 'a' is not a number"),
        ("a,y\n1,2\n# paused\na,y\n3,oops\n", "row 5, column 'y': 'oops'"),
    ],
    ids=lambda value: value[-24:],
)
def test_ambiguous_files_are_rejected_with_the_row(write_file, small_chunks, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_table(write_file(text), "y")


@pytest.mark.parametrize(
    "text, decimal, expected",
    [
        ("a;y\n" + INTEGER_ROWS + "1.000;3\n1.250;6\n", ",", [1000, 1250]),
        ("a;y\n" + INTEGER_ROWS + "0.5;3\n1.250;6\n", None, [0.5, 1.25]),
        ("a;y\n" + INTEGER_ROWS + "0,5;3\n1,250;6\n", None, [0.5, 1.25]),
        ("a\ty\n1.200\t3\n2.400\t6\n", None, [1.2, 2.4]),
        ("a,y\n900,2\n?,1\n1.200,3\n", None, [900, 1.2]),
        ("kind,a,y\n" + "min,1,2\nmax,3,4\n" * 4, None, [1, 3]),
        ("kind,a,y\n" + "partial,1,2\ntotal,3,4\n" * 4, None, [1, 3]),
        ("tag,a,y\n# 1,1,2\n# 2,3,4\n", None, [1, 3]),
        ("a\tb\ty\n12.50\t1.125\t1\n13.25\t2\t2\n", None, [12.5, 13.25]),
        ('a,y,note\n1,2,"retest 3,4,5\nok 6,7,8"\n2,3,x\n', None, [1, 2]),
        ("tag,a,y\n#1,1,2\n#2,3,4\n", None, [1, 3]),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_unambiguous_files_are_read(write_file, text, decimal, expected):
    assert read_table(write_file(text), "y", decimal=decimal).x[-2:, 0].tolist() == expected


@pytest.mark.parametrize("first_row", ["ERR,OVF", "(3),(2)"])
def test_invalid_first_query_is_not_skipped_as_units(write_file, first_row):
    with pytest.raises(InputError, match="row 2, column 'a'"):
        list(stream_queries(write_file(f"a,b\n{first_row}\n1,1\n2,2\n"), ["a", "b"]))


@pytest.mark.parametrize("extension, module", [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_reads_compressed_text(write_file, extension, module):
    path = write_file(module.compress(b"a;y\n1,5;2\n"), f"table.csv.{extension}")
    assert read_table(path, "y").x.tolist() == [[1.5]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("name", ["°C", "µ", "Größe", "Débit (m³/h)", "±€"])
def test_names_are_decoded(write_file, encoding, name):
    assert read_table(write_file(f"{name},y\n1,2\n".encode(encoding)), "y").inputs == (name,)


@pytest.mark.parametrize("name, encoding", [("温度", "gbk"), ("Температура", "cp1251")])
def test_header_in_another_code_page_is_rejected(write_file, name, encoding):
    with pytest.raises(InputError, match=r"another code page.*Save it as UTF-8"):
        read_table(write_file(f"{name},y\n1,2\n".encode(encoding)), "y")


def test_summary_label_can_be_declared_valid(write_file):
    path = write_file("mode,a,y\nidle,1,2\nlow,2,3\nMin,0.5,1\nMax,4,7\n")
    with pytest.raises(InputError, match="--valid-value 'Min'"):
        read_table(path, "y")
    assert read_table(path, "y", valid_values="Min").x[:, 0].tolist() == [1, 2, 0.5, 4]


@pytest.mark.parametrize("text, row_number", [("", 5), ("\n# paused\n", 7)])
def test_rows_keep_their_numbers_and_groups(write_file, small_chunks, text, row_number):
    path = write_file(f"Title\nrun,a,y\n7,1,2\n7,?,2\n{text}8,3,4\nB,5,6\n7,0,1\n")
    table = pickle.loads(pickle.dumps(read_table(path, "y", group="RUN")))
    assert (table.inputs, table.groups.tolist()) == (("a",), [0, 1, 2, 0])
    assert (table.row_indices.tolist(), table.describe_row(1)) == ([0, 2, 3, 4], f"row {row_number}")
    assert read_table(path, "y", ["a"], group="y").groups.tolist() == [0, 1, 2, 3]


def test_parquet_types_are_read_as_stored(tmp_path):
    decimals = pa.array([Decimal("1.250"), Decimal("12.500")], pa.decimal128(9, 3))
    columns = {"b": decimals, "uuid": [b"\xff\xfe"] * 2, "list": [[1, 2], [3]], "y": [1.0, 2.0]}
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet", "y", decimal=",").x.tolist() == [[1.25], [12.5]]


def test_parquet_index_is_an_input_only_on_request(tmp_path):
    path = tmp_path / "t.parquet"
    pd.DataFrame({"a": [1, 5], "y": [2, 3]}, pd.Index([0.5, 7], name="key")).to_parquet(path)
    assert read_table(path, "y").inputs == ("a",)
    assert read_table(path, "y", ["key"]).x.tolist() == [[0.5], [7]]


def create_workbook(rows):
    book = openpyxl.Workbook()
    for row in [["a", "b", "y"], *rows]:
        book.active.append(row)
    return book


def test_visible_sheet_is_preferred(tmp_path):
    book = create_workbook(np.hstack([X, Y]).tolist())
    hidden = book.create_sheet("old", 0)
    hidden.append(["a", "b", "y"])
    hidden.append([0, 0, 0])
    hidden.sheet_state, book.active = "hidden", 1
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", "y").x.tolist() == X


@pytest.mark.parametrize("address", ["XFD1048576", "Z1048576", "XFD1", "XFD3"])
def test_distant_cell_does_not_enlarge_a_sheet(tmp_path, address):
    book = create_workbook(np.hstack([X, Y]).tolist())
    book.active[address] = "."
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", "y")
    assert (table.x.tolist(), table.account.rows_read) == (X, 3)
    assert len(table.account.describe_omissions()) <= 1


def test_formulas_without_values_are_reported(tmp_path):
    create_workbook([[1, 2, "=A2+B2"], [3, 5, "=A3+B3"]]).save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="Column y holds formulas without saved values: recalculate"):
        read_table(tmp_path / "t.xlsx", "y")


@pytest.mark.parametrize(
    "variables",
    [{"X": X, "y": np.ravel(Y), "t": np.arange(100.0)}, {"run": {"data": {"X": X, "y": Y}, "by": "me"}}],
)
def test_matlab_variables_are_selected_by_the_requested_name(tmp_path, variables):
    scipy.io.savemat(tmp_path / "t.mat", variables)
    table = read_table(tmp_path / "t.mat", "y")
    assert (table.x.tolist(), table.y.tolist()) == (X, Y)


@pytest.mark.parametrize("shape, message", [((3, 200), "199 inputs"), ((10_000_001, 1), "10,000,001 rows")])
@pytest.mark.parametrize(
    "name, write",
    [
        ("t.mat", lambda path, matrix: scipy.io.savemat(path, {"m": matrix})),
        ("t.mat", lambda path, matrix: scipy.io.savemat(path, {"s": {"m": matrix}})),
        ("t.mat", lambda path, matrix: scipy.io.savemat(path, {"s": {"m": matrix}}, do_compression=True)),
        ("t.npz", np.savez_compressed),
    ],
)
def test_limits_hold_before_arrays_are_loaded(tmp_path, monkeypatch, name, write, shape, message):
    write(tmp_path / name, np.zeros(shape, np.int8))
    monkeypatch.setattr(scipy.io, "loadmat", None)
    monkeypatch.setattr(np, "load", None)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name, 1)
