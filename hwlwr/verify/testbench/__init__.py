"""The testbench, which runs inside the simulator: a driver, and the checkers that observe it.

`bus_functional_model` drives the core. `checkers` passes each cycle to `protocol_monitor`, and the
transactions that it reports to `scoreboard` (data) and `timing_checker` (cycles).
"""
