"""Turns tiles and cooperating threads into what a target can run."""
