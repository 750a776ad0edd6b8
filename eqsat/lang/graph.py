"""Kernels as JSON graphs, for other compilers to write and read."""

from eqsat.lang.graph_reader import parse_graph
from eqsat.lang.graph_writer import show_graph

__all__ = ["parse_graph", "show_graph"]
