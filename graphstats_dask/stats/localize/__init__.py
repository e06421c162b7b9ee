"""Tests that say where the graphs differ.

`api` labels the result, and `tasks` picks the level. `reading` gives the weights as a `table` in
blocks of edges. `statistics` defines an edge's t or F, `fitting` finds it for every block, and
`null` for every draw. From those, `edges` and `components` make p-values.

`parts` tests nodes and networks. `pieces` finds the edges of each, and `part_kernels` its kernel.
"""
