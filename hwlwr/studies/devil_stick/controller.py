"""Learning to juggle by shifting setpoints, after Schaal and Atkeson (1993)."""

from typing import NamedTuple

import numpy as np

from hwlwr.arrays import Floats
from hwlwr.design.design import Architecture, Design
from hwlwr.design.learning import Learning
from hwlwr.reference.fit import Fit
from hwlwr.studies.control import Regulator, lqr_gain
from hwlwr.studies.learner import Learner, LocalModel, declare
from hwlwr.studies.plants.devil_stick import (
    COMMAND,
    COMMAND_NOISE,
    STATE,
    compute_flight,
    compute_landing,
    is_caught,
)

__all__ = ["TrialSettings", "count_hits_by_trial", "create_design", "run_trials"]

# The initial state of a trial. With the initial command, it is not a fixed point of the plant.
_LAUNCH, _LAUNCH_NOISE = np.array([0.04, 0.5, -2.5, -1.4, 3.5]), np.array([0.002, 0.01, 0.03, 0.03, 0.1])
_INITIAL_COMMAND = np.array([0, 0, 0, 0.6, 0.3])
# The state errors and commands that have equal LQR cost. They also standardise the core's columns.
_STATE_SCALES, _COMMAND_SCALES = np.array([0.01, 0.1, 0.3, 0.3, 1]), np.array([0.02, 0.02, 0.05, 0.2, 0.2])
_STATE_HALF_RANGES, _COMMAND_HALF_RANGES = np.array([0.3, 1, 2.5, 3, 10]), 8 * _COMMAND_SCALES
_EXPLORATION_NOISE = 0.1 * _COMMAND_SCALES
_MIN_SAMPLES = len(STATE) + len(COMMAND) + 2
_UPDATE_INTERVAL = 5  # hits; a drop also triggers an update
_STEP_FRACTION, _MAX_STEP = 0.5, 0.5
_STATE_STEP_SCALE = 0.3  # the setpoint's state moves less than its command, to stay near the launch


class TrialSettings(NamedTuple):
    """When a run ends, and the prediction interval below which the setpoint may move."""

    goal: int = 200  # consecutive hits
    trials: int = 60
    max_half_width: float = 2.0  # in `_STATE_SCALES`; 0 never shifts, and infinity always does


def create_design() -> Design:
    """Return a design from state and command to next state. With no data to tune on, its kernel is fixed."""
    state = declare(STATE, _LAUNCH, _STATE_SCALES, _STATE_HALF_RANGES)
    inputs = state + declare(COMMAND, _INITIAL_COMMAND, _COMMAND_SCALES, _COMMAND_HALF_RANGES)
    return Design(
        inputs=inputs,
        outputs=state,
        fit=Fit(metric=(0.1,) * len(inputs), ridge=(1e-5,) * len(inputs)),
        learning=Learning.create_default(),
        slopes=True,
        confidence=True,
        architecture=Architecture(scan_beats=2, row_beats=8, solver_lanes=2, divider_steps=2),
    )


def _update_regulator(regulator: Regulator, local: LocalModel, max_half_width: float) -> Regulator:
    """Update the gain and, if the interval is narrow enough, step the setpoint towards a fixed point."""
    a, b = np.hsplit(local.slopes, [len(STATE)])
    if (gain := lqr_gain(a, b, _STATE_SCALES, _COMMAND_SCALES)) is not None:
        regulator = regulator._replace(gain=gain)
    if (local.half_width / _STATE_SCALES).max() >= max_half_width:
        return regulator
    scales = np.concatenate([_STATE_STEP_SCALE * _STATE_SCALES, _COMMAND_SCALES])
    jacobian = np.hstack([a - np.eye(len(a)), b]) * scales / _STATE_SCALES[:, None]
    residual = (regulator.state - local.value) / _STATE_SCALES
    step = np.linalg.lstsq(jacobian, _STEP_FRACTION * residual, rcond=1e-3)[0]
    step /= max(1.0, float(np.linalg.norm(step)) / _MAX_STEP)
    state, command = np.split(regulator.setpoint + step * scales, [len(STATE)])
    return Regulator(state, command, regulator.gain)


def run_trials(learner: Learner, seed: int, practice: TrialSettings) -> Floats:
    """Run the trials. Return a row for each throw: trial, 1 if caught, state, and executed command."""
    rng, throws, sample_count = np.random.default_rng(seed), [], 0
    regulator = Regulator(_LAUNCH, _INITIAL_COMMAND, np.zeros((len(COMMAND), len(STATE))))
    for trial in range(practice.trials):
        state = rng.normal(_LAUNCH, _LAUNCH_NOISE)
        for hits in range(1, practice.goal + 1):
            command = rng.normal(regulator(state), _EXPLORATION_NOISE)
            command = command.clip(
                _INITIAL_COMMAND - _COMMAND_HALF_RANGES, _INITIAL_COMMAND + _COMMAND_HALF_RANGES
            )
            executed = rng.normal(command, COMMAND_NOISE)
            _, landed = compute_landing(compute_flight(state, executed))
            caught = landed is not None and is_caught(landed)
            throws.append([trial, caught, *state, *executed])
            if landed is not None:
                learner.store(np.concatenate([state, command]), landed)
                sample_count += 1
            if sample_count >= _MIN_SAMPLES and (not caught or hits % _UPDATE_INTERVAL == 0):
                regulator = _update_regulator(
                    regulator, learner.look(regulator.setpoint), practice.max_half_width
                )
            if landed is None or not caught:
                break
            state = landed
        else:
            break
    return np.array(throws)


def count_hits_by_trial(throws: Floats) -> list[int]:
    """Return the number of caught throws in each trial."""
    trials, caught, *_ = throws.T
    return [int(hits) for hits in np.bincount(trials.astype(int), caught)]
