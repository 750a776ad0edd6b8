"""What the optimizer knows: the rules, in `*.rules` files, and the range analysis."""
