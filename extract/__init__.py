"""An e-graph with costs in, choices out."""
