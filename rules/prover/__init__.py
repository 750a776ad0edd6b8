"""Proofs of rules, and of the analyses."""
