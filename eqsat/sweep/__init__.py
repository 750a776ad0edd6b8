"""Sweeps: many configurations of the optimizer over many inputs. Start at `api`."""
