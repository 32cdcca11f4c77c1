"""The access to the device under test that each simulator's backend provides."""

from typing import Protocol

__all__ = ["DutInterface", "MismatchError", "is_handshake"]


class MismatchError(AssertionError):
    """A mismatch that ends the run, because later cycles cannot be checked."""


def is_handshake(port: str) -> bool:
    """Return whether `port` is a valid or ready signal."""
    return port.endswith(("_valid", "_ready"))


class DutInterface(Protocol):
    """The ports of a core between two rising clock edges."""

    cycle: int  # index of the next rising edge

    def set_input(self, port: str, value: int) -> None:
        """Drive `port` with `value` from the current cycle on."""

    async def sample_outputs(self) -> dict[str, int]:
        """Return every output as the next edge will see it. An unknown bit raises `MismatchError`."""

    async def advance_clock(self, max_cycles: int) -> None:
        """Run `max_cycles` edges, or stop after the first edge that changes a handshake output."""
