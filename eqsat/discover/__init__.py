"""Finds new rules by enumerating terms. Start at `api`."""
