"""The errors that the command line reports without a traceback."""

__all__ = ["InputError", "ToolError"]


class InputError(ValueError):
    """A mistake in what the user gave us. The command line exits with 2."""


class ToolError(RuntimeError):
    """A simulator or synthesis tool is missing or failed. The command line exits with 1."""
