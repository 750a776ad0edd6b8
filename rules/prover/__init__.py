"""The prover. Start at `proofs` for rules, `analyses` for the range analysis, and `check` for a single result.

Nothing is imported here, so that `admit` can answer from its cache without loading the solver.
"""
