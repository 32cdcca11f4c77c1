"""Your own plant in the loop: balance a pendulum from a core's slopes, while the core keeps learning."""

import numpy as np

import hwlwr
from hwlwr.studies.control import Regulator, lqr_gain
from hwlwr.studies.learner import Learner


def step_plant(state, command):
    """Replace this with your plant. The state is (angle from upright, speed), and a step is 50 ms."""
    speed = state[1] + 0.05 * (9.81 * np.sin(state[0]) - 0.2 * state[1] + command[0])
    return np.array([state[0] + 0.05 * speed, speed])


def balance_pendulum(learner, step_count=100):
    state, history = np.array([0.5, 0.0]), []
    for _ in range(step_count):
        slopes = learner.look(np.array([*state, 0.0])).slopes  # of the next state, by state and command
        gain = lqr_gain(slopes[:, :2], slopes[:, 2:], np.array([0.1, 1.0]), np.array([2.0]))
        command = Regulator(np.zeros(2), np.zeros(1), gain)(state).clip(-10, 10)
        previous_state, state = state, step_plant(state, command)
        learner.store(np.concatenate([previous_state, command]), state)
        history.append(state)
    return np.array(history)


def build_core():
    points = np.random.default_rng(0).uniform(-1, 1, (60, 3)) * [1, 3, 10]  # angle, speed and command
    return hwlwr.build(
        points, np.array([step_plant(row[:2], row[2:]) for row in points]), capacity=256, slopes=True
    )


if __name__ == "__main__":
    core = build_core()
    for engine in ("float", "fixed"):
        angles = balance_pendulum(Learner(core.design, core.samples, engine=engine))[:, 0]
        print(f"{engine}: from 0.5 rad to {angles[-1]:.4f}")
