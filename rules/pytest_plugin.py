"""Collects each rule of a `.rules` file as a test."""
