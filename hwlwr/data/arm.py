"""A horizontal, frictionless two-joint arm, as in Botros and Atkeson (1990). SI units throughout."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hwlwr.arrays import Floats
from hwlwr.data.missing_codes import MissingPolicy
from hwlwr.data.table import Column, Table
from hwlwr.data.table_builder import create_table

__all__ = ["INPUTS", "LIMITS", "OUTPUTS", "Arm", "generate_samples"]

INPUTS = ("q1", "q2", "qd1", "qd2", "qdd1", "qdd2")
OUTPUTS = ("tau1", "tau2")
LIMITS = (4.0, 4.0, 20.0, 20.0, 100.0, 100.0)  # the published samples are uniform within ± these


@dataclass(frozen=True, kw_only=True)
class Arm:
    """The papers give no masses or lengths, so the defaults are our own: two 1 kg rods of 0.5 m."""

    inertia1: float = 1 / 12  # about the joints
    inertia2: float = 1 / 12
    mass2: float = 1.0
    length1: float = 0.5
    centre2: tuple[float, float] = (0.25, 0.0)  # of link 2's mass, along and across the link

    def compute_torques(self, states: ArrayLike) -> Floats:
        """Inverse dynamics: from (..., 6) in the order of `INPUTS` to (..., 2). q1 has no effect."""
        _, q2, qd1, qd2, qdd1, qdd2 = np.moveaxis(np.asarray(states, float), -1, 0)
        along, across = self.centre2
        coupling = self.mass2 * self.length1 * (along * np.cos(q2) - across * np.sin(q2))
        coriolis = self.mass2 * self.length1 * (along * np.sin(q2) + across * np.cos(q2))
        shoulder = self.inertia1 + self.mass2 * self.length1**2 + self.inertia2 + 2 * coupling
        mutual = self.inertia2 + coupling
        tau1 = shoulder * qdd1 + mutual * qdd2 - coriolis * (2 * qd1 * qd2 + qd2**2)
        tau2 = mutual * qdd1 + self.inertia2 * qdd2 + coriolis * qd1**2
        return np.stack([tau1, tau2], axis=-1)


def generate_samples(count: int = 1000, *, seed: int = 0, arm: Arm | None = None) -> Table:
    """Noise-free torques at states drawn uniformly within `LIMITS`."""
    x = np.random.default_rng(seed).uniform(-1, 1, (count, len(INPUTS))) * LIMITS
    y = (arm or Arm()).compute_torques(x)
    inputs, outputs = (
        list(map(Column, INPUTS, x.T, strict=True)),
        list(map(Column, OUTPUTS, y.T, strict=True)),
    )
    return create_table("a simulated two-joint arm", inputs, outputs, MissingPolicy())
