"""The core in Amaranth.

`control.core.Core` connects the arbiter, controller, register file and replacement policy to a datapath,
through the ports in `signatures`. `lwr` is the LWR datapath, with a file for each stage, named as in
`hwlwr.fixed.lwr`. `bus` has the wrappers around the core, and `lib` the primitives that all of them use.
"""
