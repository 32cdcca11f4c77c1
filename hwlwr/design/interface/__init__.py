"""The core's external interface: ports, payloads, bus packets and bit packing."""
