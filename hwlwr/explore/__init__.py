"""The search for the cheapest core that meets a build's tolerance. `runner.search` is the entry point."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hwlwr.explore.objective import SearchError
    from hwlwr.explore.options import METHODS, SearchOptions
    from hwlwr.explore.result import Exploration
    from hwlwr.explore.runner import search

__all__ = ["METHODS", "Exploration", "SearchError", "SearchOptions", "search"]

_MODULES = {
    "METHODS": "options",
    "Exploration": "result",
    "SearchError": "objective",
    "SearchOptions": "options",
    "search": "runner",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line reads `defaults` without loading NumPy or Numba."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
