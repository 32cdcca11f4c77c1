"""Placement constraints that put multipliers close together if the netlist connects them closely.

Unconstrained, nextpnr clusters the multipliers and then legalises them onto arbitrary free sites.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import splu

from hwlwr.arrays import Floats, Ints
from hwlwr.design.integer_math import ceil_div
from hwlwr.design.limits import Part
from hwlwr.jit import compiled

__all__ = ["constrain_multipliers"]

_MAX_UNCONSTRAINED = 28  # nextpnr places this many multipliers well
_BLOCK_OFFSETS = (0, 1, 4, 5)  # each multiplier's column within its DSP block, which is also its z index
_MAX_FANOUT = 80  # a larger net is a clock or control signal, whose length does not depend on the placement
_HORIZONTAL_COST = 2  # relative to a vertical step: horizontal routing is congested first
_REGULARISATION = 1e-9  # keeps the Laplacian invertible if cells are unconnected
_SWAPS_PER_PAIR = 200  # annealing steps for each pair of sites


class _Site(NamedTuple):
    x: int
    y: int
    z: int


def _choose_sites(part: Part, count: int) -> list[_Site]:
    """Return at least `count` sites, centred in as many rows as keep the region roughly square."""
    rows = part.multiplier_rows[-ceil_div(count, _MAX_UNCONSTRAINED) :]
    columns = [(block + offset, offset) for block in part.multiplier_columns for offset in _BLOCK_OFFSETS]
    length = ceil_div(count, len(rows))
    return [_Site(x, y, z) for y in rows for x, z in columns[(len(columns) - length) // 2 :][:length]]


def _compute_connectivity(cells: list[Any], constrained: list[int]) -> Floats:
    """Return the edge weights between the `constrained` cells after Kron reduction of the cell-net graph."""
    pins = {
        (index, net)
        for index, cell in enumerate(cells)
        for nets in cell["connections"].values()
        for net in nets
        if isinstance(net, int)
    }
    cell, net = np.array(sorted(pins)).T
    fanout = np.bincount(net)[net] - 1
    is_local, node_count = (fanout > 0) & (fanout < _MAX_FANOUT), len(cells) + net.max() + 1
    # A net's length grows as about the square root of its pin count, so the pins of a large net weigh less.
    edges = cell[is_local], len(cells) + net[is_local]
    adjacency = coo_array((fanout[is_local] ** -0.5, edges), shape=(node_count, node_count))
    adjacency = adjacency + adjacency.T
    laplacian = (diags_array(adjacency.sum(axis=1) + _REGULARISATION) - adjacency).tocsr()
    free = np.setdiff1d(np.arange(node_count), constrained)
    interior, coupling = laplacian[free][:, free].tocsc(), laplacian[free][:, constrained]
    solver = splu(interior, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    connectivity: Floats = coupling.T @ solver.solve(coupling.toarray())
    np.fill_diagonal(connectivity, 0)
    return connectivity


@compiled()
def _anneal_placement(connectivity: Ints, distances: Ints, swaps: Ints, thresholds: Ints) -> Ints:
    """Return each cell's site. A swap is accepted if Σ connectivity × distance rises by ≤ its threshold."""
    site = np.arange(len(connectivity))
    for step in range(len(swaps)):
        a, b = swaps[step]
        # The distance between a and b does not change, so cancel their terms in the sum below.
        cost_change = 2 * connectivity[a, b] * distances[site[a], site[b]]
        for other in range(len(site)):
            distance_change = distances[site[b], site[other]] - distances[site[a], site[other]]
            cost_change += (connectivity[a, other] - connectivity[b, other]) * distance_change
        if cost_change <= thresholds[step]:
            site[a], site[b] = site[b], site[a]
    return site


def _assign_sites(connectivity: Floats, sites: list[_Site]) -> list[_Site]:
    """Return a site for each cell. Integer costs and a fixed seed give the same result on any machine."""
    weights = np.pad(np.rint(1000 * connectivity).astype(np.int64), (0, len(sites) - len(connectivity)))
    x, y, _ = np.array(sites).T
    distances = _HORIZONTAL_COST * abs(x - x[:, None]) + abs(y - y[:, None])
    rng, step_count = np.random.default_rng(0), _SWAPS_PER_PAIR * len(sites) ** 2
    temperature = weights.sum(axis=1).mean() * distances.mean() * np.geomspace(0.2, 2e-4, step_count)
    thresholds = (temperature * rng.exponential(size=step_count)).astype(np.int64)
    swaps = rng.integers(len(sites), size=(step_count, 2))
    return [sites[index] for index in _anneal_placement(weights, distances, swaps, thresholds)]


def constrain_multipliers(module: Any, part: Part) -> None:
    """Set the BEL attribute of each multiplier of a large pool, in the top module of Yosys's JSON."""
    cells = list(module["cells"].values())
    multipliers = [index for index, cell in enumerate(cells) if cell["type"] == "MULT18X18D"]
    if not part.multiplier_rows or not _MAX_UNCONSTRAINED < len(multipliers) <= part.multipliers:
        return
    sites = _assign_sites(_compute_connectivity(cells, multipliers), _choose_sites(part, len(multipliers)))
    for index, site in zip(multipliers, sites, strict=False):
        cells[index]["attributes"]["BEL"] = f"X{site.x}/Y{site.y}/MULT18_{site.z}"
