import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hwlwr.data.arm import Arm
from hwlwr.studies.plants import devil_stick, doorway, helicopter, movement

STEADY_STATE = np.array([0.037401, 0.5, -2.513992, -1.3734, 3.571429])
STEADY_THROW = np.array([0, 0, 0, 0.877072, 0.479147])


def simulate_throw(state, command=STEADY_THROW):
    return devil_stick.compute_landing(devil_stick.compute_flight(state, command))[1]


def test_devil_stick_has_an_unstable_steady_throw():
    time, landed = devil_stick.compute_landing(devil_stick.compute_flight(STEADY_STATE, STEADY_THROW))
    assert time == pytest.approx(0.28, abs=1e-5)
    assert landed == pytest.approx(STEADY_STATE, abs=1e-4)
    jacobian = [(simulate_throw(STEADY_STATE + step) - landed) / 1e-6 for step in 1e-6 * np.eye(5)]
    assert abs(np.linalg.eigvals(jacobian)).max() == pytest.approx(5.38, abs=0.01)


def test_receding_stick_has_no_landing():
    assert devil_stick.compute_landing(devil_stick.Flight(-0.4, 0, 0, -1, 0, 0))[1] is None
    assert not devil_stick.is_caught(np.array([0.31, 0, 0, 0, 0]))


def test_helicopter_trim_is_an_equilibrium():
    state = np.zeros(12)
    state[9] = np.sin(np.arcsin(0.54 / 9.81) / 2)
    collective = np.sqrt(9.81**2 - 0.54**2) / 42.15
    assert helicopter.step_without_gusts(
        state, np.array([0, 0, 0, collective]), np.zeros(2)
    ) == pytest.approx(state)


def test_helicopter_step_agrees_with_scipy_rotations():
    rng = np.random.default_rng(0)
    state, command, wind = rng.uniform(-0.2, 0.2, 12), rng.uniform(-0.3, 0.3, 4), np.array([3.0, -4.0])
    pose = Rotation.from_quat([*state[9:], np.sqrt(1 - state[9:] @ state[9:])])
    velocity, position, rates = pose.apply(state[:3]), pose.apply(state[3:6]), state[6:9]
    for _ in range(10):
        position = position + 0.01 * velocity
        air = pose.inv().apply(velocity - [*wind, 0])
        acceleration = air * [-0.18, -0.43, -0.49] + [0, -0.54, -42.15 * command[3]]
        velocity = velocity + 0.01 * (pose.apply(acceleration) + np.array([0, 0, 9.81]))
        pose = pose * Rotation.from_rotvec(0.01 * rates)
        rates = rates + 0.01 * (rates * [-12.78, -10.12, -8.16] + command[:3] * [33.04, -33.32, 70.54])
    expected = [*pose.inv().apply(velocity), *pose.inv().apply(position), *rates, *pose.as_quat()[:3]]
    assert helicopter.step_without_gusts(state, command, wind) == pytest.approx(expected)


def test_helicopter_without_lift_crashes():
    plant, crashed = helicopter.Helicopter(0), []
    for _ in range(10):
        plant.step(np.zeros(4))
        crashed.append(plant.crashed)
    assert (crashed[0], crashed[-1]) == (False, True)


def test_sonar_ranges_match_walls_and_doorway():
    [centred, off_centre] = doorway.compute_ranges(np.array([[0.0, -1.0], [0.75, -1.0]]), np.zeros(2))
    assert centred[[0, 4, 8]] == pytest.approx([1.8, 3.0, 2.2])
    assert off_centre[[0, 4, 8]] == pytest.approx([2.55, 1.0, 1.45])


def test_doorway_has_the_published_shape():
    ranges, sectors = doorway.generate_samples()
    assert ranges.shape == (5177, 9)
    assert set(sectors) == set(range(28))


def test_forward_dynamics_invert_the_torques():
    state = np.array([0, 1, 2, -3, 10, 20.0])
    actual = movement.compute_accelerations(Arm(), state[:2], state[2:4], np.array([8.85039648, 3.59611337]))
    assert actual == pytest.approx(state[4:])


def test_true_feedforward_reduces_tracking_error():
    desired = movement.generate_desired_trajectory()
    feedforward_error, feedback_error = (
        abs(movement.simulate_movement(Arm(), desired, scale * Arm().compute_torques(desired))[0] - desired)[
            :, :2
        ].max()
        for scale in (1, 0)
    )
    assert feedforward_error < 0.005 < 0.05 < feedback_error
