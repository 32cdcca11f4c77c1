"""Contour plots of an optimiser's surrogate model after increasing numbers of trials."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from hwlwr.errors import InputError
from hwlwr.optimise.optimiser import Optimiser

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["plot_contours"]

_GRID_SIZE = 41


def plot_contours(
    optimiser: Optimiser, trials: Sequence[int] | None = None, *, axes: tuple[int, int] = (0, 1)
) -> Figure:
    """Plot the predicted value after each count in `trials` (by default four), on one colour scale.

    `axes` are the indices of the two parameters shown. The others are fixed at the final predicted optimum,
    which a star marks.
    """
    from matplotlib.figure import Figure

    space, trial_count, optimum = optimiser.space, len(optimiser.values), optimiser.best().point
    x_index, y_index = axes
    if x_index == y_index or not all(
        0 <= axis < len(space) and space.low[axis] < space.high[axis] for axis in axes
    ):
        raise InputError(f"axes must be two of the {len(space)} parameters, each with a range, not {axes!r}")
    counts = (
        sorted({-(-trial_count // divisor) for divisor in (8, 4, 2, 1)}) if trials is None else list(trials)
    )
    if not counts or not all(1 <= count <= trial_count for count in counts):
        raise InputError(f"trials must be counts from 1 to {trial_count}, not {trials!r}")
    x_parameter, y_parameter = space.parameters[x_index], space.parameters[y_index]
    ticks = [
        (np.geomspace if parameter.log else np.linspace)(parameter.low, parameter.high, _GRID_SIZE)
        for parameter in (x_parameter, y_parameter)
    ]
    grid = np.tile(optimum, (_GRID_SIZE * _GRID_SIZE, 1))
    grid[:, x_index], grid[:, y_index] = (mesh.ravel() for mesh in np.meshgrid(*ticks))
    means = np.array(
        [optimiser.predict(grid, count).mean.reshape(_GRID_SIZE, _GRID_SIZE) for count in counts]
    )
    levels = np.linspace(means.min(), means.min() + (np.ptp(means) or 1), 17)

    figure = Figure(figsize=(3.2 * len(counts) + 1, 3.3), layout="constrained")
    panels = figure.subplots(1, len(counts), sharex=True, sharey=True, squeeze=False)[0]
    for panel, count, mean in zip(panels, counts, means, strict=True):
        contours = panel.contourf(*ticks, mean, levels)
        points = optimiser.points[:count]
        panel.plot(
            points[:, x_index], points[:, y_index], "o", markersize=3, color="white", markeredgecolor="black"
        )
        panel.set_title(f"{count} trials")
        panel.set_xlabel(x_parameter.name or f"parameter {x_index}", parse_math=False)
        panel.set(
            xscale="log" if x_parameter.log else "linear", yscale="log" if y_parameter.log else "linear"
        )
    panels[0].set_ylabel(y_parameter.name or f"parameter {y_index}", parse_math=False)
    panels[-1].plot(
        optimum[x_index], optimum[y_index], "*", markersize=13, color="red", markeredgecolor="black"
    )
    figure.colorbar(contours, ax=panels, label="predicted value", format="%.3g")
    return figure
