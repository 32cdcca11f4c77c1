"""Netlist passes that run between Yosys and nextpnr on the ECP5."""
