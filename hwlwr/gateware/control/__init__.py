"""The control around a datapath: arbiter, register file and replacement policy."""
