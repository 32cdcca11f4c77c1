"""The immutable description of a core, and what it implies: ports, registers, cycles and saved files."""
