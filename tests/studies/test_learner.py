import runpy
from pathlib import Path

import numpy as np
import pytest

from hwlwr.design.design import Design
from hwlwr.design.flags import Flag
from hwlwr.errors import InputError
from hwlwr.reference.fit import Fit
from hwlwr.studies.control import lqr_gain
from hwlwr.studies.learner import Learner, declare

DESIGN = Design(
    inputs=declare("ab", [0, 100], [1, 10], [2, 20]),
    outputs=declare("y", [50], [5], [30]),
    fit=Fit(metric=(1, 1), ridge=(1e-6, 1e-6)),
    capacity=64,
    slopes=True,
    confidence=True,
)


@pytest.mark.parametrize("engine", ["float", "fixed"])
def test_learns_a_plane_in_the_plants_units(engine):
    learner, rng = Learner(DESIGN, engine=engine), np.random.default_rng(0)
    assert Flag.MEMORY_EMPTY in learner.look(np.array([0.2, 101])).flags
    for a, b in rng.uniform([-1, 90], [1, 110], (40, 2)):
        learner.store([a, b], [3 * a + 0.5 * b + rng.normal(0, 0.01)])
    learner.store(np.array([9, 100]), np.array([50]))
    local = learner.look(np.array([0.2, 101]))
    assert learner.count == 40
    assert local.value == pytest.approx([51.1], abs=0.02)
    assert local.slopes[0] == pytest.approx([3, 0.5], rel=0.01)
    assert 0.005 < local.half_width[0] < 0.05
    assert not local.flags and Flag.INPUT_CLIPPED in learner.look(np.array([9, 100])).flags


@pytest.mark.parametrize("x", [[1.0], [1.0, 2.0, 3.0], [np.nan, 100.0], ["fast", 100.0], None])
def test_invalid_row_is_rejected(x):
    learner = Learner(DESIGN)
    for call in (
        learner.look,
        lambda row: learner.store(row, [50]),
        lambda row: declare("ab", row, row, row),
    ):
        with pytest.raises(InputError, match="each of a, b"):
            call(x)


def test_lqr_gain_of_an_integrator_is_the_inverse_golden_ratio():
    one = np.ones((1, 1))
    assert lqr_gain(one, one, one[0], one[0]) == pytest.approx(one * (5**0.5 - 1) / 2)
    assert lqr_gain(2 * one, 0 * one, one[0], one[0]) is None


def test_the_example_balances_its_pendulum(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "own_plant.py"), run_name="__main__")
    angles = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert angles == pytest.approx([0, 0], abs=0.01)
