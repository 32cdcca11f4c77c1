import numpy as np
import pandas as pd
import pytest

import hwlwr
from tests.support.cli import generate_plant_table, run_cli

OUTPUTS = ["torque", "heat"]


def test_columns_match_by_name_and_predictions_are_accurate(core, save):
    expected = generate_plant_table(seed=1)
    result = run_cli("predict", core, save(expected.iloc[:, ::-1].rename(columns=str.upper))).table
    assert list(result) == [*OUTPUTS, "flags"]
    assert ((result[OUTPUTS] - expected[OUTPUTS]).std() < 0.2).all()
    assert np.array_equal(result[OUTPUTS], hwlwr.load(core).predict(expected))


@pytest.mark.parametrize("engine, tolerance", [("fixed", 1e-3), ("i860", 1e-4), ("c30", 1e-4)])
def test_each_engine_has_its_own_arithmetic_and_the_same_flags(core, save, engine, tolerance):
    queries = save(
        pd.concat([generate_plant_table(5, seed=1), pd.DataFrame({"speed": [1e4, np.nan], "load": [0, 0]})])
    )
    result, exact = (run_cli("predict", core, queries, "--engine", name).table for name in (engine, "float"))
    assert 0 < (result[OUTPUTS] - exact[OUTPUTS]).abs().max(axis=None) < tolerance
    assert result["flags"].equals(exact["flags"])
    assert result["flags"][5] & 1 and result["flags"][6] == 32


def test_rtl_engine_matches_fixed_engine(core, save):
    arguments = core, save(generate_plant_table(4, seed=1)), "--slopes", "--intervals"
    assert run_cli("predict", *arguments, "--engine", "rtl").out == run_cli("predict", *arguments).out


def test_slopes_and_intervals_are_in_the_users_units(core, save):
    expected = generate_plant_table(1000, seed=1)
    result = run_cli("predict", core, save(expected), "--slopes", "--intervals").table
    assert result["d(torque)/d(speed)"].median() == pytest.approx(0.03, rel=0.1)
    assert result["d(heat)/d(load)"].median() == pytest.approx(2, rel=0.1)
    assert abs(result["d(heat)/d(speed)"].median()) < 0.003
    assert (
        0.85 < np.mean([expected[y].between(result[f"{y}_low"], result[f"{y}_high"]) for y in OUTPUTS]) < 0.99
    )
    half = run_cli("predict", core, save(expected), "--level", 0.5).table
    assert np.allclose((half.heat_high - half.heat) / (result.heat_high - result.heat), 0.6745 / 1.96, 1e-3)


def test_listing_option_replaces_the_kernel(core, save, tmp_path):
    listing, arguments = (
        tmp_path / "mine.s",
        ("predict", core, save(generate_plant_table(2)), "--engine", "i860"),
    )
    listing.write_text(run_cli("listing", core, "i860", "--variant", "plain").out)
    assert run_cli(*arguments, "--listing", listing).out == run_cli(*arguments, "--variant", "plain").out
    assert "overwrite the listing" in run_cli(*arguments, "--listing", listing, "-o", listing, status=2).err
    listing.write_text("frobnicate r1\n" + listing.read_text())
    assert "line 1" in run_cli(*arguments, "--listing", listing, status=2).err.lower()


def test_json_holds_the_rows_or_the_output_path(core, save, tmp_path):
    queries = save(pd.DataFrame({"speed": [50, np.nan], "load": [1, 1]}))
    inline = run_cli("predict", core, queries, "--json").json
    assert inline["predictions"] == [
        run_cli("predict", core, queries).table.iloc[0].tolist(),
        [None, None, 32],
    ]
    with_file = run_cli("predict", core, queries, "--json", "-o", tmp_path / "out.csv").json
    assert with_file["rows"] == len(pd.read_csv(with_file["output"])) == 2
    assert with_file["flagged"]["missing_input"] == 1


def test_a_table_without_rows_gives_a_header(core, save):
    assert run_cli("predict", core, save(generate_plant_table(0))).out == "torque,heat,flags\n"


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--engine z80", "choose from float, fixed"),
        ("--engine c30 --slopes", "use the float or fixed engine"),
        ("--intervals --level 95", "between 0 and 1"),
        ("--listing queries.csv", "a listing runs on"),
        ("-o queries.csv", "overwrite the queries"),
        ("-o core/design.json", "part of the design"),
        ("-o results.xlsx", "the results are CSV, not .xlsx"),
        ("-o /dev/full", "No space left"),
    ],
)
def test_invalid_option_is_rejected_before_any_output(core, save, monkeypatch, flags, cause):
    monkeypatch.chdir(core.parent)
    result = run_cli("predict", core, save(generate_plant_table(2)), *flags.split(), status=2)
    assert cause in result.err and not result.out


def test_output_never_replaces_the_training_table(core, table, save, tmp_path):
    copy, queries = tmp_path / "moved.csv", save(generate_plant_table(2))
    copy.write_bytes(table.read_bytes())
    assert "table of samples" in run_cli("predict", core, queries, "-o", copy, status=2).err
    assert copy.read_bytes() == table.read_bytes()
    for _ in range(2):  # earlier results are replaced
        run_cli("predict", core, queries, "-o", tmp_path / "results.csv")


def test_omissions_are_printed(core, tmp_path):
    (tmp_path / "q.csv").write_text("speed,load,note\nrpm,kN,\n50,1,warm\n")
    result = run_cli("predict", core, tmp_path / "q.csv", "--json")
    expected = ["Left out columns that are not inputs: 'note'", "Left out row 2: units, such as 'rpm'"]
    assert result.err.splitlines() == result.json["left_out"] == expected


def test_design_remembers_missing_value_codes(save, tmp_path):
    frame, directory = generate_plant_table(), tmp_path / "core"
    frame.loc[::20, "load"] = -999
    path = save(frame)
    options = "--outputs", "torque,heat", "--local-model", "nearest", "--no-verify"
    assert "Treated -999 as a missing-value code" in run_cli("build", path, *options, "-o", directory).out
    assert run_cli("predict", directory, path).table.torque.isna().equals(frame.load == -999)
    assert run_cli("predict", directory, path, "--valid-value=-999").table.torque.notna().all()
