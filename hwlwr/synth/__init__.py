"""FPGA implementation: the area estimate, architecture selection, synthesis, and place and route."""
