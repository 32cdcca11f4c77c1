"""Linear-quadratic regulation about a setpoint, from a local linear model."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_discrete_are

from hwlwr.arrays import Floats

__all__ = ["Regulator", "lqr_gain"]


class Regulator(NamedTuple):
    """State feedback that holds a plant at `state`, where the steady-state command is `command`."""

    state: Floats
    command: Floats
    gain: Floats

    @property
    def setpoint(self) -> Floats:
        """The input of a dynamics model: the state, then the command."""
        return np.concatenate([self.state, self.command])

    def __call__(self, state: Floats) -> Floats:
        return self.command - self.gain @ (state - self.state)


def lqr_gain(a: Floats, b: Floats, state_scales: Floats, command_scales: Floats) -> Floats | None:
    """Return the gain for x⁺ = a x + b u that minimises Σ (x / state_scales)² + (u / command_scales)².

    Return None if no gain stabilises that model, which is common for one fitted to few samples.
    """
    command_cost = np.diag(command_scales**-2.0)
    try:
        cost_to_go = solve_discrete_are(a, b, np.diag(state_scales**-2.0), command_cost)
    except ValueError:  # includes LinAlgError
        return None
    return np.asarray(np.linalg.solve(command_cost + b.T @ cost_to_go @ b, b.T @ cost_to_go @ a), float)
