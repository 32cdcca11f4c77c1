import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from hwlwr.cli import main
from hwlwr.design.formats import Formats
from hwlwr.studies.devil_stick import controller as stick_controller
from hwlwr.studies.helicopter import controller as hover_controller
from hwlwr.studies.learner import Learner
from hwlwr.studies.localisation import compute_objective
from hwlwr.studies.plants.helicopter import Helicopter
from hwlwr.studies.result import Result, Table, compute_half_interval, create_success_rate_target


@pytest.fixture
def run_study(tmp_path, capsys):
    def run_command(*arguments, status=0):
        assert main(["study", *map(str, arguments), "-o", str(tmp_path / "out"), "--json"]) == status
        return json.loads(capsys.readouterr().out)

    return run_command


def test_reduced_arm(run_study):
    learners = run_study("arm", "--reduced")["learners"]
    fixed, network = learners["LWR, fixed point"], learners["Sigmoid network, 10 units"]
    cmac = learners["CMAC, cells of 1/2 range"]
    for key in ("before", "after"):
        assert fixed[key] == pytest.approx(learners["LWR, float"][key], rel=0.01)
    assert fixed["after"][0] < 1.01 * fixed["before"][0] < 0.5 * cmac["before"][0]
    assert fixed["tracking"][0][-1] < fixed["tracking"][0][0] / 2
    assert network["after"][0] > 1.05 * network["before"][0]
    assert cmac["training"][0] < 1e-5


def test_reduced_devil_stick_is_reproduced_by_reported_command(run_study):
    result = run_study("devil-stick", "--reduced", "--seed", 3)
    page, plot, animation = map(Path, result["files"])
    for name in ("Fixed point", "Float"):
        [hits] = result["hits"][name]
        assert hits[0] < 3 and hits[-1] == result["goal"]
    assert (page.name, result["targets"]) == ("devil-stick-reduced.md", [])
    with Image.open(animation) as animation_image, Image.open(plot) as plot_image:
        assert animation_image.n_frames > 50 and plot_image.format == "PNG"
    [command] = [line for line in page.read_text("utf-8").splitlines() if "hwlwr study" in line]
    assert run_study(*shlex.split(command)[2:])["hits"] == result["hits"]


def test_reduced_helicopter(run_study):
    result = run_study("helicopter", "--reduced")["controllers"]
    late = {name: figures["late_cost"][0] for name, figures in result.items()}
    assert late["LQR, true model"] < late["Learned, fixed point"] < late["Starting controller"] / 2
    assert late["Learned, fixed point"] == pytest.approx(late["Learned, float"], rel=0.05)


def test_reduced_localisation(run_study):
    result = run_study("localisation", "--reduced", "--seeds", 2)
    assert (result["classes"], len(result["methods"])) == (28, 7)
    for figures in result["methods"].values():
        assert len(set(figures["score"])) == 2
        assert max(figures["error"]) < 0.7  # chance gives 0.96
    assert np.shape(result["methods"]["OPTEX 8-D"]["point"]) == (2, 8)


def test_localisation_on_wall_following(run_study, shared):
    table = shared / "data" / "wall_following.csv"
    result = run_study("localisation", "--reduced", "--table", table, "--label", "action")
    assert result["methods"]["OPTEX 2-D"]["error"][0] < 0.4  # the majority class gives 0.6
    assert str(shared) not in Path(result["files"][0]).read_text("utf-8")


def test_localisation_on_a_separable_table_with_a_constant_column(run_study, tmp_path):
    table = tmp_path / "my log.csv"
    table.write_text(
        "a,b,kind\n" + "".join(f"{row % 2 + row / 999},7,{'xy'[row % 2]}\n" for row in range(60))
    )
    result = run_study("localisation", "--reduced", "--table", table, "--label", "kind")
    assert result["methods"]["OPTEX 2-D"]["error"] == [0]
    assert (
        "not 60 in 60 rows" in run_study("localisation", "--table", table, "--label", "a", status=2)["error"]
    )


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("unicycle", "choose from arm"),
        ("arm --seeds 0", "cannot take 0"),
        ("arm --seed -1", "from -1"),
        ("arm --table t.csv --label a", "run `localisation`"),
        ("localisation --table t.csv", "--label"),
        ("localisation --table absent.csv --label a", "absent.csv"),
    ],
)
def test_bad_input_writes_nothing(run_study, tmp_path, arguments, message):
    assert message in run_study(*arguments.split(), status=2)["error"]
    assert not list(tmp_path.iterdir())


def test_study_overwrites_only_generated_files(run_study, tmp_path, monkeypatch):
    def run_stub_study(request):
        list(request.iterate_seeds())
        return Result(title="Arm", text=[Table(["a"], [[1]])], figures={}, images={".png": [image]})

    image, output_directory = Image.new("RGB", (1, 1)), tmp_path / "out"
    monkeypatch.setattr("hwlwr.studies.arm.run_study", run_stub_study)
    output_directory.mkdir()
    for name in ("arm.md", "arm.png"):
        (output_directory / name).write_text("user data")
        assert f"did not write {output_directory / name}" in run_study("arm", status=2)["error"]
        assert [path.read_text() for path in output_directory.iterdir()] == ["user data"]
        (output_directory / name).unlink()
    assert run_study("arm")["files"] == run_study("arm", "--seed", 7)["files"]
    assert "--seed 7" in (output_directory / "arm.md").read_text()
    released_report = (
        "# Arm\n\nSimulated in 9 s of processor time, by\n\n    hwlwr study arm\n\n![arm](arm.png)\n"
    )
    (output_directory / "arm.md").write_text(released_report)
    assert run_study("arm")["passed"]


def test_a_missed_target_exits_with_1(run_study, monkeypatch):
    monkeypatch.setattr(stick_controller, "_STEP_FRACTION", -1)
    result = run_study("devil-stick", "--no-verilog", status=1)
    assert (result["targets"][0]["measured"], result["passed"]) == ("0 of 1", False)


def test_devil_stick_meets_its_target():
    runs = [
        stick_controller.run_trials(
            Learner(stick_controller.create_design()), seed, stick_controller.TrialSettings()
        )
        for seed in range(10)
    ]
    assert sum(stick_controller.count_hits_by_trial(run_command)[-1] == 200 for run_command in runs) >= 8


def test_helicopter_meets_its_target():
    successes = 0
    for seed in range(10):
        learned = hover_controller.simulate_learning(
            Helicopter(seed), Learner(hover_controller.create_design(Formats())), 6000, seed
        )
        initial = hover_controller.simulate_fixed_regulator(
            Helicopter(seed), hover_controller.INITIAL_REGULATOR, 6000
        )
        successes += not learned.crashed and learned.costs.mean() <= initial.costs.mean() / 2
    assert successes >= 8


def test_objective_matches_dubrawskis_equation():
    assert compute_objective(0.1756, 45523) == pytest.approx(0.809, abs=5e-4)
    assert compute_objective(0, 10**6) == 0


def test_half_interval_and_success_rate():
    values = [1.0, 2.0, 4.0, 8.0]
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert compute_half_interval(values) == pytest.approx((high - low) / 2)
    assert [
        create_success_rate_target("", [True] * success_count + [False] * (10 - success_count)).met
        for success_count in (7, 8)
    ] == [False, True]
