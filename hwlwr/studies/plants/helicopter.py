"""Hover of an XCell Tempest, with the coefficients of Abbeel, Ganapathi and Ng, in a steady wind with gusts.

Body axes are forward, right and down. SI units; commands run from −1 to 1.
"""

import math

import numpy as np

from hwlwr.arrays import Floats
from hwlwr.jit import compiled

__all__ = ["COMMAND", "MAX_WIND", "STATE", "Helicopter", "step_without_gusts"]

# Velocity over the ground, position error and rates, all in body axes, then the quaternion's vector part.
STATE = ("u", "v", "w", "x", "y", "z", "p", "q", "r", "qx", "qy", "qz")
COMMAND = ("aileron", "elevator", "rudder", "collective")
MAX_WIND = 5.0  # along each horizontal axis

_GUST_SCALES = np.array([0.1941, 0.2975, 0.6058, 0.1508, 0.2492, 0.0734])
_GUST_CORRELATION = 0.8
_LIMITS = np.repeat([5.0, 20.0, 4 * math.pi], 3)
_MIN_QW = math.cos(math.radians(30) / 2)
_SUBSTEPS, _DT = 10, 0.01

# Indices in a body vector: world velocity, world position, angular rates, and the attitude quaternion.
_VX, _VY, _VZ, _X, _Y, _Z, _P, _Q, _R, _QX, _QY, _QZ, _QW = range(13)
_AILERON, _ELEVATOR, _RUDDER, _COLLECTIVE = range(4)

Vector = tuple[float, float, float]


@compiled()
def _rotate_vector(body: Floats, sign: float, x: float, y: float, z: float) -> Vector:
    """Rotate (x, y, z) from body axes to world axes, or the reverse if `sign` is −1."""
    qx, qy, qz, qw = sign * body[_QX], sign * body[_QY], sign * body[_QZ], body[_QW]
    tx, ty, tz = 2 * (qy * z - qz * y), 2 * (qz * x - qx * z), 2 * (qx * y - qy * x)
    return x + qw * tx + qy * tz - qz * ty, y + qw * ty + qz * tx - qx * tz, z + qw * tz + qx * ty - qy * tx


@compiled()
def _integrate_attitude(body: Floats) -> None:
    angle = _DT * math.sqrt(body[_P] ** 2 + body[_Q] ** 2 + body[_R] ** 2)
    scale = _DT * (math.sin(angle / 2) / angle if angle else 0.5)
    x, y, z, w = scale * body[_P], scale * body[_Q], scale * body[_R], math.cos(angle / 2)
    qx, qy, qz, qw = body[_QX], body[_QY], body[_QZ], body[_QW]
    body[_QX] = qw * x + qx * w + qy * z - qz * y
    body[_QY] = qw * y + qy * w + qz * x - qx * z
    body[_QZ] = qw * z + qz * w + qx * y - qy * x
    body[_QW] = qw * w - qx * x - qy * y - qz * z


@compiled()
def _advance_body(body: Floats, command: Floats, wind: Floats, gust: Floats) -> Floats:
    """Advance `body` by 0.1 s in place, and return its `STATE`."""
    gust_u, gust_v, gust_w, gust_p, gust_q, gust_r = gust
    for _ in range(_SUBSTEPS):
        for axis in range(3):
            body[_X + axis] += _DT * body[_VX + axis]
        u, v, w = _rotate_vector(body, -1.0, body[_VX] - wind[0], body[_VY] - wind[1], body[_VZ])
        lift = -0.49 * w - 42.15 * command[_COLLECTIVE] + gust_w
        north, east, down = _rotate_vector(body, 1.0, -0.18 * u + gust_u, -0.43 * v - 0.54 + gust_v, lift)
        body[_VX] += _DT * north
        body[_VY] += _DT * east
        body[_VZ] += _DT * (down + 9.81)
        _integrate_attitude(body)
        body[_P] += _DT * (-12.78 * body[_P] + 33.04 * command[_AILERON] + gust_p)
        body[_Q] += _DT * (-10.12 * body[_Q] - 33.32 * command[_ELEVATOR] + gust_q)
        body[_R] += _DT * (-8.16 * body[_R] + 70.54 * command[_RUDDER] + gust_r)
    state = body[:_QW].copy()
    for offset in (_VX, _X):
        state[offset], state[offset + 1], state[offset + 2] = _rotate_vector(
            body, -1.0, body[offset], body[offset + 1], body[offset + 2]
        )
    return state


def step_without_gusts(state: Floats, command: Floats, wind: Floats) -> Floats:
    """Return the next `STATE` in a steady wind."""
    body = np.append(state, math.sqrt(1 - state[_QX:] @ state[_QX:]))
    body[:_X], body[_X:_P] = _rotate_vector(body, 1.0, *state[:_X]), _rotate_vector(body, 1.0, *state[_X:_P])
    return _advance_body(body, command, wind, np.zeros(6))


class Helicopter:
    """Starts level and at rest on the target. The seed draws the wind and the gusts."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self.wind = self._rng.uniform(-MAX_WIND, MAX_WIND, 2)
        self.state = np.zeros(len(STATE))
        self._body, self._gust = np.append(self.state, 1.0), np.zeros(6)

    def step(self, command: Floats) -> Floats:
        """Hold `command` for 0.1 s, and return the new `state`."""
        self._gust = _GUST_CORRELATION * self._gust + (
            1 - _GUST_CORRELATION
        ) * 2 * _GUST_SCALES * self._rng.standard_normal(6)
        self.state = _advance_body(self._body, command.clip(-1, 1), self.wind, self._gust)
        return self.state

    @property
    def crashed(self) -> bool:
        return bool(abs(self._body[_QW]) < _MIN_QW or (np.abs(self.state[:_QX]) > _LIMITS).any())
