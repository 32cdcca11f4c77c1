import contextlib
import dataclasses
import json
import re

import numpy as np
import pandas as pd
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

from hwlwr.data import read_labelled, read_table, stream_queries
from hwlwr.errors import InputError

CLEAN = "a,b,y\n1.5,-2,1010.25\n0.25,3,2000\n4,5.5,6\n"
X, Y = [[1.5, -2], [0.25, 3], [4, 5.5]], [[1010.25], [2000], [6]]
FRAME = pd.DataFrame(np.hstack([X, Y]), columns=["a", "b", "y"])
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
TEXT_FORMATS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": "  " + CLEAN.replace(",", " \t ").replace("\n", " \n  "),
    "padding": CLEAN.replace(",", " , "),
    "decimal commas": EUROPEAN,
    "decimal commas between spaces": EUROPEAN.replace(";", " "),
    "decimal commas in quotes": re.sub("[^;\n]+", r'"\g<0>"', EUROPEAN).replace(";", ","),
    "thousands commas": CLEAN.replace("1010.25", '"1,010.25"').replace("2000", '"2,000"'),
    "thousands points": EUROPEAN.replace("1010", "1.010").replace("2000", "2.000"),
    "thousands spaces": EUROPEAN.replace("1010", "1\u00a0010").replace("2000", "2 000"),
    "typographic minus and Fortran": CLEAN.replace("-", "−").replace("2000", "2.0D+03"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n"),
    "Windows-1252": FRAME.assign(note="Öl °").to_csv(index=False).encode("cp1252"),
    "equal units": CLEAN.replace("y\n", "y\nV,V,V\n"),
    "two rows of units": CLEAN.replace("y\n", "y\nm/s,Deg C,kW\nAvg,Smp,Avg\n"),
    "repeated header": CLEAN.replace("y\n", "y\nV,V,A\n").replace("2000\n", "2000\na,b,y\nV,V,A\n"),
    "concatenated files": "\ufeff" + CLEAN.replace("2000\n", "2000\n\ufeffa,b,y\n"),
    "comments": CLEAN.replace("2000\n", "2000\n# paused, 1, 2, 3, 4\n") + "# end of run",
    "old header as a comment": "# b,a,y\n" + CLEAN,
    "R row names": '"a" "b" "y"\n"1" 1.5 -2 1010.25\n"2" 0.25 3 2000\n"3" 4 5.5 6\n',
    "ARFF": "% b, y\n@relation r\n@attribute a real\n@ATTRIBUTE 'b' real\n@attribute y real\n@data\n% x\n"
    + CLEAN.partition("\n")[2],
    "old Mac": CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n") + " \n",
    "empty rows and columns": CLEAN.replace("\n", ",,\n") + ",,,,\n,,,,\n",
    "title": '"Run 7,\nrig B"\nRate,100\n\n' + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "units": CLEAN.replace("y\n", "y\nm,°C,[N]\n"),
    "NumPy header": "# " + CLEAN.replace(",", " "),
    "pandas index": FRAME.to_csv(),
    "dates and text": FRAME.assign(day="3 Jan 2024 10:00", note='room 12; "B",\nleft').to_csv(index=False),
    "remarks left off": CLEAN.replace("y\n", "y,remark\n").replace("2000", "2000,hot"),
}


def assert_clean(table):
    assert (table.x.tolist(), table.y.tolist()) == (X, Y)


@pytest.mark.parametrize("text_format", TEXT_FORMATS)
def test_each_text_format_gives_the_same_samples_and_queries(write_file, text_format):
    path = write_file(TEXT_FORMATS[text_format])
    table = read_table(path, [" Y "])
    assert_clean(table)
    assert (table.inputs, table.outputs) == (("a", "b"), ("y",))
    assert np.vstack(list(stream_queries(path, ["B", "a"]))).tolist() == [row[::-1] for row in X]


@pytest.mark.parametrize("title", ["", "Run 7\nRate,100\n\n"])
def test_headerless_columns_are_selected_by_number(write_file, title):
    table = read_table(write_file(title + CLEAN.partition("\n")[2]), [3])
    assert_clean(table)
    assert table.inputs == ("1", "2")


def test_a_header_may_hold_numbers(write_file):
    table = read_table(write_file(CLEAN.replace("a,b", "400,500")), "y")
    assert_clean(table)
    assert table.inputs == ("400", "500")


def write_workbook(path, frame=FRAME):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Runs", index=False, startrow=2, startcol=1)


AS_TEXT = FRAME.assign(a=["1,5", 0.25, 4], y=["1.010,25", "2.000", "6"])
STRUCT = {"log": np.eye(200), "x": X, "notes": {"by": "me", "gain": 1j, "empty": []}, "y": np.ravel(Y)}
BINARY_FORMATS = [
    ("t.xlsx", write_workbook, "y"),
    ("t.XLSX", lambda path: write_workbook(path.with_suffix(".xlsx"), AS_TEXT), "y"),
    ("t.parquet", FRAME.set_axis([9, 4, 7]).to_parquet, "y"),
    ("t.npy", lambda path: np.save(path, FRAME.to_numpy(">f4")), 3),
    ("t.npy", lambda path: np.save(path, FRAME.to_records(index=False)), "y"),
    ("t.npz", lambda path: np.savez(path, x=X, y=np.ravel(Y)), "y"),
    ("t.npz", lambda path: np.savez(path, FRAME.rename(columns={"y": "τ"}).to_records(index=False)), "τ"),
    ("t.mat", lambda path: scipy.io.savemat(path, {"rows": FRAME.to_records(index=False)}), "y"),
    ("t.mat", lambda path: scipy.io.savemat(path, {"s": STRUCT, "by": "me"}, do_compression=True), "y"),
    ("t.mat", lambda path: scipy.io.savemat(path, {"m": FRAME.to_numpy()}), 3),
    ("t.mat", lambda path: scipy.io.savemat(path, {"x": X, "y": np.ravel(Y), "rate": 5, "by": "me"}), "y"),
]


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
@pytest.mark.parametrize("name, write, output", BINARY_FORMATS)
def test_binary_formats_give_the_same_samples(tmp_path, name, write, output):
    write(tmp_path / name)
    [written_path] = tmp_path.iterdir()
    assert_clean(read_table(written_path.rename(tmp_path / name), output))


@pytest.mark.parametrize("extension", ["xlsx", "parquet", "npy", "npz", "mat", "csv"])
def test_corrupt_file_error_names_the_file(write_file, extension):
    with pytest.raises(InputError, match=f"broken.{extension}"):
        read_table(write_file(b"PK\3\4" + bytes(range(256)), f"broken.{extension}"), "y")


def test_pickles_are_not_loaded(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return (tmp_path / "unpickled").mkdir, ()

    pickled = np.array([DirectoryCreator()] * 3, object)
    np.savez(tmp_path / "t.npz", x=pickled)
    with pytest.raises(InputError, match="holds no matrix of real numbers"):
        read_table(tmp_path / "t.npz", 1)
    np.savez(tmp_path / "t.npz", x=X, y=Y, metadata=pickled)
    assert "Left out variable metadata" in read_table(tmp_path / "t.npz", "y").account.notes[0]
    assert not (tmp_path / "unpickled").exists()


def test_a_workbook_names_the_row_as_the_spreadsheet_does(tmp_path):
    write_workbook(tmp_path / "t.xlsx", FRAME.assign(b=[1, "oops", 2]))
    with pytest.raises(InputError, match="sheet Runs, row 5, column 'b': 'oops'"):
        read_table(tmp_path / "t.xlsx", "y")


def test_missing_values_are_left_out_and_counted(write_file, small_chunks):
    missing_rows = "".join(
        f"1,{cell},2\n" for cell in ["", "NaN", "inf", "-Inf", "?", "n/a", "-200.0", "ERR"]
    )
    table = read_table(write_file(CLEAN + missing_rows + "1,2,1e999\n"), "y", missing=["-200", "err"])
    assert_clean(table)
    assert table.account.lines() == [
        "Read 12 rows from table.csv",
        "Inputs (2): a, b",
        "Outputs (1): y",
        "Left out 9 rows with missing values (8 in b, 1 in y); 3 remain",
    ]
    assert json.loads(json.dumps(dataclasses.asdict(table.account)))["missing_cells"] == {"b": 8, "y": 1}


def test_a_missing_value_matches_in_single_precision(tmp_path):
    np.save(tmp_path / "t.npy", np.vstack([FRAME, [1, -999.9, 2]]).astype(np.float32))
    assert_clean(read_table(tmp_path / "t.npy", 3, missing=-999.9))


def test_columns_left_out_are_explained(write_file):
    path = write_file(FRAME.assign(site="Oslo", spare=np.nan).to_csv())
    reasons = {"1": "it has no name", "site": "text, such as 'Oslo'", "spare": "no values"}
    assert read_table(path, "y").account.columns_left_out == reasons
    selected = read_table(path, "y", ["b"])
    assert selected.x.tolist() == [row[1:] for row in X]
    assert selected.account.columns_left_out["a"] == "not asked for"


def test_true_and_false_are_one_and_zero(write_file):
    assert read_table(write_file("on,y\nTRUE,1\n,2\nfalse,3\n"), "y").x.tolist() == [[1], [0]]


@pytest.mark.parametrize("row", range(8))
@pytest.mark.parametrize("inputs", [None, ["a"]])
def test_invalid_cell_is_reported_in_any_row(write_file, small_chunks, row, inputs):
    body = "".join(f"{'oops' if index == row else index},1\n\n" for index in range(8))
    with pytest.raises(InputError, match=f"row {3 + 2 * row}, column 'a': 'oops' is not a number"):
        read_table(write_file("Title\na,y\n" + body), "y", inputs)


@pytest.mark.parametrize("row", range(7))
def test_extra_cell_is_reported_in_any_row(write_file, small_chunks, monkeypatch, row):
    monkeypatch.setattr("hwlwr.data.delimited.SAMPLE_ROW_COUNT", 3)
    body = "".join("1,2,5\n" if index == row else "1,2\n" for index in range(7))
    with pytest.raises(InputError, match=f"row {row + 2} has 3 cells, not 2"):
        read_table(write_file("a,y\n" + body), "y")


@pytest.mark.parametrize(
    "text, outputs, message",
    [
        ("", "y", "is empty"),
        ("a,y\n", "y", "no rows of data"),
        ("a,power\n1,2\n", "powr", "Did you mean 'power'"),
        ("1,2\n3,4\n", "y", "no header, so name its columns by number, from 1 to 2"),
        ("oops,2\n3,4\n5,6\n", 2, "row 1, column '1': 'oops'"),
        ("a,y\nerr,err\n3,4\n5,6\n", "y", "row 2, column 'y': 'err'"),
        ("a,y\n1,2\nTRUE,4\n5,6\n", "y", "row 3, column 'a': 'TRUE'"),
        ("a,b,y\n1,10%,2\n3,20%,4\n", "y", "row 2, column 'b': '10%'"),
        ("a,y\n1,\n,2\n", "y", "every row has a missing value"),
        ("site,y\nOslo,1\n", "y", "no column of numbers to use as an input"),
        ("a,y,y\n1,2,3\n", "y", "could be columns 2 ('y') and 3 ('y')"),
        ("a,a,y\n1,2,3\n", "y", "more than one column called 'a'"),
        (CLEAN, ["y", "Y"], "asked for twice"),
        (CLEAN, [], "at least one output"),
        ("a,y\n1,5,2,5\n3,5,4,5\n", "y", "Decimal commas need semicolons"),
        ("a y b\n1 2 3\n4 5\n", "y", "row 3 has 2 cells, not 3"),
        ("a,y,b\n1,2,3\n4,5\n", "y", "row 3 has 2 cells, not 3"),
        ('a,y\n1,2\n\n3,"4\n', "y", "row 4 opens a quote"),
        ("a;y\n1,234;5\n2,345;6\n", "y", "'1,234' could be 1.234 with decimals or 1234"),
        ("a;y\n1.234;5\n987;6\n", "y", "'1.234' could be 1.234 with decimals or 1234"),
        ("a;y\n1.5;5\n1,234;6\n2.25;7\n", "y", "row 3, column 'a': '1,234' could be"),
        ("a;y\n1,5;5,5\n2.5;6,5\n", "y", "row 3, column 'a': '2.5' has another decimal mark"),
        ("0,1,2\n0.5,1.5,2.5\n", 3, "could be a header or a sample"),
        ("day,a,y\nMon,1,2\nTue,3,4\nTotal,4,6\n", "y", "row 4: 'Total' marks a summary"),
    ],
)
def test_errors_name_the_cause(write_file, text, outputs, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_table(write_file(text), outputs)


@pytest.mark.parametrize("decimal, expected", [(",", [1.234, 987]), (".", [1234, 987])])
def test_decimal_option_resolves_ambiguous_numbers(write_file, decimal, expected):
    assert read_table(write_file("a;y\n1,234;5\n987;6\n"), "y", decimal=decimal).x[:, 0].tolist() == expected


def test_names_that_differ_only_in_case_are_distinct(write_file):
    path = write_file("Tx,tx,y\n1,2,3\n")
    assert read_table(path, "tx").inputs == ("Tx", "y")
    with pytest.raises(InputError, match="could be columns"):
        read_table(path, "TX")


def test_column_limits_are_enforced(write_file):
    def write_wide_table(columns):
        return write_file(pd.DataFrame(np.ones((3, columns))).add_prefix("c").to_csv(index=False))

    outputs = [f"c{column}" for column in range(33)]
    assert read_table(write_wide_table(96), outputs[:32]).x.shape == (3, 64)
    assert read_table(write_wide_table(200), "c0", ["c1"]).x.shape == (3, 1)
    with pytest.raises(InputError, match="199 inputs, and the limit is 64"):
        read_table(write_wide_table(200), "c0")
    with pytest.raises(InputError, match="33 outputs, and the limit is 32"):
        read_table(write_wide_table(40), outputs)


def test_too_many_rows_are_rejected_before_they_are_parsed(write_file):
    with pytest.raises(InputError, match="10,000,001 rows, and the limit is 10,000,000"):
        read_table(write_file("a,y\n1,oops\n" + "1,2\n" * 10_000_000), "y")


def test_labels_stay_text(write_file, small_chunks):
    path = write_file("a,kind\n1,left\n2, None\n3,\n?,left\n5,7\n6,7\n7,7\n0,7\n")
    table = read_labelled(path, "KIND", missing=0)
    assert table.labels.tolist() == ["left", "None", "7", "7", "7"]
    assert table.x[:, 0].tolist() == [1, 2, 5, 6, 7]


@given(text=st.text('ay12.,;"\t \n\r#-e?'))
def test_any_text_gives_finite_samples_or_input_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    for content, output in [(text, 1), ("a,y\n1,2\n" + text, "y")]:
        path.write_text(content)
        with contextlib.suppress(InputError):
            table = read_table(path, output)
            assert np.isfinite(np.hstack([table.x, table.y])).all()


def test_reads_published_air_quality_table(shared):
    path = shared / "data/as-published/AirQualityUCI.csv"
    lines = path.read_text().replace(",", ".").splitlines()[1:9358]
    cells = np.genfromtxt(lines, delimiter=";", usecols=range(2, 15))
    expected = cells[(np.isfinite(cells) & (cells != -200)).all(axis=1)]
    table = read_table(path, "co(gt)", missing=-200)
    np.testing.assert_array_equal(np.hstack([table.y, table.x]), expected)
    assert (table.account.rows_read, list(table.account.columns_left_out)) == (9357, ["Date", "Time"])


def test_reads_published_auto_mpg_table(shared):
    path = shared / "data/as-published/auto-mpg.data"
    cells = np.genfromtxt(path, usecols=range(8))
    table = read_table(path, 1)
    np.testing.assert_array_equal(np.hstack([table.y, table.x]), cells[np.isfinite(cells).all(axis=1)])
    assert table.account.missing_cells == {"4": 6}


@pytest.mark.parametrize(
    "name, outputs, text_name",
    [("ENB2012_data.xlsx", ["Y1", "Y2"], "energy.csv"), ("sarcos_inv_test.mat", range(22, 29), "sarcos.csv")],
)
def test_published_binary_files_equal_their_csv_versions(shared, name, outputs, text_name):
    table = read_table(shared / "data/as-published" / name, outputs)
    expected = np.loadtxt(shared / "data" / text_name, delimiter=",", skiprows=1)
    np.testing.assert_allclose(np.hstack([table.x, table.y]), expected, rtol=1e-12)


def test_reads_wall_following_labels(shared):
    table = read_labelled(shared / "data/wall_following.csv", "action")
    assert table.x.shape == (5456, 24)
    assert sorted(np.unique(table.labels, return_counts=True)[1]) == [328, 826, 2097, 2205]
