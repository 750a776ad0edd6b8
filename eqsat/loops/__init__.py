"""Passes that change the shape of loops. They know no algebra: the simplifier is their oracle."""
