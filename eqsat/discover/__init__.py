"""Finds new rules by enumerating terms."""
