"""Discovery of the simulators, compilation of Verilog, and supervision of the simulator's process."""
