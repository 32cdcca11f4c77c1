"""Models of the lookup on Atkeson's processors: `i860`, `c30` and `cm2`. `chip` defines their interface."""

from importlib import import_module
from types import ModuleType

__all__ = ["c30", "cm2", "i860"]


def __getattr__(name: str) -> ModuleType:
    """Import on first use, so that one chip does not load the others."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
