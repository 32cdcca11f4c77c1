"""The bit-accurate model of a core: `emulator` is its control, and each subpackage is a datapath."""
