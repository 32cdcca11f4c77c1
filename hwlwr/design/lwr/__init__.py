"""What a design implies for the LWR datapath: dimensions, latencies, registers and tables."""
