"""What the benchmarks share. The checkers and the baseline use none of eqsat's code."""
