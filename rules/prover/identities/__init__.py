"""Identities of real functions: roots, exponentials, logarithms, the circle and their inverses. Start at `proof`."""
