"""A planar devil stick, batted between two hands. The model is our own, not the robot's. SI units.

Every hit is mirrored to be a left-hand hit, so one map serves both hands. y points up, and the hands rest at
(∓HAND_GAP / 2, 0).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from hwlwr.arrays import Floats

__all__ = [
    "COMMAND",
    "COMMAND_NOISE",
    "HAND_GAP",
    "LENGTH",
    "STATE",
    "Flight",
    "compute_flight",
    "compute_landing",
    "is_caught",
]

STATE = ("contact", "angle", "vx", "vy", "spin")  # just before a hit; contact is measured from the centre
COMMAND = ("hand_x", "hand_y", "tilt", "throw_x", "throw_y")
COMMAND_NOISE = np.array([0.001, 0.001, 0.002, 0.01, 0.01])

LENGTH, HAND_GAP, GRAVITY = 0.6, 0.73978, 9.81
_INERTIA = 0.03  # per unit mass
_RESTITUTION, _FRICTION = 0.5, 0.5
_BRACKET_SECONDS, _MAX_FLIGHT_SECONDS = 0.02, 1.0


class Flight(NamedTuple):
    """The stick's centre and angle just after a hit, and their rates."""

    x: float
    y: float
    angle: float
    vx: float
    vy: float
    spin: float

    def get_pose(self, time: float) -> tuple[float, float, float]:
        """Return x, y and the angle at `time` seconds after the hit."""
        rise = self.vy * time - GRAVITY * time**2 / 2
        return self.x + self.vx * time, self.y + rise, self.angle + self.spin * time

    def locate_right_hand(self, time: float) -> tuple[float, float]:
        """Return the right hand's position in the stick's frame: across it and along it."""
        x, y, angle = self.get_pose(time)
        cos, sin = math.cos(angle), math.sin(angle)
        return (HAND_GAP / 2 - x) * cos - y * sin, (x - HAND_GAP / 2) * sin - y * cos


def compute_flight(state: Floats, command: Floats) -> Flight:
    """Return the flight after the left hand hits a stick in `state` with `command`."""
    contact, angle, vx, vy, spin = state.tolist()
    hand_x, hand_y, tilt, throw_x, throw_y = command.tolist()
    angle += tilt
    cos, sin = math.cos(angle), math.sin(angle)
    contact += hand_y * cos - hand_x * sin
    closing_speed = (throw_x - vx) * cos + (throw_y - vy) * sin + spin * contact
    impulse = max(0.0, (1 + _RESTITUTION) * closing_speed / (1 + contact**2 / _INERTIA))
    drag = _FRICTION * ((throw_y - vy) * cos - (throw_x - vx) * sin)
    return Flight(
        x=hand_x - HAND_GAP / 2 + contact * sin,
        y=hand_y - contact * cos,
        angle=angle,
        vx=vx + impulse * cos - drag * sin,
        vy=vy + impulse * sin + drag * cos,
        spin=spin - contact * impulse / _INERTIA,
    )


def compute_landing(flight: Flight) -> tuple[float, Floats | None]:
    """Return the time until the stick's axis crosses the right hand, and the mirrored state if it does."""

    def get_hand_distance(time: float) -> float:
        across, _ = flight.locate_right_hand(time)
        return across

    for step in range(round(_MAX_FLIGHT_SECONDS / _BRACKET_SECONDS)):
        start, end = step * _BRACKET_SECONDS, (step + 1) * _BRACKET_SECONDS
        if get_hand_distance(end) <= 0 < get_hand_distance(start):
            time = brentq(get_hand_distance, start, end)
            (_, contact), (_, _, angle) = flight.locate_right_hand(time), flight.get_pose(time)
            return time, np.array([contact, -angle, -flight.vx, flight.vy - GRAVITY * time, -flight.spin])
    return _MAX_FLIGHT_SECONDS, None


def is_caught(state: Floats) -> bool:
    """Return whether the contact point lies on the stick, and not just on its axis."""
    return bool(abs(state[STATE.index("contact")]) <= LENGTH / 2)
