"""One movement of the two-joint arm, under feedback and a feedforward torque."""

import numpy as np

from hwlwr.arrays import Floats
from hwlwr.data.arm import Arm

__all__ = ["compute_accelerations", "generate_desired_trajectory", "simulate_movement"]

_STEP_COUNT, _DT = 100, 0.01
_START, _END = np.array([-1.0, 2.5]), np.array([1.5, -0.5])
_STIFFNESS, _DAMPING = np.array([100.0, 20.0]), np.array([8.0, 1.5])


def generate_desired_trajectory() -> Floats:
    """Return (steps, 6) angles, speeds and accelerations of a one-second minimum-jerk reach."""
    duration = _STEP_COUNT * _DT
    profile = np.polynomial.Polynomial([0, 0, 0, 10, -15, 6], domain=[0, duration], window=[0, 1])
    times = np.arange(_STEP_COUNT) * _DT
    states = np.hstack([np.outer(profile.deriv(order)(times), _END - _START) for order in range(3)])
    states[:, :2] += _START
    return states


def compute_accelerations(arm: Arm, angles: Floats, speeds: Floats, torques: Floats) -> Floats:
    """Solve the forward dynamics. Torque is affine in acceleration, so three probes give the mass matrix."""
    probes = np.hstack([np.tile([*angles, *speeds], (3, 1)), np.eye(3, 2, -1)])
    bias, *columns = arm.compute_torques(probes)
    return np.asarray(np.linalg.solve((columns - bias).T, torques - bias), float)


def simulate_movement(arm: Arm, desired: Floats, feedforward: Floats) -> tuple[Floats, Floats]:
    """Track `desired` with PD feedback plus `feedforward`. Return the states and the applied torques."""
    states, torques = np.empty_like(desired), np.empty_like(feedforward)
    angles, speeds = desired[0, :2], desired[0, 2:4]
    for step, goal in enumerate(desired):
        torques[step] = feedforward[step] + _STIFFNESS * (goal[:2] - angles) + _DAMPING * (goal[2:4] - speeds)
        accelerations = compute_accelerations(arm, angles, speeds, torques[step])
        states[step] = *angles, *speeds, *accelerations
        angles, speeds = angles + _DT * speeds + _DT**2 / 2 * accelerations, speeds + _DT * accelerations
    return states, torques
