import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from hwlwr.data.arm import Arm, generate_samples


def test_torques_match_known_values():
    assert_allclose(Arm().compute_torques([0, 1, 2, -3, 10, 20]), [8.85039648, 3.59611337], atol=1e-8)


def test_torques_match_newton_and_euler():
    """Each torque is the moment, about its joint, that accelerates everything beyond it."""
    arm = Arm(inertia1=0.3, inertia2=0.4, mass2=2.0, length1=0.7, centre2=(0.3, 0.1))
    table = generate_samples(50, arm=arm)
    q1, q2, qd1, qd2, qdd1, qdd2 = table.x.T
    elbow, centre = 0.7 * np.exp(1j * q1), (0.3 + 0.1j) * np.exp(1j * (q1 + q2))
    force = 2.0 * (elbow * (1j * qdd1 - qd1**2) + centre * (1j * (qdd1 + qdd2) - (qd1 + qd2) ** 2))
    tau2 = (0.4 - 2.0 * abs(centre) ** 2) * (qdd1 + qdd2) + (centre.conj() * force).imag
    tau1 = 0.3 * qdd1 + tau2 + (elbow.conj() * force).imag
    assert_allclose(table.y, np.column_stack([tau1, tau2]), atol=1e-9)


def test_samples_are_seeded_and_fill_the_published_ranges():
    table = generate_samples(seed=3)
    assert_array_equal(table.x, generate_samples(seed=3).x)
    assert not np.array_equal(table.x, generate_samples(seed=4).x)
    assert_allclose([-table.x.min(axis=0), table.x.max(axis=0)], [[4, 4, 20, 20, 100, 100]] * 2, rtol=0.02)
