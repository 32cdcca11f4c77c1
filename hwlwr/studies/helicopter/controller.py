"""The controllers: a low-gain initial one, and LQR from a learned model or from the true one."""

from typing import NamedTuple

import numpy as np

from hwlwr.arrays import Floats
from hwlwr.design.design import Design
from hwlwr.design.formats import Formats
from hwlwr.design.learning import Learning
from hwlwr.reference.fit import Fit
from hwlwr.studies.control import Regulator, lqr_gain
from hwlwr.studies.learner import Learner, declare
from hwlwr.studies.plants.helicopter import COMMAND, STATE, Helicopter, step_without_gusts

__all__ = [
    "INITIAL_REGULATOR",
    "WARM_UP_STEPS",
    "FlightLog",
    "create_design",
    "create_true_model_regulator",
    "simulate_fixed_regulator",
    "simulate_learning",
]

WARM_UP_STEPS = 200  # under the initial regulator, while the core collects samples
_UPDATE_INTERVAL = 20  # steps; an early gain can be unstable, and must be replaced before it causes a crash
_WARM_UP_NOISE, _EXPLORATION_NOISE = 0.04, 0.01  # on the commands, to make their effect identifiable
_MAX_SETPOINT_STEP = 0.2  # metres that the setpoint moves towards the target in one update

_INPUTS = STATE + COMMAND
_POSITION = [STATE.index(name) for name in "xyz"]
_TILT = [STATE.index(name) for name in ("qx", "qy")]
_MOTION = [STATE.index(name) for name in "uvwpqr"]
_TRIM = _TILT + [_INPUTS.index(name) for name in COMMAND]
_INITIAL_GAINS = {
    "aileron": {"y": 0.02, "v": 0.04, "qx": 0.75},
    "elevator": {"x": 0.02, "u": 0.03, "qy": -0.8},
    "rudder": {"qz": 0.2},
    "collective": {"z": -0.05, "w": -0.13},
}
# Low proportional and derivative gains, with roughly the trim for still air.
INITIAL_REGULATOR = Regulator(
    state=np.zeros(len(STATE)),
    command=np.array([0.02, 0, 0, 0.23]),
    gain=np.array([[_INITIAL_GAINS[command].get(name, 0) for name in STATE] for command in COMMAND]),
)


class FlightLog(NamedTuple):
    costs: Floats  # each step's sum of squares of the state
    crashed: bool


def create_design(formats: Formats) -> Design:
    """Return a design from state and command to the change in state. Its kernel is not tuned."""
    spreads, half_ranges = np.repeat([[1, 3, 0.3, 0.05, 0.1], [5, 20, 2, 0.3, 1]], [3, 3, 3, 3, 4], axis=1)
    max_changes = np.repeat([2, 2, 2, 0.1], 3)
    return Design(
        inputs=declare(_INPUTS, np.zeros(len(_INPUTS)), spreads, half_ranges),
        outputs=declare([f"d{name}" for name in STATE], np.zeros(len(STATE)), max_changes / 8, max_changes),
        fit=Fit(metric=(0.1,) * len(_INPUTS), ridge=(1e-6,) * len(_INPUTS)),
        formats=formats,
        learning=Learning.create_default(),
        slopes=True,
    )


def _update_regulator(regulator: Regulator, change: Floats, slopes: Floats) -> Regulator:
    """Return the trim and the LQR gain for a model at the setpoint, or `regulator` if no gain is stable."""
    a, b = np.hsplit(slopes, [len(STATE)])
    gain = lqr_gain(a + np.eye(len(a)), b, np.ones(len(STATE)), np.ones(len(COMMAND)))
    if gain is None:
        return regulator
    setpoint = regulator.setpoint
    setpoint[_TRIM] -= np.linalg.lstsq(slopes[np.ix_(_MOTION, _TRIM)], change[_MOTION])[0]
    return Regulator(setpoint[: len(STATE)], setpoint[len(STATE) :], gain)


def create_true_model_regulator(wind: Floats) -> Regulator:
    """Return the regulator that the updates converge to when the plant and `wind` are known."""

    def compute_change(point: Floats) -> Floats:
        return step_without_gusts(point[: len(STATE)], point[len(STATE) :], wind) - point[: len(STATE)]

    regulator, perturbation = INITIAL_REGULATOR, 1e-6
    for _ in range(4):
        point = regulator.setpoint
        perturbed = np.column_stack(
            [compute_change(point + step) for step in perturbation * np.eye(len(point))]
        )
        regulator = _update_regulator(
            regulator, compute_change(point), (perturbed - compute_change(point)[:, None]) / perturbation
        )
    return regulator


def simulate_fixed_regulator(helicopter: Helicopter, regulator: Regulator, step_count: int) -> FlightLog:
    """Run `regulator` for `step_count` steps, or until a crash."""
    costs: list[float] = []
    while len(costs) < step_count and not helicopter.crashed:
        state = helicopter.step(regulator(helicopter.state))
        costs.append(float(state @ state))
    return FlightLog(np.array(costs), helicopter.crashed)


def simulate_learning(helicopter: Helicopter, learner: Learner, step_count: int, seed: int) -> FlightLog:
    """Run the initial regulator for `WARM_UP_STEPS`, then update it from the learner's model.

    The model is valid only near visited states, and the wind has moved the helicopter metres off the target.
    So the setpoint starts at the current position, and steps towards the target with each update.
    """
    rng, regulator, costs = np.random.default_rng([seed, 1]), INITIAL_REGULATOR, list[float]()
    while len(costs) < step_count and not helicopter.crashed:
        previous_state = helicopter.state
        noise = _WARM_UP_NOISE if len(costs) < WARM_UP_STEPS else _EXPLORATION_NOISE
        command = (regulator(previous_state) + noise * rng.standard_normal(len(COMMAND))).clip(-1, 1)
        next_state = helicopter.step(command)
        learner.store(np.concatenate([previous_state, command]), next_state - previous_state)
        costs.append(float(next_state @ next_state))
        if len(costs) >= WARM_UP_STEPS and len(costs) % _UPDATE_INTERVAL == 0:
            state = regulator.state.copy()
            if len(costs) == WARM_UP_STEPS:
                state[_POSITION + _TILT] = next_state[_POSITION + _TILT]
            state[_POSITION] -= state[_POSITION].clip(-_MAX_SETPOINT_STEP, _MAX_SETPOINT_STEP)
            regulator = regulator._replace(state=state)
            local = learner.look(regulator.setpoint)
            regulator = _update_regulator(regulator, local.value, local.slopes)
    return FlightLog(np.array(costs), helicopter.crashed)
