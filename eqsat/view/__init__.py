"""A run of the optimizer as one HTML page."""
