"""Memory-based stochastic optimisation of noisy functions, by Bayesian locally weighted regression."""

from hwlwr.optimise.acquisition import METHODS, Method
from hwlwr.optimise.optimiser import Optimiser, Optimum
from hwlwr.optimise.plots import plot_contours
from hwlwr.optimise.space import Parameter
from hwlwr.optimise.validation import stochastic_validation

__all__ = ["METHODS", "Method", "Optimiser", "Optimum", "Parameter", "plot_contours", "stochastic_validation"]
