"""Tables whose rows are in a meaningful order."""

import numpy as np
from scipy.ndimage import gaussian_filter1d


def generate_series(row_count, seed, width=15):
    """Return four smooth inputs, and an output that also depends on a fifth signal that is not recorded."""
    signals = gaussian_filter1d(np.random.default_rng(seed).normal(size=(row_count, 5)), width, axis=0)
    signals /= signals.std(axis=0)
    return signals[:, :4], np.sin(signals[:, 0]) + 0.5 * signals[:, 1] + 0.3 * signals[:, 4]


def generate_grid(*level_counts):
    """Return the points of a regular grid from −1 to 1, with the last input varying fastest."""
    axes = np.meshgrid(*(np.linspace(-1, 1, count) for count in level_counts), indexing="ij")
    return np.column_stack([axis.ravel() for axis in axes])
