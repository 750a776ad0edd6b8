"""Seeded random programs, for differential testing."""
